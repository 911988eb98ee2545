"""Decides when one loop has been timed for long enough. All times are in seconds."""

from __future__ import annotations

_MIN_ROUNDS = 3
_MIN_BATCHES = 8
# Very slow batches: settle for fewer of them after this many windows.
_SLOW_WINDOWS = 15
_SLOW_MIN_BATCHES = 4


class Window:
    def __init__(self, seconds: float, workers: int, head: int) -> None:
        self.seconds = seconds
        self.head = head
        self.needed = max(_MIN_BATCHES, _MIN_ROUNDS * workers)
        self.batches = 0
        self.passes_ended = 0
        self.began = self.warm = self.opened = self.now = 0.0

    def begin(self, now: float) -> None:
        self.began = self.now = now

    def add_batch(self, now: float, count: int = 1) -> None:
        before, self.now = self.batches, now
        self.batches += count
        if before < 2:
            self.warm = now  # the first step may compile or tune for minutes
        if before < self.head:
            self.opened = now

    def end_pass(self, now: float) -> None:
        self.passes_ended += 1
        self.now = now

    def is_full(self) -> bool:
        if self.passes_ended and self.batches > 1:
            # Whole passes hold everything, start-up included.
            return self.now - self.began >= self.seconds
        if self.now - self.warm >= _SLOW_WINDOWS * self.seconds:
            return self.batches >= _SLOW_MIN_BATCHES
        return self.now - self.opened >= self.seconds and self.batches - self.head >= self.needed

    def time_for(self, batches: int) -> float:
        return batches * (self.now - self.warm) / max(1, self.batches - 2)
