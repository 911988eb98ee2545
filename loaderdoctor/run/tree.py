"""Ends a process's descendants, and only those. psutil checks each start time before it signals."""

import contextlib
import time
from collections.abc import Iterable

import psutil

_REAP_SECONDS = 20


def descendants(root: psutil.Process) -> list[psutil.Process]:
    try:
        return root.children(recursive=True)
    except psutil.Error:
        return []


def freeze(root: psutil.Process) -> set[psutil.Process]:
    """A frozen process cannot fork, nor see a sibling die and run its own clean-up code."""
    frozen: set[psutil.Process] = set()
    while fresh := [process for process in descendants(root) if process not in frozen]:
        for process in fresh:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        frozen.update(fresh)
    return frozen


def kill(processes: Iterable[psutil.Process]) -> None:
    processes = list(processes)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + _REAP_SECONDS
    while time.monotonic() < deadline and any(map(_is_running, processes)):
        time.sleep(0.005)


def _is_running(process: psutil.Process) -> bool:
    try:
        # A zombie with threads is still giving back its memory, and its GPU.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False
