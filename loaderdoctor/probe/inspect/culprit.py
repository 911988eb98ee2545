"""Finds the user's line after which something has become true."""

from __future__ import annotations

import contextlib
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Callable

from ..core.recorder import observer
from ..core.sites import site_at
from ..core.tracing import Trace
from ..protocol.marks import READING, is_user_file
from ..protocol.parts import Site

_MOST_SECONDS = 0.2  # spent on asking


class Culprit:
    def __init__(self, has_happened: Callable[[], object]) -> None:
        self._has_happened = observer(has_happened)
        self._last: tuple[CodeType, int] | None = None
        self._seconds_left = _MOST_SECONDS
        self.site: Site | None = None
        self._trace = Trace(self._on_call)

    def sought(self) -> contextlib.AbstractContextManager[None]:
        return self._trace.running() if self._trace.is_free else contextlib.nullcontext()

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        return self._on_line(frame, event, _) if is_user_file(frame.f_code.co_filename) else None

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        began = perf_counter()
        if self._last is not None and self._has_happened():
            self.site = site_at(*self._last)
        self._seconds_left -= perf_counter() - began
        if self.site is not None or self._seconds_left < 0:
            self._trace.stop()
            return None
        running = _caller(frame) if event == "return" else frame
        self._last = (running.f_code, running.f_lineno) if running else None
        return self._on_line


def _caller(frame: FrameType) -> FrameType | None:
    """The user's, within the fetch."""
    above = frame.f_back
    while above is not None and above.f_code.co_name != READING:
        if is_user_file(above.f_code.co_filename):
            return above
        above = above.f_back
    return None
