"""Wall, CPU and run-queue time of threads. Run-queue time is spent ready to run, waiting for a CPU."""

from __future__ import annotations

import contextlib
import os
import threading
from os import close, listdir, read
from time import perf_counter_ns, process_time_ns, thread_time_ns
from typing import NamedTuple

from ..protocol import events
from .recorder import on_fork, open_descriptor, recorder

_BUSY_NS = 20_000_000
_BLOCK_BYTES = 512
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


class Stamp(NamedTuple):
    """Nanoseconds of one thread."""

    wall: int
    cpu: int
    queued: int

    def since(self, earlier: Stamp) -> tuple[int, int, int]:
        return self.wall - earlier.wall, self.cpu - earlier.cpu, self.queued - earlier.queued


def stamp() -> Stamp:
    queued = 0
    if HAS_RUN_QUEUE:
        try:
            if not hasattr(_local, "schedstat"):
                _local.schedstat = _Schedstat()
            queued = int(os.pread(_local.schedstat.descriptor, 96, 0).split()[1])
        except (OSError, ValueError, IndexError):
            pass
    return Stamp(perf_counter_ns(), thread_time_ns(), queued)


def bytes_from_disk() -> int:
    """Counts what this process has read that was not in the page cache, mapped files included."""
    import resource  # not at the top, since `run --with` imports this module on Windows too

    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * _BLOCK_BYTES


def _read(path: str) -> bytes:
    descriptor = open_descriptor(path, os.O_RDONLY)
    try:
        return read(descriptor, 96)
    finally:
        close(descriptor)


def record_usage(pass_id: int) -> None:
    if not HAS_RUN_QUEUE:
        return
    in_python, own = {thread.native_id for thread in threading.enumerate()}, threading.get_native_id()
    usage = events.Usage(pass_id=pass_id)
    for task in map(int, listdir("/proc/self/task")):
        try:
            cpu, queued, _ = map(int, _read(f"/proc/self/task/{task}/schedstat").split())
            name = b"" if task in in_python else _read(f"/proc/self/task/{task}/comm")
        except (OSError, ValueError):
            continue  # the thread has just ended
        if task == own:
            usage.own_cpu, usage.own_queued = cpu, queued
        elif task not in in_python and not name.startswith(_NOT_COMPUTING):
            usage.native_cpu += cpu
            usage.native_queued += queued
            usage.busy_native_threads += cpu > _BUSY_NS
        else:
            usage.other_cpu += cpu
    times = os.times()
    usage.all_cpu = process_time_ns() + round((times.children_user + times.children_system) * 1e9)
    recorder.emit(usage)
