"""Masks secrets by value and by shape, since results get pasted into forums and pull requests.

Values are remembered for the whole process, so no caller has to hand them on, and none can forget to.
"""

import contextlib
import fnmatch
import glob
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from loaderdoctor.record.secrets import shapes
from loaderdoctor.record.secrets.names import is_mixed, is_secret, suspicion_of
from loaderdoctor.record.secrets.shapes import Span

MASK = "***"
_SHORTEST_VALUE, _SHORTEST_DISTINCT, _PIECE = 4, 12, 8
_TEXT_FILES = (".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".env")
_LARGEST_FILE = 200_000  # a larger one is data


class _Known:
    def __init__(self) -> None:
        self.values: set[str] = set()
        self.pieces: set[str] = set()  # by which a long value is found after it was cut short or wrapped
        self.files: set[str] = set()

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            if len(value) < _SHORTEST_VALUE or MASK in value:
                continue
            self.values |= {value, repr(value)[1:-1], urllib.parse.unquote(value)}
            self.values.add(urllib.parse.quote(value, safe="", errors="replace"))
            for run in re.findall(rf"[\w+/=-]{{{2 * _PIECE},}}", value):
                pieces = (run[at : at + _PIECE] for at in range(len(run) - _PIECE + 1))
                self.pieces.update(one for one in pieces if re.search(r"\d|[a-z][A-Z]", one))  # not words

    def spans(self, text: str, plain_words: bool) -> Iterator[Span]:
        for value in self.values:
            if value not in text:
                continue
            pattern = re.escape(value)
            if len(value) < _SHORTEST_DISTINCT and value.isalnum() and not is_mixed(value):
                if not plain_words:
                    continue
                pattern = rf"(?<![\w./-]){pattern}(?![\w/-]|\.\w|://)"  # the password `train` spares train.py
            yield from (found.span() for found in re.finditer(pattern, text))
        if self.pieces:
            yield from ((at, at + _PIECE) for at in range(len(text)) if text[at : at + _PIECE] in self.pieces)


_known = _Known()


def remember_command(words: Sequence[str]) -> None:
    """Also reads the small text files that it names, and the `.env` that its script may load."""
    _known.add(words[number][start:end] for number, (start, end) in shapes.in_arguments(list(words)))
    remember_files([".env", *(word.rpartition("=")[2] for word in words)])
    remember_variables(os.environ)


def remember_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        _known.add([value] if is_secret(value, suspicion_of(name)) else [])
        _known.add(value[start:end] for start, end in shapes.in_text(value))


def remember_text(text: str) -> None:
    """Names in free text are a weaker sign, so a plain word is masked only where it stands."""
    _known.add(filter(is_mixed, (text[start:end] for start, end in shapes.in_text(text))))


def remember_files(files: Iterable[str]) -> None:
    for file in {os.path.abspath(file) for file in files if file.endswith(_TEXT_FILES)} - _known.files:
        _known.files.add(file)
        with contextlib.suppress(OSError):
            if os.path.isfile(file) and os.path.getsize(file) <= _LARGEST_FILE:
                remember_text(Path(file).read_text(errors="replace"))


def mask_text(text: str, plain_words: bool = True) -> str:
    """`plain_words` says whether a password such as `postgres` is masked where nothing names it."""
    return _masked(text, [*shapes.in_text(text), *shapes.unnamed(text), *_known.spans(text, plain_words)])


def mask_arguments(words: Sequence[str]) -> list[str]:
    found = list(shapes.in_arguments(list(words)))
    return [
        mask_text(_masked(word, [span for at, span in found if at == number]), plain_words=False)
        for number, word in enumerate(words)
    ]


def put_back(command: str) -> str:
    """Returns the words that must go with a command which the reader is to type."""
    return f" (with your secret in place of {MASK})" if MASK in command else ""


def are_the_same_command(one: Sequence[str], other: Sequence[str]) -> bool:
    """A mask stands for anything, since two runs need not have known the same secrets."""

    def fits(masked: str, word: str) -> bool:
        return fnmatch.fnmatchcase(word, "*".join(map(glob.escape, masked.split(MASK))))

    return len(one) == len(other) and all(fits(a, b) or fits(b, a) for a, b in zip(one, other, strict=True))


def _masked(text: str, spans: list[Span]) -> str:
    """Spans that touch get one mask. The text keeps its number of lines."""
    parts, reached = [], -1
    for start, end in sorted(spans):
        if start > reached:
            parts += [text[max(0, reached) : start], MASK]
        parts.append(f"\n{MASK}" * text.count("\n", max(start, reached), end))
        reached = max(reached, end)
    return "".join([*parts, text[max(0, reached) :]])
