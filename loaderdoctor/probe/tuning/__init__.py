"""Applies a candidate's settings, with no edit to the script."""
