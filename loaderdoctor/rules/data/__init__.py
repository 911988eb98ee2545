"""Findings about the dataset and what it delivers."""
