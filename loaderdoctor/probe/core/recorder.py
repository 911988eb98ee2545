"""Appends this process's events to its own file."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import sys
from collections import deque
from collections.abc import Iterator
from os import close, getpid, write  # private references, safe from the script's patches
from time import perf_counter_ns
from types import CodeType
from typing import TYPE_CHECKING, Any, Callable, TypeVar, get_args

from ..protocol import events
from ..protocol.folder import EVENTS_FOLDER
from ..protocol.marks import OWN_WORK, marked
from ..protocol.rows import Row

if TYPE_CHECKING:
    from typing import ParamSpec

    Arguments = ParamSpec("Arguments")

open_descriptor = os.open
Value = TypeVar("Value")
OneRow = TypeVar("OneRow", bound=Row)
FLUSH_EVERY_NS = 250_000_000


class Recorder:
    def __init__(self) -> None:
        self.folder = ""
        self._queues: dict[type, deque[Any]] = {kind: deque() for kind in get_args(Row)}
        self.flush_due = 0

    def open(self, folder: str) -> None:
        self.folder = folder
        on_fork(self._forget_parent)

    def queue_of(self, kind: type[OneRow]) -> deque[OneRow]:
        """Rows wait there for the next flush."""
        return self._queues[kind]

    @marked(OWN_WORK)
    def emit(self, event: events.Event) -> None:
        if not self.folder:
            return
        event.time = perf_counter_ns()
        line = json.dumps([type(event).__name__, vars(event)], default=str, check_circular=False) + "\n"
        path = f"{self.folder}/{EVENTS_FOLDER}/{getpid()}.jsonl"
        # Opened for each write: a script may close or count its descriptors.
        with contextlib.suppress(OSError):
            descriptor = open_descriptor(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                write(descriptor, line.encode())
            finally:
                close(descriptor)

    @marked(OWN_WORK)
    def flush(self) -> None:
        self.flush_due = perf_counter_ns() + FLUSH_EVERY_NS
        for kind, queue in self._queues.items():
            rows: list[Row] = []
            with contextlib.suppress(IndexError):  # another thread may be flushing too
                rows.extend(map(deque.popleft, itertools.repeat(queue, len(queue))))
            if rows:
                self.emit(events.Rows(row_type=kind.__name__, rows=rows))

    def _forget_parent(self) -> None:
        for queue in self._queues.values():
            queue.clear()
        self.flush_due = 0


recorder = Recorder()


def touch(name: str) -> None:
    """Leaves a sign for the run's other processes."""
    close(open_descriptor(f"{recorder.folder}/{name}", os.O_CREAT | os.O_WRONLY, 0o600))


def is_touched(name: str) -> bool:
    return os.path.exists(f"{recorder.folder}/{name}")


def on_fork(callback: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


def on_exit(callback: Callable[[], object]) -> None:
    """Run `callback` when this process ends. Children of multiprocessing run no atexit hook."""
    import multiprocessing.util

    multiprocessing.util.Finalize(None, callback, exitpriority=100)


class Fuse:
    """Turns off the probe's code that it protects, at the first error in it, and reports that error."""

    def __init__(self, voids_trial: bool = False) -> None:
        self.voids_trial = voids_trial
        self.is_blown = False

    def blow(self, function: Any, error: Exception) -> None:
        self.is_blown = True
        name = getattr(getattr(function, "func", function), "__qualname__", "a hook")
        message = f"{name}: {type(error).__name__}"
        with contextlib.suppress(Exception):
            message += f": {error}"
        recorder.emit(events.Fault(message=message, voids_trial=self.voids_trial))
        if not recorder.folder:  # a real run, whose only hooks are there for its settings
            said = "the script goes on, but a fault in loaderdoctor may have left the tuned settings out"
            with contextlib.suppress(Exception):  # the script may have closed it
                print(f"loaderdoctor: {said}. {message}", file=sys.stderr)

    def observer(self, function: Callable[Arguments, Value]) -> Callable[Arguments, Value | None]:
        @functools.wraps(function)
        @marked(OWN_WORK)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value | None:
            if self.is_blown:
                return None
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if is_from_signal_handler(error):
                    raise
                self.blow(function, error)
                return None

        return guarded


def observer(function: Callable[Arguments, Value]) -> Callable[Arguments, Value | None]:
    """A bug in an observing hook turns that hook off and is reported. The script goes on."""
    return Fuse().observer(function)


def codes_in(error: BaseException) -> Iterator[CodeType]:
    step = error.__traceback__
    while step is not None:
        yield step.tb_frame.f_code
        step = step.tb_next


def is_from_signal_handler(error: BaseException) -> bool:
    """A handler runs wherever the signal finds the script, and so also inside the probe's code."""
    import signal

    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    functions = (getattr(handler, "func", handler) for handler in handlers)
    return not {getattr(function, "__code__", None) for function in functions}.isdisjoint(codes_in(error))
