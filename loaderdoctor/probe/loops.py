"""A loop is one line of the user's that iterates one loader. A pass is one trip through it."""

from __future__ import annotations

from typing import Any

from .loaders import KnownLoader
from .protocol import LOADER
from .window import Window

_BACKWARD_PASSES_TO_TRAIN = 2


class Loop:
    def __init__(self, key: str, loader: KnownLoader, site: dict[str, Any] | None, chosen: bool) -> None:
        self.key = key
        self.loader = loader
        self.site = site
        self.chosen = chosen  # named by the plan or by --loader
        self.window: Window | None = None
        self.current: Pass | None = None
        self.backward_passes = 0
        self.awaits_backward = False
        self.check_due = 0  # nanoseconds
        self.full_at: float | None = None
        self.waited = 0  # nanoseconds
        self.waves = 0  # how often a pool's caller went from taking results back to sending tasks

    @property
    def trains(self) -> bool:
        return self.backward_passes >= _BACKWARD_PASSES_TO_TRAIN


class Pass:
    def __init__(self, number: int, loop: Loop, length: int | None) -> None:
        self.id = number
        self.loop = loop
        self.length = length
        self.entered = 0
        self.entered_on_cuda: Any = None
        self.started = False  # whether iter() has returned
        self.in_processes = False
        self.may_hang = True  # whether a long wait with no progress is a hang
        self.is_a_loaders = loop.loader.kind == LOADER
        self.calls = self.batches = 0
        self.ended = False
