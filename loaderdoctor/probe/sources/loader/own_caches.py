"""Times the reads of a dataset that caches its own samples, as its later epochs will find them.

Without workers such a dataset is slow only in its first epoch, which is all that a short run sees. Workers
would then look like a gain, though they lose the cache at the end of each epoch.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from time import perf_counter
from typing import Any

from ...core.recorder import observer, recorder
from ...inspect import holders, loaders, state
from ...inspect.handles import positions_kept
from ...protocol import events
from ...protocol.parts import Summary
from ...values import graph
from ...watch.loops import Pass
from .inspection import in_throwaway_process

_READS = 4  # The first fills the cache.


class OwnCache:
    """Of one loop. It is made as the first pass begins, and `time_it` is called as each watched run ends."""

    def __init__(self, first_pass: Pass, loader: Any, before: Summary) -> None:
        self._first_pass, self._before = first_pass, before
        self.is_due = False
        self._batch_size = getattr(loader.batch_sampler, "batch_size", 0)
        self._dataset: weakref.ref[Any] | None = None
        if self._batch_size and not loader.num_workers and not loaders.is_stream(loader):
            with contextlib.suppress(TypeError):  # A list has no weak reference, and no cache either.
                self._dataset = weakref.ref(loader.dataset)

    @observer
    def time_it(self) -> None:
        dataset = self._dataset() if self._dataset and self.is_due else None
        self.is_due = False
        if dataset is None or self._first_pass.batches < 2:
            return
        # A table of a few open files grows too, but a cache of samples gains an entry for most reads.
        fewest = min(self._first_pass.batches * self._batch_size, loaders.length(dataset) or 0) / 2
        before, now = _entries(self._before), _entries(state.summarise(dataset, None))
        if fewest and (grown := {path for path in now if now[path] - before.get(path, 0) >= fewest}):
            in_throwaway_process(lambda: self._read_again(dataset, grown))

    def _read_again(self, dataset: Any, grown: set[str]) -> None:
        sizes = holders.unlimited_sizes(graph.roots_of(dataset, None), grown)
        if not sizes:
            return
        sys.modules["torch"].set_num_threads(1)  # OpenMP hangs after a fork.
        indices = [place * len(dataset) // self._batch_size for place in range(self._batch_size)]
        read = getattr(dataset, "__getitems__", None) or (lambda batch: [dataset[one] for one in batch])
        seconds = []
        with positions_kept():
            for _ in range(_READS):
                began = perf_counter()
                read(indices)
                seconds.append(perf_counter() - began)
        path = max(sizes, key=sizes.__getitem__)
        recorder.emit(
            events.CachedRead(
                loop=self._first_pass.loop.key, path=path, seconds=sum(seconds[1:]) / (_READS - 1)
            )
        )


def _entries(summary: Summary) -> dict[str, int]:
    """A list that has no `None` left is no longer listed as a cache, so its size stands in."""
    return {**summary["sizes"], **summary["caches"]}
