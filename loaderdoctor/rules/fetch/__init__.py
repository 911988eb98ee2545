"""Findings about where the time of a fetch goes."""
