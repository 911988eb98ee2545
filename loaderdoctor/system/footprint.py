"""Follows each process's private memory and descriptors, and which pages a worker has copied."""

import contextlib
import mmap
import sys
import time

import psutil

from loaderdoctor.measure.recording import Recording
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import Heap

_FIRST_GAP_SECONDS = 0.3
_MAX_WORKERS = 4  # for each loop; walking page tables takes a CPU
_PRESENT, _EXCLUSIVE = 1 << 63, 1 << 56


class Footprint:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._heaps: dict[tuple[int, str], list[Heap]] = {}
        self._loaders: dict[tuple[int, int], str] = {}
        self._watched: dict[tuple[int, str], list[int]] = {}
        self._due, self._gap = 0.0, _FIRST_GAP_SECONDS

    def note(self, event: events.Event) -> None:
        if isinstance(event, events.Graph):
            self._heaps[event.parent, event.key] = event.heaps
        elif isinstance(event, events.PassBegan):
            self._loaders[event.pid, event.id] = event.loader
        elif isinstance(event, events.PassStarted):
            loop = event.pid, self._loaders.get((event.pid, event.id), "")
            if loop not in self._watched:
                self._due, self._gap = 0, _FIRST_GAP_SECONDS
            self._watched[loop] = event.workers[:_MAX_WORKERS]

    def sample_if_due(self) -> None:
        if self._watched and time.monotonic() >= self._due:
            self._due, self._gap = time.monotonic() + self._gap, min(1.5 * self._gap, 3)
            self.sample()

    def sample(self) -> None:
        for pid in {pid for loop, workers in self._watched.items() for pid in (loop[0], *workers)}:
            with contextlib.suppress(psutil.Error):
                process, now = psutil.Process(pid), time.perf_counter_ns() / 1e9
                if private := process.memory_full_info().uss:
                    self._recording.footprints.setdefault(pid, []).append((now, private, process.num_fds()))
        for loop, workers in self._watched.items():
            if workers:
                for heap in self._heaps.get(loop, []):
                    share = _copied_share(workers[0], heap["addresses"])
                    key = loop[1], heap["path"]
                    if share is not None:
                        self._recording.copied[key] = max(share, self._recording.copied.get(key, 0))


def _copied_share(pid: int, addresses: list[int]) -> float | None:
    """A forked worker shares each page with its parent until one of them writes to it."""
    try:
        with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pages:
            entries = []
            for address in addresses:
                pages.seek(address // mmap.PAGESIZE * 8)
                entries.append(int.from_bytes(pages.read(8), sys.byteorder))
    except OSError:
        return None
    present = [entry for entry in entries if entry & _PRESENT]
    return sum(bool(entry & _EXCLUSIVE) for entry in present) / len(present) if present else None
