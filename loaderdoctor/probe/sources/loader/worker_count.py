"""Follows a loader's number of workers out to the line at which the user set it."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any

from ...core.sites import site_of, stack
from ...inspect import script_text
from ...protocol.marks import is_user_file
from ...protocol.parts import Site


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


def set_at(loader: Any) -> tuple[Site | None, str]:
    """The outermost call that hands the number down as a keyword, and that keyword."""
    found: tuple[Site | None, str] = None, ""
    frames = _frames_outside(loader)
    for callee, caller in zip(frames, frames[1:]):
        code, values = callee.f_code, callee.f_locals
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        holding = [
            name
            for name in parameters
            if "worker" in name.lower()
            and type(values.get(name)) is int
            and values[name] == loader.num_workers
        ]
        if len(holding) != 1 or holding[0] not in _keywords_at(caller):
            break
        found = site_of(caller), holding[0]
    return found


def _keywords_at(frame: FrameType) -> set[str | None]:
    return {
        keyword.arg
        for node in ast.walk(script_text.tree(frame.f_code.co_filename))
        if isinstance(node, ast.Call) and node.lineno <= frame.f_lineno <= (node.end_lineno or 0)
        for keyword in node.keywords
    }
