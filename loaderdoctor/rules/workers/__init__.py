"""Findings about how many workers there are, and how they start and end."""
