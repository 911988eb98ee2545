"""Pure functions from recorded events to figures."""
