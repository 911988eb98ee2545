"""How a fix declines."""


class NoSafeEdit(Exception):
    """Says why, in a sentence."""
