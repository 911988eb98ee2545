"""Decides when one loop has been timed for long enough. All times are in seconds."""

from __future__ import annotations

from ..protocol.pacing import MOST_PAUSES, SLOW_WINDOWS, is_pause

_MIN_ROUNDS = 3
_MIN_BATCHES = 8
_SLOW_MIN_BATCHES = 4
_BLOCKS = 4
_MAX_MARKS = 256
_WARMING, _MAX_WARM_UPS = 1.5, 3  # how much slower than all others a first block is while it warms up
_EARLIEST = 0.25  # of the window
_PRECISE = 0.015  # standard error of the pace
_CLEAR_GAP, _LOST = 0.1, 3


class Window:
    def __init__(self, seconds: float, workers: int, head: int, rival: float = 0) -> None:
        self.seconds = seconds
        self.head = head
        self.rival = rival
        self.round = max(1, workers)
        self.needed = max(_MIN_BATCHES, _MIN_ROUNDS * workers)
        self.batches = 0
        self.passes_ended = 0
        self.warm_up = 0  # batches, if the pace went on rising after the head
        self.began = self.warm = self.opened = self.now = 0.0
        self._marks: list[tuple[int, float]] = []  # at the ends of whole rounds, since waits come in bursts
        self._next_mark, self._stride, self._warm_ups = head, self.round, 0
        self._pauses = self._paused_at = self._resumed_at = 0
        self._second_step = 0.0

    def begin(self, now: float) -> None:
        self.began = self.now = now

    def note_long_step(self, seconds: float) -> None:
        """Before the batch that follows it. After a pause, timing starts again."""
        if self.batches == 2:  # the next step will show whether this one was long
            self._second_step = seconds
        if self.batches > 2 and self._pauses < MOST_PAUSES and is_pause(seconds, self.time_for(1)):
            self._restart(seconds)

    def _restart(self, seconds: float) -> None:
        self._pauses += 1
        # A pause that comes at every so many steps must get the chance to come again.
        self.needed = max(self.needed, self.batches - self._paused_at + 2)
        self.began, self.warm = self.began + seconds, self.warm + seconds
        self._paused_at, self._marks = self.batches, []
        self._resumed_at = self._next_mark = self.batches + self.head

    def add_batch(self, now: float, count: int = 1) -> None:
        if self._second_step and self.batches > 2:
            if is_pause(self._second_step, now - self.now):
                self._restart(self._second_step)
            self._second_step = 0
        before, self.now = self.batches, now
        self.batches += count
        if before < max(self.head, self._resumed_at):
            self.opened = now
            if before < 2:
                self.warm = now  # the first step may compile or tune for minutes
        if self.batches >= self._next_mark:
            self._marks.append((self.batches, now))
            if len(self._marks) > _MAX_MARKS:
                self._marks, self._stride = self._marks[::2], 2 * self._stride
            self._next_mark = self.batches + self._stride

    def end_pass(self, now: float) -> None:
        self.passes_ended += 1
        self.now = now

    def is_full(self) -> bool:
        if self.passes_ended and self.batches > 1:
            # Whole passes hold everything, start-up included.
            return self.now - self.began >= self.seconds * (2 * _EARLIEST if self.rival else 1)
        if self.now - self.warm >= SLOW_WINDOWS * self.seconds:
            return self.batches >= _SLOW_MIN_BATCHES
        timed, count = self.now - self.opened, self.batches - max(self.head, self.warm_up, self._resumed_at)
        if timed < self.seconds * (_EARLIEST if self.rival else 1):
            return False
        if self.rival and count >= _SLOW_MIN_BATCHES and min(self._paces(2), default=0) > _LOST * self.rival:
            return True
        if count < self.needed or self._drop_warm_up():
            return False
        return timed >= self.seconds or self._is_clear()

    def time_for(self, batches: int) -> float:
        return batches * (self.now - self.warm) / max(1, self.batches - 2)

    def _edges(self, blocks: int) -> list[tuple[int, float]]:
        spans = len(self._marks) - 1
        return [self._marks[spans * n // blocks] for n in range(blocks + 1)] if spans >= blocks else []

    def _paces(self, blocks: int) -> list[float]:
        edges = self._edges(blocks)
        return [(end[1] - start[1]) / (end[0] - start[0]) for start, end in zip(edges, edges[1:])]

    def _drop_warm_up(self) -> bool:
        paces = self._paces(_BLOCKS)
        if not paces or paces[0] <= _WARMING * max(paces[1:]) or self._warm_ups >= _MAX_WARM_UPS:
            return False
        self._warm_ups += 1
        self.warm_up, self.opened = edge = self._edges(_BLOCKS)[1]
        self._marks = self._marks[self._marks.index(edge) :]
        return True

    def _is_clear(self) -> bool:
        """Whether more batches would change nothing: the pace is steady, or far from the rival's."""
        paces = self._paces(_BLOCKS) or self._paces(_MIN_ROUNDS)
        if not paces:
            return False
        mean = sum(paces) / len(paces)
        error: float = (sum((pace - mean) ** 2 for pace in paces) / (len(paces) - 1) / len(paces)) ** 0.5
        return error <= _PRECISE * mean or abs(mean - self.rival) > _CLEAR_GAP * self.rival + 3 * error
