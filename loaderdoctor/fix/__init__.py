"""Turns a candidate into words, a patch and a command. It never writes to the user's files."""
