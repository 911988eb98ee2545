"""Follows a loader's number of workers out to the line at which the user set it."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any, NamedTuple

from ...core.sites import release_locals, site_at, site_of, stack
from ...inspect import script_text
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
    nodes = list(ast.walk(script_text.tree(frame.f_code.co_filename)))
    calls = (node for node in nodes if isinstance(node, ast.Call))
    passed = [
        keyword
        for call in calls
        if call.lineno <= frame.f_lineno <= (call.end_lineno or 0)
        for keyword in call.keywords
    ]
    unpacked = {one.value.id for one in passed if one.arg is None and isinstance(one.value, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            is_unpacked = any(getattr(target, "id", None) in unpacked for target in node.targets)
            if is_unpacked and getattr(node.value.func, "id", None) == "dict":
                passed += node.value.keywords
    lines = [keyword.lineno for keyword in passed if keyword.arg == name]
    return lines[0] if len(lines) == 1 else None
