"""Texts with unknown stretches, by which the names of attributes and files are matched."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence

from .things import WILD, Text, Value

_MOST_APART = 8
_FIELD = re.compile(r"\{[^{}]*\}|%(\(\w+\))?[-+ #0-9.]*[a-z]")


def patterns_of(value: Value) -> list[str]:
    found = list(dict.fromkeys(one.pattern if isinstance(one, Text) else WILD for one in value))
    return [widened(found)] if len(found) > _MOST_APART else found or [WILD]


def widened(patterns: Sequence[str]) -> str:
    """Returns one pattern that matches them all."""
    start, end = _shared_start(patterns), _shared_start([one[::-1] for one in patterns])[::-1]
    return f"{start}{WILD}{end}"


def _shared_start(patterns: Sequence[str]) -> str:
    return os.path.commonprefix(patterns).partition(WILD)[0]  # noqa: RUF071


def combined(parts: Iterable[Value], join: Callable[[Sequence[str]], str] = "".join) -> list[str]:
    choices = [patterns_of(part) for part in parts]
    if sum(len(one) > 1 for one in choices) > 2:
        choices = [one if len(one) == 1 else [widened(one)] for one in choices]
    return [re.sub(f"{WILD}+", WILD, join(one)) for one in itertools.product(*choices)]


def as_a_path(pieces: Sequence[str]) -> str:
    return os.path.join(*pieces) if pieces else os.curdir


def with_fields_open(template: str) -> str:
    return _FIELD.sub(WILD, template)


def from_a_glob(pattern: str) -> str:
    return re.sub(r"(\*\*/|[*?]|\[[^\]]*\])+", WILD, pattern)


def matches(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split(WILD))), text, re.DOTALL))


def _absolute(path: str) -> str:
    if path.startswith(WILD):
        return path
    return os.path.abspath(os.path.expanduser(path.replace(WILD, "\1"))).replace("\1", WILD)


def may_be_one_file(first: str, second: str) -> bool:
    """Also where one is a folder around the other, or only lacks the ending that `np.save` adds."""
    paths = _absolute(first), _absolute(second)
    starts, ends = [one.partition(WILD)[0] for one in paths], [one.rpartition(WILD)[2] for one in paths]
    for own, other in ((0, 1), (1, 0)):
        is_exact = WILD not in paths[own]
        if is_exact and (
            paths[other] == paths[own] or paths[other].startswith((f"{paths[own]}/", f"{paths[own]}."))
        ):
            return True
        if is_exact and matches(paths[other], paths[own]):
            return True
    if WILD not in paths[0] or WILD not in paths[1]:
        return False
    have_endings = all("." in os.path.basename(one) for one in ends)
    ends_agree = not have_endings or ends[0].endswith(ends[1]) or ends[1].endswith(ends[0])
    return ends_agree and (starts[0].startswith(starts[1]) or starts[1].startswith(starts[0]))
