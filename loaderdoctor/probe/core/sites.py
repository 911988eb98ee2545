"""Finds the user's own line behind a call."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..protocol.marks import is_machinery, is_user_file
from ..protocol.parts import Site

_SOURCE_LIMIT = 200
_MOST_CALLERS = 10
_IS_A_FUNCTION = 1  # CO_OPTIMIZED
_HELD_BY_THE_FRAME_ALONE = 3  # with our variable, and the argument of the call that counts


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def release_locals(frame: FrameType) -> None:
    """After reading `f_locals`, and never inside a trace function.

    Up to 3.12 the frame keeps that copy of its variables, so the script's `del` would free nothing.
    """
    code = frame.f_code
    if sys.version_info < (3, 13) and code.co_flags & _IS_A_FUNCTION:
        copy = frame.f_locals
        if sys.getrefcount(copy) <= _HELD_BY_THE_FRAME_ALONE:
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                copy.pop(name, None)


def user_site() -> Site | None:
    """The innermost line of the user's; for an installed program, the innermost one outside torch."""
    frames = [frame for frame in stack() if not is_machinery(frame.f_code.co_filename)]
    chosen = [frame for frame in frames if is_user_file(frame.f_code.co_filename)] or frames
    return site_of(chosen[0]) if chosen else None


def user_lines() -> list[Site]:
    """Returns those that are running, innermost first."""
    frames = (frame for frame in stack() if is_user_file(frame.f_code.co_filename))
    return list(map(site_of, itertools.islice(frames, _MOST_CALLERS)))


def site_of(frame: FrameType) -> Site:
    return site_at(frame.f_code, frame.f_lineno)


def definition_site(function: Any) -> Site | None:
    code = getattr(getattr(function, "__wrapped__", function), "__code__", function)
    if not isinstance(code, CodeType) or not is_user_file(code.co_filename):
        return None
    return site_at(code, code.co_firstlineno)


def site_at(code: CodeType, line: int | None) -> Site:
    """A frame has no line at some instructions, such as a loop's jump back."""
    import linecache

    line = line or code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip()[:_SOURCE_LIMIT]
    return {"file": code.co_filename, "line": line, "function": code.co_name, "source": source}


def site_key(site: Site | None) -> str:
    """Names a line by its text, so that the name outlives edits elsewhere in the file."""
    if site is None:
        return "?"
    import zlib

    checksum = zlib.crc32(site["source"].encode(errors="replace"))
    return f"{os.path.basename(site['file'])}:{site['function']}:{checksum:08x}"
