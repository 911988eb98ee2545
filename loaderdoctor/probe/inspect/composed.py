"""Takes a dataset's transform apart. The survey judges the very steps that `CachedPrefix` will run."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

from ..libraries import monai, torchvision


def holders_of(dataset: Any) -> list[Any]:
    """Returns the datasets that hold its samples, behind any Subset and ConcatDataset."""
    data = sys.modules["torch"].utils.data
    if type(dataset) is data.Subset:
        return holders_of(dataset.dataset)
    if type(dataset) is data.ConcatDataset:
        return [one for part in dataset.datasets for one in holders_of(part)]
    return [dataset]


def steps_of(transform: Any) -> list[Any]:
    """Only a library's own Compose is known to do nothing but run its steps in turn."""
    is_composed = torchvision.is_composed(transform) or monai.is_composed(transform)
    return list(transform.transforms) if is_composed else [transform]


def stretch_of(transform: Any, start: int, end: int) -> list[Any]:
    """Returns what to call in turn, to run those of its steps."""
    if monai.is_composed(transform):
        return monai.stretch_of(transform, start, end)
    return steps_of(transform)[start:end]


def run_through(steps: Sequence[Any], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


def name_of_step(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def twin_of(dataset: Any, attribute: str, transform: Any) -> Any:
    """Returns a dataset that shares all else with the original."""
    twin: Any = object.__new__(_without_a_destructor(type(dataset)))  # type: ignore[arg-type]
    vars(twin).update(vars(dataset), **{attribute: transform})
    return twin


@functools.cache
def _without_a_destructor(kind: type) -> type:
    """A twin's `__del__` would close the files that the original still reads."""
    if not hasattr(kind, "__del__"):
        return kind
    names = {"__del__": lambda _: None, "__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return type(kind)(kind.__name__, (kind,), names)
