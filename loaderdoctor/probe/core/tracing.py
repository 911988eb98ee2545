"""The one place that sets Python's trace and profile functions. Whoever follows lines or calls asks here."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from ..protocol.marks import is_user_file
from .sites import stack

Hook = Callable[[FrameType, str, Any], Any]


def uncompiled(hook: Hook) -> Hook:
    """Inside a compiled function, torch.compile would compile the hook too."""
    compiler = sys.modules.get("torch._dynamo")
    return compiler.disable(hook) if compiler else hook


class Trace:
    """Follows the thread that starts it.

    `on_frame` is a trace function and `on_call` a profile function. `on_line` follows the user's frames that
    are already running. Up to 3.12, Python writes a traced frame's variables back over what another thread
    set meanwhile, so other threads are kept waiting for `undisturbed_seconds` at a time.
    """

    def __init__(
        self,
        on_frame: Hook | None = None,
        on_call: Hook | None = None,
        on_line: Hook | None = None,
        undisturbed_seconds: float = 0,
    ) -> None:
        self._on_frame, self._on_call, self._on_line = on_frame, on_call, on_line
        self._undisturbed_seconds, self._switch_interval = undisturbed_seconds, 0.0
        self.is_on = False

    @property
    def is_free(self) -> bool:
        """Whether it can start without ending a debugger, a profiler or another trace."""
        return not ((self._on_frame and sys.gettrace()) or (self._on_call and sys.getprofile()))

    def start(self) -> None:
        if self._undisturbed_seconds and not self.is_on:
            self._switch_interval = sys.getswitchinterval()
            sys.setswitchinterval(self._undisturbed_seconds)
        self.is_on = True
        for frame in stack() if self._on_line else ():
            if is_user_file(frame.f_code.co_filename):
                frame.f_trace = self._on_line
        if self._on_call:
            sys.setprofile(self._on_call)
        if self._on_frame:
            sys.settrace(self._on_frame)

    def stop(self) -> None:
        """What the script has put in its place meanwhile stays."""
        if self._on_call and sys.getprofile() is self._on_call:
            sys.setprofile(None)
        if self._on_frame and sys.gettrace() is self._on_frame:
            sys.settrace(None)
        if not self.is_on:
            return
        self.is_on = False
        for frame in stack() if self._on_line else ():
            if frame.f_trace == self._on_line:
                frame.f_trace = None
        if self._undisturbed_seconds:
            sys.setswitchinterval(self._switch_interval)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.start()
        try:
            yield
        finally:
            self.stop()
