"""Keeps what would explain a hang and leaves no trace: errors that are swallowed, and children that die."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from time import monotonic
from types import FrameType
from typing import Any

from ..protocol import events
from ..protocol.folder import CAUGHT_SIGNAL, CAUGHT_SUFFIX, STACKS_FOLDER
from .hooks import around
from .imports import ImportWatch
from .recorder import observer, open_descriptor, recorder
from .tracing import Trace

_TRACED_SECONDS = 1
_MAX_DEATHS = 3
_deaths: set[int] = set()


def install(imports: ImportWatch) -> None:
    with contextlib.suppress(ValueError, OSError):  # not in an embedded Python's other threads
        signal.signal(CAUGHT_SIGNAL, _on_signal)
    imports.after("concurrent.futures._base", lambda base: around(base.Future, "set_exception", _task_failed))
    imports.after("multiprocessing.popen_fork", lambda module: around(module.Popen, "poll", _child_polled))


def _one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def _note_caught(error: BaseException) -> None:
    path = f"{recorder.folder}/{STACKS_FOLDER}/{os.getpid()}{CAUGHT_SUFFIX}"
    descriptor = open_descriptor(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    os.write(descriptor, _one_line(error).encode(errors="replace"))
    os.close(descriptor)


def _on_signal(_number: int, _frame: FrameType | None) -> None:
    """Not an observer itself: errors that pass through a handler's code count as the script's."""
    _watch_for_errors()


@observer
def _watch_for_errors() -> None:
    """Asked for only when the process has long stood in what looks like a retry loop."""
    for handled in (sys.exc_info(), *getattr(sys, "_current_exceptions", dict)().values()):
        if error := handled[1] if isinstance(handled, tuple) else handled:
            _note_caught(error)
            return
    until = monotonic() + _TRACED_SECONDS

    def on_event(_: FrameType, event: str, value: Any) -> None:
        is_error = event == "exception" and not isinstance(value[1], (StopIteration, GeneratorExit))
        if is_error or monotonic() > until:
            trace.stop()
        if is_error:
            with contextlib.suppress(Exception):
                _note_caught(value[1])

    trace = Trace(on_event, on_line=on_event)
    if trace.is_free:
        trace.start()


def _is_news(dead: object) -> bool:
    if id(dead) in _deaths or len(_deaths) >= _MAX_DEATHS:
        return False
    _deaths.add(id(dead))
    return True


def _task_failed(original: Any, future: Any, error: Any) -> Any:
    if isinstance(error, Exception) and _is_news(future):
        import traceback

        remote = getattr(error.__cause__, "tb", None)  # from a worker process
        text = remote if isinstance(remote, str) else "".join(traceback.format_tb(error.__traceback__))
        recorder.emit(events.TaskFailed(error=_one_line(error), output=text[-4000:]))
    return original(future, error)


def _child_polled(original: Any, child: Any, *args: Any, **kwargs: Any) -> Any:
    status = original(child, *args, **kwargs)
    if status and status not in (1, -signal.SIGTERM) and _is_news(child):  # with 1 it has printed its error
        recorder.emit(events.ChildDied(child=child.pid, status=status))
    return status
