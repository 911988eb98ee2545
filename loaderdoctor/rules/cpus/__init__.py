"""Findings about what the fetch and the step get to run on."""
