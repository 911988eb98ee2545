"""Wall, CPU and run-queue time of threads. Run-queue time is spent ready to run, waiting for a CPU."""

from __future__ import annotations

import contextlib
import os
import threading
from os import close, listdir, read
from time import perf_counter_ns, thread_time_ns

from .recorder import on_fork, open_descriptor, recorder

_BUSY_NS = 20_000_000
# Threads that move data between ranks and devices, and belong to no OpenMP or BLAS pool.
_NOT_COMPUTING = (b"gloo", b"pt_gloo", b"pt_nccl", b"NCCL", b"pt_tcpstore", b"pt_autograd", b"cuda")
HAS_RUN_QUEUE = os.path.exists("/proc/thread-self/schedstat")


class _Schedstat:
    """One thread's scheduler counters, closed with the thread."""

    def __init__(self) -> None:
        self.descriptor = -1
        self.descriptor = open_descriptor("/proc/thread-self/schedstat", os.O_RDONLY)

    def __del__(self) -> None:
        with contextlib.suppress(Exception):
            close(self.descriptor)


_local = threading.local()
on_fork(lambda: vars(_local).clear())


def stamp() -> tuple[int, int, int]:
    """Wall, CPU and run-queue nanoseconds of the calling thread."""
    queued = 0
    if HAS_RUN_QUEUE:
        try:
            if not hasattr(_local, "schedstat"):
                _local.schedstat = _Schedstat()
            queued = int(os.pread(_local.schedstat.descriptor, 96, 0).split()[1])
        except (OSError, ValueError, IndexError):
            pass
    return perf_counter_ns(), thread_time_ns(), queued


def _read(path: str) -> bytes:
    descriptor = open_descriptor(path, os.O_RDONLY)
    try:
        return read(descriptor, 96)
    finally:
        close(descriptor)


def record_usage(pass_id: int) -> None:
    """Totals so far for the calling thread, other Python threads, and threads of native libraries."""
    if not HAS_RUN_QUEUE:
        return
    groups = {thread.native_id: "python" for thread in threading.enumerate()}
    groups[threading.get_native_id()] = "own"
    totals = {"own": [0, 0], "python": [0, 0], "native": [0, 0]}
    busy = 0
    for task in listdir("/proc/self/task"):
        try:
            cpu, queued, _ = map(int, _read(f"/proc/self/task/{task}/schedstat").split())
            if int(task) not in groups and _read(f"/proc/self/task/{task}/comm").startswith(_NOT_COMPUTING):
                continue
        except (OSError, ValueError):
            continue  # the thread has just ended
        group = groups.get(int(task), "native")
        totals[group][0] += cpu
        totals[group][1] += queued
        busy += group == "native" and cpu > _BUSY_NS
    recorder.emit("usage", pass_id=pass_id, busy=busy, **totals)
