"""How workers tell the process that they serve what their fetches cost."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
from collections.abc import Iterator
from typing import TypedDict

from ..protocol.history import Counts, Frames

_FULL_BYTES = 1 << 20  # a loop that stands still reads none


class Letter(TypedDict):
    loop: str
    counts: Counts
    stacks: list[tuple[Frames, float]]


def send(folder: str, letters: list[Letter]) -> None:
    parent = multiprocessing.parent_process()
    if parent is None or not letters:
        return
    with contextlib.suppress(OSError), open(f"{folder}/{parent.pid}.inbox", "ab", buffering=0) as inbox:
        if inbox.tell() < _FULL_BYTES:
            inbox.write("".join(json.dumps(one) + "\n" for one in letters).encode())


def collect(folder: str) -> Iterator[Letter]:
    """One that is written just now may be lost, which only leaves fewer fetches to average."""
    path = f"{folder}/{os.getpid()}.inbox"
    try:
        with open(path, "rb") as inbox:
            os.unlink(path)
            lines = inbox.readlines()
    except OSError:
        return
    for line in lines:
        with contextlib.suppress(ValueError):
            yield json.loads(line)
