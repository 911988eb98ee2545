"""Follows a loader's number of workers out to the line at which the user set it."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ...core.sites import release_locals, site_at, site_of, stack
from ...protocol import syntax
from ...protocol.marks import is_user_file
from ...protocol.parts import Site


class HandedDown(NamedTuple):
    call: Site  # of the user's function that builds the loader
    keyword: str
    set_at: Site  # that call, or the `dict(...)` that is unpacked into it


def _frames_outside(loader: Any) -> list[FrameType]:
    """The user's frames, innermost first, from the one that calls the loader's class."""
    frames = [frame for frame in stack() if is_user_file(frame.f_code.co_filename)]
    while frames and frames[0].f_code.co_name == "__init__" and frames[0].f_locals.get("self") is loader:
        del frames[0]
    return frames


def outside_subclass(loader: Any) -> Site | None:
    """The call of the user's own subclass. None for any other loader."""
    frames, innermost = _frames_outside(loader), _frames_outside(None)
    return site_of(frames[0]) if frames and len(frames) < len(innermost) else None


def end_of_the_call(loader: Any) -> list[int] | None:
    """Returns the line and column that tell two calls on one line apart. Python 3.10 does not keep them."""
    for frame in _frames_outside(loader)[:1]:
        positions: Any = getattr(frame.f_code, "co_positions", tuple)()
        for _, line, _, column in itertools.islice(positions, frame.f_lasti // 2, frame.f_lasti // 2 + 1):
            return None if column is None else [line, column]
    return None


def deciding_lines(loader: Any) -> list[tuple[str, int]]:
    """The calls that lead to the building line, for as long as each may pass the number of workers on."""
    frames = _frames_outside(loader)
    given = itertools.takewhile(lambda frame: _takes_the_count(frame.f_code, frame.f_lineno), frames)
    return [(caller.f_code.co_filename, caller.f_lineno) for _, caller in zip(given, frames[1:])]


@functools.lru_cache(maxsize=256)
def _takes_the_count(code: CodeType, line: int) -> bool:
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    passed = {
        getattr(keyword.value, "id", None)
        for keyword in _keywords_at(code.co_filename, line)
        if "worker" in (keyword.arg or "")
    }
    has_keywords = bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return has_keywords or any("worker" in name.lower() or name in passed for name in parameters)


def _keywords_at(file: str, line: int) -> list[ast.keyword]:
    calls = (node for node in ast.walk(syntax.tree(file)) if isinstance(node, ast.Call))
    return [one for call in calls if call.lineno <= line <= (call.end_lineno or 0) for one in call.keywords]


def handed_down(loader: Any) -> HandedDown | None:
    """By the outermost call that passes the number as a keyword."""
    found, frames = None, _frames_outside(loader)
    for callee, caller in zip(frames, frames[1:]):
        code, values = callee.f_code, callee.f_locals
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        counts = [name for name in parameters if "worker" in name.lower() and type(values.get(name)) is int]
        holding = [name for name in counts if values[name] == loader.num_workers]
        del values
        release_locals(callee)
        line = _line_of_keyword(caller, holding[0]) if len(holding) == 1 else None
        if line is None:
            break
        found = HandedDown(site_of(caller), holding[0], site_at(caller.f_code, line))
    return found


def _line_of_keyword(frame: FrameType, name: str) -> int | None:
    nodes = list(ast.walk(syntax.tree(frame.f_code.co_filename)))
    passed = _keywords_at(frame.f_code.co_filename, frame.f_lineno)
    unpacked = {one.value.id for one in passed if one.arg is None and isinstance(one.value, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            is_unpacked = any(getattr(target, "id", None) in unpacked for target in node.targets)
            if is_unpacked and getattr(node.value.func, "id", None) == "dict":
                passed += node.value.keywords
    lines = [keyword.lineno for keyword in passed if keyword.arg == name]
    return lines[0] if len(lines) == 1 else None
