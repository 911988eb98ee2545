"""The user's options and budgets, from flags, a TOML file or Python."""
