"""Records the garbage collector's longer pauses."""

from __future__ import annotations

import gc
from time import perf_counter_ns

from ..core.recorder import recorder
from ..protocol.rows import CollectionRow

_NOTICEABLE_NS = 500_000


def install() -> None:
    began, rows = 0, recorder.queue_of(CollectionRow)

    def note(phase: str, _: object) -> None:
        nonlocal began
        now = perf_counter_ns()
        if phase == "start":
            began = now
        elif now - began >= _NOTICEABLE_NS:
            rows.append(CollectionRow(began, now - began))

    gc.callbacks.append(note)
