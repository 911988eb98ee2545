"""Reads the source of the running script, around the lines that are under way."""
