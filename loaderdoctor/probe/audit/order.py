"""Pins the order of a loader's indices, and finds those of a pass's last batch."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..inspect import randomness, state
from ..inspect.loaders import length

_MOST_INDICES = 2_000_000  # that are drawn to get to the last batch


class Again(NamedTuple):
    """Indices that come in each pass. They must get other draws each time, or frozen ones would not show."""

    indices: Any
    turn: int


class PinnedOrder:
    """Draws the head of each pass from a fixed seed, whatever the iterator itself draws."""

    def __init__(self) -> None:
        self.turn = 0  # if set, the head is that of the first pass
        self.sampler: Any = None
        self.head: list[Any] = []
        self.last: list[Any] = []  # the last batch, if it is to come early as well, in the head's middle
        self.is_random = self.misses_last = False
        self.draws_as_it_goes = False  # from the global generators, and not only for its first batch
        self._rest: Iterator[Any] = iter(())

    def draw(
        self, sampler: Any, number: int, count: int, seconds_for_last: float, may_come_early: bool
    ) -> None:
        with randomness.pinned(number):
            before = randomness.global_states(), state.summarise_all({"": sampler})["generators"]
            self.sampler, self._rest = sampler, iter(sampler)
            head = list(itertools.islice(self._rest, 1))
            after_the_first = randomness.global_states()
            head += itertools.islice(self._rest, count - 1)
            is_kept = self.turn > 1 and len(head) == len(self.head) == count  # a short pass has all anyway
            self.head = self.head if is_kept else head
            now = randomness.global_states(), state.summarise_all({"": sampler})["generators"]
            to_go = (length(sampler) or 0) - count
            wants_last = bool(seconds_for_last) and to_go > 0 and len(head) == count
            self.last = self._find_last(to_go, seconds_for_last) if wants_last and may_come_early else []
        is_endless = length(sampler) is None and now[0] != before[0]
        self.draws_as_it_goes = is_endless or now[0] != after_the_first
        self.is_random, self.misses_last = now != before, wants_last and not self.last

    def _find_last(self, to_go: int, seconds: float) -> list[Any]:
        sampler, first, deadline = self.sampler, self.head[0], time.monotonic() + seconds
        if to_go * (length(first) or 1) <= _MOST_INDICES:
            drawn = []
            for indices in itertools.islice(self._rest, to_go):
                drawn.append(indices)
                if time.monotonic() > deadline:
                    break
            self._rest = itertools.chain(drawn, self._rest)
            if time.monotonic() <= deadline:
                return drawn[-1:] or self.head[-1:]
        # Its own indices are out of reach. Others will do, where the size of the batch is known.
        if type(sampler) is sys.modules["torch"].utils.data.BatchSampler:
            left_over = 0 if sampler.drop_last else len(sampler.sampler) % sampler.batch_size
            return [first[: left_over or None]]
        return [] if length(first) else [first]

    def __iter__(self) -> Iterator[Any]:
        head, middle = [Again(one, self.turn) if self.turn else one for one in self.head], len(self.head) // 2
        return itertools.chain(head[:middle], self.last, head[middle:], self._rest)

    def __len__(self) -> int:
        return len(self.sampler)
