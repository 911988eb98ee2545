"""Compiled code often fails without naming its file. The lines that called it know the path."""

from __future__ import annotations

import os
import sys
from types import TracebackType
from typing import Any

from ..core.recorder import observer, recorder
from ..protocol import events
from ..protocol.marks import is_machinery

_FRAMES = 3
_MAX_PATHS = 40
_MAX_LENGTH = 1000


def install() -> None:
    report = sys.excepthook

    def excepthook(kind: Any, error: BaseException, trace: TracebackType | None) -> None:
        _record(trace)
        report(kind, error, trace)

    sys.excepthook = excepthook


@observer
def _record(trace: TracebackType | None) -> None:
    import linecache
    import traceback

    texts: list[Any] = []
    frames = [entry for entry in traceback.walk_tb(trace) if not is_machinery(entry[0].f_code.co_filename)]
    for frame, number in reversed(frames[-_FRAMES:]):
        line = linecache.getline(frame.f_code.co_filename, number)
        texts += [text for text in frame.f_code.co_consts if isinstance(text, str) and text in line]
        texts += [value for name, value in {**frame.f_globals, **frame.f_locals}.items() if name in line]
    names = [os.fspath(text) for text in texts if isinstance(text, (str, os.PathLike))]
    paths = [
        os.path.abspath(name)
        for name in names
        if isinstance(name, str) and 0 < len(name) < _MAX_LENGTH and name.isprintable()
        if "/" in name or "." in name or os.path.exists(name)
    ]
    recorder.emit(events.Suspects(paths=paths[:_MAX_PATHS]))
