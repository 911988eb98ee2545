"""Lets the command line see, from outside, that a process waits on its loader, and where it stands."""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
from typing import Any

from ..protocol.folder import POSITION_NUMBERS, STACK_SIGNAL, STACKS_FOLDER, WAITING_FOLDER
from .recorder import on_fork, open_descriptor


def shared_number(path: str, count: int = 1) -> Any:
    """64-bit numbers in a mapped file: reading or setting `[0]` needs no system call."""
    descriptor = open_descriptor(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.ftruncate(descriptor, 8 * count)
        return memoryview(mmap.mmap(descriptor, 8 * count)).cast("q")
    finally:
        os.close(descriptor)


def waiting_slot(folder: str) -> Any:
    return shared_number(f"{folder}/{WAITING_FOLDER}/{os.getpid()}", POSITION_NUMBERS)


def dump_stacks_on_signal(folder: str) -> None:
    def register() -> None:
        with contextlib.suppress(OSError, RuntimeError):
            path = f"{folder}/{STACKS_FOLDER}/{os.getpid()}"
            faulthandler.register(STACK_SIGNAL, open_descriptor(path, os.O_WRONLY | os.O_CREAT, 0o600))

    register()
    on_fork(register)
