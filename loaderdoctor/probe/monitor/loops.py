"""Tells a run's loops apart, and learns from the order of batches and backward passes which ones train."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from typing import Any

from ..core.sites import user_site
from ..inspect import loaders
from ..protocol.history import NO_GRAD, WatchedLoop, line_of

MOST_AT_A_LINE = 16


def name_of(dataset: Any) -> str:
    """A worker can tell it too, from its own copy. Evaluation often reads a dataset of the same class."""
    torch = sys.modules["torch"]
    length = "" if isinstance(dataset, torch.utils.data.IterableDataset) else loaders.length(dataset)
    return f"{loaders.dataset_name(dataset)}:{length}" + NO_GRAD * (not torch.is_grad_enabled())


def describe(loader: Any, iterator: Any) -> WatchedLoop:
    # `--with` leaves the script's loader as it is, so only the iterator shows what runs.
    settings = loaders.loader_settings(loader)
    with contextlib.suppress(AttributeError):  # a subclass may have an iterator of its own
        settings.update(loaders.iterator_settings(iterator))
    site, size = user_site(), getattr(loader.batch_sampler, "batch_size", loader.batch_size)
    return WatchedLoop(
        dataset=loaders.dataset_name(loader.dataset),
        samples=None if loaders.is_stream(loader) else loaders.length(loader.dataset),
        batch_size=size if isinstance(size, int) else None,
        length=None if loaders.is_stream(loader) else loaders.length(loader._index_sampler),
        stream=loaders.is_stream(loader),
        trains=False,
        is_beside=False,
        is_wait_hidden=False,
        settings=settings,
        iterated_at=site and (os.path.abspath(site["file"]), site["line"]),
    )


class Loops:
    def __init__(self) -> None:
        self.all: dict[str, WatchedLoop] = {}
        self._under_way: dict[str, None] = {}  # the one that gave the latest batch comes last
        self._fed: set[str] = set()  # those that gave a batch since the last backward pass
        self._backward_passes: dict[str, int] = {}  # in each loop's current pass

    def add(self, name: str, loop: WatchedLoop) -> str:
        """Returns the name to count it under. Ever new lengths share names, so the record stays bounded."""
        alike = [other for other, known in self.all.items() if line_of(other, known) == line_of(name, loop)]
        if len(alike) < MOST_AT_A_LINE:
            self.all[name] = loop
            return name
        name = self._nearest(alike, loop["samples"] or 0)
        self.all[name].update({"samples": loop["samples"], "length": loop["length"]})
        return name

    def _nearest(self, names: Iterable[str], samples: int) -> str:
        return min(names, key=lambda name: abs((self.all[name]["samples"] or 0) - samples))

    def served_by(self, fetcher: str) -> str | None:
        """The loop of a fetch. A spawned worker does not inherit whether gradients are on."""
        plain = fetcher.removesuffix(NO_GRAD)
        dataset, _, length = plain.rpartition(":")
        if exact := next((name for name in (fetcher, plain, plain + NO_GRAD) if name in self.all), None):
            return exact
        alike = [name for name, loop in self.all.items() if loop["dataset"] == dataset]
        return self._nearest(alike, int(length)) if alike and length.isdigit() else None

    def note_pass(self, name: str) -> None:
        self._backward_passes.pop(name, None)

    def note_no_batch(self, name: str) -> None:
        """Its pass has begun or ended."""
        self._fed.discard(name)
        self._under_way.pop(name, None)

    def note_batch(self, name: str) -> None:
        self._fed.add(name)
        order = list(self._under_way)
        if name in order and not self.all[name]["is_beside"]:
            for other in order[order.index(name) + 1 :]:
                self.all[other]["is_beside"] = True
        self._under_way.pop(name, None)
        self._under_way[name] = None

    def note_backward(self) -> None:
        """One may follow any evaluation, so it takes two in a pass."""
        while self._fed:
            name = self._fed.pop()
            self._backward_passes[name] = self._backward_passes.get(name, 0) + 1
            self.all[name]["trains"] |= self._backward_passes[name] > 1
