"""Audits a task that a patched script calls itself, where there is no pool left to watch."""

from __future__ import annotations

import os
import time
import types
from typing import Any, Callable

from ..core.recorder import observer, recorder
from ..core.sites import stack
from ..core.tracing import Trace
from ..inspect import signatures
from ..protocol import events
from ..protocol.marks import READING, is_user_file
from ..protocol.plan import AUDITED_BATCHES, Plan
from .task_audit import CallerAudit, TaskAudit

_HAS_ARGS, _HAS_KEYWORDS = 0x04, 0x08


class PlainCalls:
    def __init__(self, plan: Plan, stop: Callable[[], None]) -> None:
        self._plan = plan
        self._stop = stop
        self._pid = os.getpid()
        self._names = {name.rpartition(".")[2] for name in plan.tasks or ()}
        self._caller = CallerAudit()
        self._open: tuple[types.FrameType, TaskAudit] | None = None
        self._calls, self._began = 0, 0.0
        self.trace = Trace(self._on_event)

    def _on_event(self, frame: types.FrameType, event: str, value: Any) -> Any:
        if frame.f_code.co_name not in self._names:
            return None
        frame.f_trace_lines = False
        self._on_task(frame, event, value)
        return self._on_event

    @observer
    def _on_task(self, frame: types.FrameType, event: str, value: Any) -> None:
        if os.getpid() != self._pid:
            self.trace.stop()
        elif event == "return" and self._open is not None and self._open[0] is frame:
            audit, self._open = self._open[1], None
            audit.end(value)
            self._stop_if_enough()
        elif event == "call" and self._open is None and is_user_file(frame.f_code.co_filename):
            if any(outer.f_code.co_name == READING for outer in stack()):
                return  # a pool runs it, and is audited
            function = _function_of(frame)
            if not self._calls:
                self._began = time.monotonic()
                recorder.emit(events.PlainCalls(name=signatures.name_of(function)))
            self._calls += 1
            self._caller.before_send(function)
            self._open = frame, TaskAudit(function, _arguments(frame), (self._pid, 0), in_worker=False)

    def _stop_if_enough(self) -> None:
        waited = time.monotonic() - self._began
        is_enough = self._calls >= 2 * AUDITED_BATCHES and waited >= self._plan.window_seconds
        if is_enough or waited >= self._plan.linger_seconds:
            self._stop()


def _function_of(frame: types.FrameType) -> Any:
    code = frame.f_code
    named = frame.f_globals.get(code.co_name)
    if getattr(named, "__code__", None) is code:
        return named
    cells = tuple(types.CellType(frame.f_locals.get(name)) for name in code.co_freevars)
    return types.FunctionType(code, frame.f_globals, closure=cells)


def _arguments(frame: types.FrameType) -> dict[str, Any]:
    code, values = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    named = {name: values[name] for name in code.co_varnames[:count]}
    if code.co_flags & _HAS_ARGS:
        extra = enumerate(values[code.co_varnames[count]], code.co_argcount + 1)
        named.update({f"argument {number}": value for number, value in extra})
        count += 1
    return {**named, **(values[code.co_varnames[count]] if code.co_flags & _HAS_KEYWORDS else {})}
