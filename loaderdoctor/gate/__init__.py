"""`check` and `compare`: pass, regression or inconclusive."""
