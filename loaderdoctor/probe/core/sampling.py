"""Samples the calling thread's stack for the length of one block."""

from __future__ import annotations

import _thread
import contextlib
import sys
from collections.abc import Iterator
from time import perf_counter
from types import FrameType
from typing import Callable


def may_read_other_threads() -> bool:
    """In a free-threaded Python, reading the frames of a running thread can crash the process."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


@contextlib.contextmanager
def sampled(every: float, look: Callable[[FrameType], object]) -> Iterator[None]:
    """The sampling thread has ended before the block does, so no later fork meets it."""
    if not may_read_other_threads():
        yield
        return
    working, sampling, worker = _thread.allocate_lock(), _thread.allocate_lock(), _thread.get_ident()

    def sample() -> None:
        try:
            # By the clock, so that a block which is shorter than the gap has its chance too.
            while not working.acquire(timeout=every - perf_counter() % every):
                with contextlib.suppress(Exception):
                    look(sys._current_frames()[worker])
        finally:
            sampling.release()

    working.acquire()
    sampling.acquire()
    _thread.start_new_thread(sample, ())
    try:
        yield
    finally:
        working.release()
        sampling.acquire(timeout=1)
