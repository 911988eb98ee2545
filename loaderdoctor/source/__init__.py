"""Reads the user's source, outside the script's process."""
