"""Takes the user's collate function into the survey, where it is the larger part of a fetch."""

from __future__ import annotations

from typing import Any

from . import timing
from .instrument import functions_run_by

TOGETHER = 2  # Code that works on one sample then runs twice, and code that works on the batch once.
_TIMED = 8


class Collated:
    """Stands for the dataset. Each item is a batch that holds one sample twice."""

    def __init__(self, loader: Any) -> None:
        self._dataset, self._collate = loader.dataset, loader.collate_fn

    def __getitem__(self, index: Any) -> Any:
        return self._collate([self._dataset[index] for _ in range(TOGETHER)])


def if_it_matters(loader: Any, indices: list[Any]) -> Collated | None:
    if not loader._auto_collation:
        return None
    collated, some = Collated(loader), indices[:_TIMED]
    try:
        sample = loader.dataset[some[0]]
        if not functions_run_by(lambda: loader.collate_fn([sample])):
            return None
        collated[some[0]]
        samples, reading = timing.each(loader.dataset.__getitem__, some)
        collating = timing.each(loader.collate_fn, [samples])[1]
    except Exception:  # It may need a whole batch of samples that differ.
        return None
    return collated if collating > reading * len(some) else None
