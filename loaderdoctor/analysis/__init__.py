"""Pure functions from recorded events to figures, candidates and decisions."""
