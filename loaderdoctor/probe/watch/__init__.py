"""Follows loops of any kind, and decides when enough has been seen."""
