"""Appends this process's events to its own file."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import sys
from collections import deque
from os import close, getpid, write  # private references, safe from the script's patches
from time import perf_counter_ns
from typing import Any, Callable, TypeVar, cast

from .protocol import EVENTS_FOLDER, ROW_KINDS

open_descriptor = os.open
Observer = TypeVar("Observer", bound=Callable[..., None])
FLUSH_EVERY_NS = 250_000_000


class Recorder:
    def __init__(self) -> None:
        self.folder = ""
        self.rows: dict[str, deque[tuple[Any, ...]]] = {kind: deque() for kind in ROW_KINDS}
        self.flush_due = 0

    def open(self, folder: str) -> None:
        self.folder = folder
        on_fork(self._forget_parent)

    def emit(self, kind: str, **fields: Any) -> None:
        if not self.folder:
            return
        event = {"kind": kind, "time": perf_counter_ns(), **fields}
        line = json.dumps(event, default=str, check_circular=False) + "\n"
        path = f"{self.folder}/{EVENTS_FOLDER}/{getpid()}.jsonl"
        # Opened for each write: a script may close or count its descriptors.
        with contextlib.suppress(OSError):
            descriptor = open_descriptor(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                write(descriptor, line.encode())
            finally:
                close(descriptor)

    def flush(self) -> None:
        self.flush_due = perf_counter_ns() + FLUSH_EVERY_NS
        for kind, queue in self.rows.items():
            rows: list[tuple[Any, ...]] = []
            with contextlib.suppress(IndexError):  # another thread may be flushing too
                rows.extend(map(deque.popleft, itertools.repeat(queue, len(queue))))
            if rows:
                self.emit(kind, rows=rows)

    def _forget_parent(self) -> None:
        for queue in self.rows.values():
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


def observer(function: Observer) -> Observer:
    """A bug in an observing hook turns that hook off and is reported. The script goes on."""
    broken = False

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> None:
        nonlocal broken
        if broken:
            return
        try:
            function(*args, **kwargs)
        except Exception as error:
            broken = True
            message = f"{getattr(function, '__qualname__', function)}: {type(error).__name__}: {error}"
            recorder.emit("fault", message=message)
            if not recorder.folder:
                print(f"loaderdoctor: {message}", file=sys.stderr)

    return cast(Observer, guarded)
