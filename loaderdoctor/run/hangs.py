"""Tells a loader that is stuck from one that is slow."""

import contextlib
import linecache
import os
import sys
import time
from collections.abc import Hashable

import psutil

from loaderdoctor.probe.protocol import WAITING_FOLDER, is_user_file
from loaderdoctor.result import Location
from loaderdoctor.run import stacks, tree

_LOOKS = 6
_MAX_TRACED = 8
_MAX_FRAMES = 30
_MEMORY_STEP = 8 << 20


class HangWatch:
    """Progress is a finished fetch, bytes read, memory taken, or new values in the user's own frames.

    CPU time is not: a loop that spins for ever uses plenty.
    """

    def __init__(self, folder: str, root: psutil.Process, timeout: float) -> None:
        self._folder = folder
        self._root = root
        self._timeout = timeout
        self._wait: tuple[int, int] | None = None
        self._states: dict[str, set[Hashable]] = {}
        self._progress_at = self._next_look = 0.0

    def is_hung(self, event_bytes: int) -> bool:
        now, wait = time.perf_counter_ns() / 1e9, self._oldest_wait()
        if wait != self._wait:
            self._wait, self._states = wait, {}
            self._progress_at = wait[0] / 1e9 if wait else now
            self._next_look = self._progress_at + self._timeout / _LOOKS
        if wait is None or now < self._next_look:
            return False
        self._next_look = now + self._timeout / _LOOKS
        for name, state in self._look(event_bytes).items():
            seen = self._states.setdefault(name, {state})
            if state not in seen:
                seen.add(state)
                self._progress_at = now
        return now - self._progress_at >= self._timeout

    def _oldest_wait(self) -> tuple[int, int] | None:
        waits = []
        for entry in os.scandir(os.path.join(self._folder, WAITING_FOLDER)):
            with open(entry.path, "rb") as stream:
                since = int.from_bytes(stream.read(8), sys.byteorder)
            if since and psutil.pid_exists(int(entry.name)):
                waits.append((since, int(entry.name)))
        return min(waits, default=None)

    def _look(self, event_bytes: int) -> dict[str, Hashable]:
        states: dict[str, Hashable] = {"events": event_bytes}
        for place, process in enumerate(tree.descendants(self._root)):
            with contextlib.suppress(psutil.Error, AttributeError):
                states[f"{process.pid} memory"] = process.memory_info().rss // _MEMORY_STEP
                states[f"{process.pid} read"] = process.io_counters().read_chars
            threads = stacks.spy(process.pid) if place < _MAX_TRACED else None
            if threads is not None:
                own = [frame for thread in threads for frame in thread if is_user_file(frame["filename"])]
                values = [[(v["name"], v["repr"]) for v in frame["locals"] or []] for frame in own]
                states[f"{process.pid} values"] = repr(values)
        return states

    def stuck_stacks(self, workers: set[int]) -> dict[str, list[Location]]:
        found = {}
        for process in tree.descendants(self._root):
            waiting = self._wait is not None and process.pid == self._wait[1]
            threads = stacks.spy(process.pid) or stacks.ask(process, self._folder)
            role = "main process" if waiting else "worker" if process.pid in workers else "process"
            for number, frames in enumerate(threads):
                if frames and (number == 0 or any(is_user_file(frame["filename"]) for frame in frames)):
                    name = f"{role} {process.pid}" + (f", thread {number}" if number else "")
                    found[name] = [_location(frame) for frame in frames[:_MAX_FRAMES]]
        return found


def _location(frame: stacks.Frame) -> Location:
    source = linecache.getline(frame["filename"], frame["line"]).strip()
    return Location(file=frame["filename"], line=frame["line"], source=source[:200] or frame["name"])
