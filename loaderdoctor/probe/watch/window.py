"""Decides when one loop has been timed for long enough. All times are in seconds."""

from __future__ import annotations

from typing import NamedTuple

from ..protocol.pacing import (
    BLOCKS,
    MOST_PAUSES,
    SLOW_WINDOWS,
    STEADY_WITHIN,
    is_pause,
    margin,
    round_batches,
)
from ..protocol.plan import STEADY_ONLY

_MIN_ROUNDS = 3
_MIN_BATCHES = 8
_SLOW_MIN_BATCHES = 4
_BLOCKS = 4
_MAX_MARKS = 256
_WARMING, _MAX_WARM_UPS = 1.5, 3  # how much slower than all others a first block is while it warms up
_EARLIEST = 0.25  # of the window
_PRECISE = 0.015  # standard error of the pace
_CLEAR_GAP, _LOST = 0.1, 3
_MIN_CYCLES = 2
_WAITS = 0.1  # of the time
# Steps for each second of the window, or else windows. A loop that does not wait may still be warming up.
_ENOUGH_IF_WAITING, _ENOUGH_IF_NOT = (20, 4), (34, 5)
_MOST_WINDOWS, _WINDOWS_FOR_TWO_EPOCHS = 8, 3


class _Mark(NamedTuple):
    batches: int
    time: float
    waited: float


class Window:
    def __init__(self, seconds: float, workers: int, head: int, rival: float = 0, cycle: int = 1) -> None:
        self.seconds = seconds
        self.head = max(head, cycle)
        self.rival = rival
        self.cycle = 1
        self._workers = workers
        self.round = max(1, workers)
        self.needed = max(_MIN_BATCHES, _MIN_ROUNDS * workers)
        self.batches = 0
        self.passes_ended = 0
        self.warm_up = 0  # batches, if the pace went on rising after the head
        self.began = self.warm = self.opened = self.now = 0.0
        self._marks: list[_Mark] = []  # at the ends of whole rounds, since waits come in bursts
        self._next_mark, self._stride, self._warm_ups = self.head, self.round, 0
        self._pauses = self._paused_at = self._resumed_at = 0
        self._second_step = 0.0
        if cycle > 1:
            self.count_in_cycles(cycle)

    def count_in_cycles(self, cycle: int) -> None:
        self.cycle, self._marks = cycle, []
        self.round = self._stride = round_batches(self._workers, cycle)
        self.needed = max(self.needed, _MIN_CYCLES * self.round)
        self._resumed_at = self._next_mark = max(self.head, self.batches + 1)

    def begin(self, now: float) -> None:
        self.began = self.now = now

    def note_long_step(self, seconds: float) -> None:
        """Before the batch that follows it. After a pause, timing starts again."""
        if self.batches == 2:  # the next step will show whether this one was long
            self._second_step = seconds
        if self.batches > 2 and self._pauses < MOST_PAUSES and is_pause(seconds, self.time_for(self.cycle)):
            self._restart(seconds)

    def _restart(self, seconds: float) -> None:
        self._pauses += 1
        # A pause that comes at every so many steps must get the chance to come again.
        self.needed = max(self.needed, self.batches - self._paused_at + 2)
        self.began, self.warm = self.began + seconds, self.warm + seconds
        self._paused_at, self._marks = self.batches, []
        self._resumed_at = self._next_mark = self.batches + self.head

    def add_batch(self, now: float, count: int = 1, waited: float = 0) -> None:
        """`waited` is the loop's total so far."""
        if self._second_step and self.batches > 2:
            if is_pause(self._second_step, now - self.now):
                self._restart(self._second_step)
            self._second_step = 0
        before, self.now = self.batches, now
        self.batches += count
        if before < self.head or before < self._resumed_at:
            self.opened = now
            if before < 2:
                self.warm = now  # the first step may compile or tune for minutes
        if self.batches >= self._next_mark:
            self._marks.append(_Mark(self.batches, now, waited))
            if len(self._marks) > _MAX_MARKS:
                self._marks, self._stride = self._marks[::2], 2 * self._stride
            self._next_mark = self.batches + self._stride

    def end_pass(self, now: float) -> None:
        self.passes_ended += 1
        self.now = now

    def is_full(self) -> bool:
        if self.passes_ended == 1 and self.batches > 1 and self.rival == STEADY_ONLY:
            # A short first epoch is mostly warming up, and must not stand for all in a promise.
            return self.now - self.began >= _WINDOWS_FOR_TWO_EPOCHS * self.seconds
        if self.passes_ended and self.batches > 1:
            # Whole passes hold everything, start-up included.
            return self.now - self.began >= self.seconds * (2 * _EARLIEST if self.rival else 1)
        if self.now - self.warm >= SLOW_WINDOWS * self.seconds:
            return self.batches >= _SLOW_MIN_BATCHES
        timed, count = self.now - self.opened, self.batches - max(self.head, self.warm_up, self._resumed_at)
        if timed < self.seconds * (_EARLIEST if self.rival else 1):
            return False
        has_had_its_chance = count >= _SLOW_MIN_BATCHES or timed >= self.seconds
        if self.rival and has_had_its_chance and min(self._paces(2), default=0) > _LOST * self.rival:
            return True
        needed = self.needed
        if self.rival and timed >= self.seconds and needed == _MIN_ROUNDS * self._workers:
            needed -= self._workers - 1  # The rest of the last round would be left out of the pace anyway.
        if count < needed or self._drop_warm_up():
            return False
        return timed >= self.seconds or self._is_clear()

    def is_sure(self, steps_wanted: int) -> bool:
        """Of a full window: whether more steps would be unlikely to change the verdict."""
        timed, count = self.now - self.opened, self.batches - max(self.head, self.warm_up, self._resumed_at)
        if timed >= _MOST_WINDOWS * self.seconds or self.now - self.warm >= SLOW_WINDOWS * self.seconds:
            return True
        blocks = self._blocks(min(BLOCKS, len(self._marks) - 1))
        shares = [block.waited / block.time for block in blocks if block.time]
        waits = bool(shares) and sum(shares) / len(shares) >= _WAITS
        steps, windows = _ENOUGH_IF_WAITING if waits else _ENOUGH_IF_NOT
        if self.batches < steps_wanted or (count < steps * self.seconds and timed < windows * self.seconds):
            return False
        if self.passes_ended:  # the blocks would hold what lies between epochs
            return True
        return not self._drop_long_warm_up(blocks) and (margin(shares) or 0) <= STEADY_WITHIN

    def time_for(self, batches: int) -> float:
        return batches * (self.now - self.warm) / max(1, self.batches - 2)

    def _edges(self, blocks: int) -> list[_Mark]:
        spans = len(self._marks) - 1
        return [self._marks[spans * n // blocks] for n in range(blocks + 1)] if spans >= blocks > 0 else []

    def _blocks(self, blocks: int) -> list[_Mark]:
        """Each with the totals of its own stretch."""
        edges = self._edges(blocks)
        return [
            _Mark(end.batches - start.batches, end.time - start.time, end.waited - start.waited)
            for start, end in zip(edges, edges[1:])
        ]

    def _paces(self, blocks: int) -> list[float]:
        return [block.time / block.batches for block in self._blocks(blocks)]

    def _drop_warm_up(self) -> bool:
        paces = self._paces(_BLOCKS)
        return bool(paces) and paces[0] > _WARMING * max(paces[1:]) and self._open_at(self._edges(_BLOCKS)[1])

    def _drop_long_warm_up(self, blocks: list[_Mark]) -> bool:
        """A step that was slow for most of the window, and has been quick since."""
        steps = [(block.time - block.waited) / block.batches for block in blocks]
        for first in range(len(steps) - 1, 0, -1):
            before, after = min(steps[: max(1, first - 1)]), max(steps[first:])
            is_felt = before - after > _WAITS * self.time_for(1)
            if before > _WARMING * after and steps[first - 1] > 1.1 * after and is_felt:
                return self._open_at(self._edges(len(blocks))[first])
        return False

    def _open_at(self, edge: _Mark) -> bool:
        if self._warm_ups >= _MAX_WARM_UPS:
            return False
        self._warm_ups += 1
        self.warm_up, self.opened = edge.batches, edge.time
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
