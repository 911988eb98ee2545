"""Keeps the user's text as text."""

import re

# Control characters, the marks that reverse text, and stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_MARKDOWN = re.compile(r"([\\`*\[\]<>|&~$@#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))")


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], _COLOURS.sub("", str(text)))


def markdown_text(text: object) -> str:
    return _MARKDOWN.sub(r"\\\1", " ".join(printable(text).splitlines()))


def markdown_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text)}\n{fence}"
