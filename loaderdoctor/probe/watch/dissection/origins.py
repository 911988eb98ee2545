"""Tells whether two samples computed the same thing, by where each value came from."""

from __future__ import annotations

import enum
import itertools
import os
import types
from typing import Any

from ...values import cells, graph
from ...values.graph import attribute_of
from ...values.naming import is_code
from ...values.sizes import data_bytes
from ..flow.statements import Name

MISSING = object()
_CONSTANTS = ("object", "dtype", "ellipsis")  # as libraries use for defaults
_CELLS, _LONGEST_TEXT = 16, 10_000


def look_up(frame: types.FrameType, name: Name) -> tuple[Any, bool]:
    """As far along `a.b.c` as plain attributes lead, and whether that outlives the sample."""
    variables = frame.f_locals
    lasts = name[0] not in variables or name[0] in frame.f_code.co_freevars
    scopes = (variables, frame.f_globals, frame.f_builtins)
    value = next((scope[name[0]] for scope in scopes if name[0] in scope), MISSING)
    for attribute in name[1:]:
        member = attribute_of(value, attribute)
        is_bound = hasattr(type(member), "__get__") and not isinstance(value, (type, types.ModuleType))
        if member is None or is_bound or not hasattr(member, "__class__"):
            break
        value = member
    return value, lasts or name[0] == "self"


def sketch(value: Any, depth: int = 0) -> int:
    """A little of its contents: enough to show a random draw, or a reader that has moved on."""
    if isinstance(value, graph.SCALARS):
        return hash(value[:_LONGEST_TEXT] if isinstance(value, (str, bytes)) else value)
    if isinstance(value, (os.PathLike, slice)) and not graph.is_users(type(value)):
        return hash(str(value))
    if type(value) in (list, tuple, dict) and depth < 2:
        items = _first_values(value) if isinstance(value, dict) else value[:_CELLS]
        return hash((len(value), *(sketch(item, depth + 1) for item in items)))
    if _is_a_number(value):
        return hash(value.tobytes())
    if data_bytes(value) and cells.is_readable(value):
        return hash(repr(cells.spread(value, _CELLS)))
    return hash((type(value), data_bytes(value)))


def _first_values(table: dict[Any, Any]) -> list[Any]:
    """Compiled code gives the same large dict in another order each time, so only its length counts."""
    return list(dict.values(table)) if len(table) <= _CELLS else []


class Origins:
    """Within one sample. It holds no value, so none lives longer than it would."""

    _strangers = itertools.count()

    def __init__(self) -> None:
        self._known: dict[tuple[int, type], int] = {}

    def of(self, value: Any, lasts: bool = False) -> int:
        """Equal for two samples only if the value came about in the same way."""
        key = id(value), type(value)
        if isinstance(value, (*graph.SCALARS, os.PathLike, slice)) or _is_a_number(value):
            return sketch(value)
        if key in self._known:
            return self._known[key]
        if lasts or is_code(value) or isinstance(value, enum.Enum) or type(value).__name__ in _CONSTANTS:
            return self._known.setdefault(key, hash(key))
        if type(value) in (tuple, list, dict) and len(value) <= _CELLS:
            return hash(tuple(map(self.of, value.values() if isinstance(value, dict) else value)))
        return self.unknown()

    def unknown(self) -> int:
        """Equal to no other."""
        return next(self._strangers)

    def note(self, value: Any, made_from: int) -> int:
        origin = self._known[id(value), type(value)] = hash((made_from, sketch(value)))
        return origin


def _is_a_number(value: Any) -> bool:
    return graph.package_of(value) == "numpy" and any(
        one.__name__ == "generic" for one in type(value).__mro__
    )
