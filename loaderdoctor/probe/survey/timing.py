"""Times samples by their median, which one pause of the process does not move."""

from __future__ import annotations

from collections.abc import Iterable
from statistics import median
from time import perf_counter_ns
from typing import Any, Callable

_FEWEST, _ENOUGH_NS = 8, 500_000_000


def has_enough(samples: int, began: int) -> bool:
    return samples >= _FEWEST and now() - began > _ENOUGH_NS


def now() -> int:
    return perf_counter_ns()


def usual(times: Iterable[int]) -> int:
    return round(median(times))


def each(work: Callable[[Any], Any], inputs: Iterable[Any]) -> tuple[list[Any], int]:
    """The results, and what one takes."""
    results, times = [], []
    for one in inputs:
        began = now()
        results.append(work(one))
        times.append(now() - began)
    return results, usual(times)
