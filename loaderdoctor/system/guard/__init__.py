"""The command line's half of the write guard."""
