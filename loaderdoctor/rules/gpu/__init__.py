"""Findings about the step's dealings with a GPU."""
