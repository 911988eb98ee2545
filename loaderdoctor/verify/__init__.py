"""Checks that a candidate gives the model the same data."""
