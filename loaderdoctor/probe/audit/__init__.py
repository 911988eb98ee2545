"""Records the data that a loop gets, so that two runs can be compared."""
