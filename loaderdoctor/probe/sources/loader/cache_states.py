"""For timing a cure's cache: as it is in the first epoch, or in the later ones."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ...core.hooks import Hooks
from ...inspect import loaders
from ...inspect.handles import positions_kept
from . import inspection

if TYPE_CHECKING:
    from ...context import Probe

_WARM_SAMPLES = 64


def install(probe: Probe, module: Any) -> None:
    """After the hooks that time, so that none of this is timed."""
    hooks = probe.hooks
    if probe.plan.cache == "warm":
        _fetch_only_cached(hooks, module)
    elif probe.plan.cache == "cold":
        probe.imports.after(
            "loaderdoctor.cache.arena", lambda arena: hooks.steer(arena.Arena, "get", lambda *_: None)
        )


def _few(dataset: Any) -> range:
    count = (
        0
        if isinstance(dataset, sys.modules["torch"].utils.data.IterableDataset)
        else loaders.length(dataset) or 0
    )
    return range(0, count, count // _WARM_SAMPLES + 1)


def _fetch_only_cached(hooks: Hooks, module: Any) -> None:
    """A trial cannot wait for a real second epoch. So a few samples stand for all, cached ahead."""
    filled: set[int] = set()

    def fill(dataset: Any, collate: Any) -> None:
        sys.modules["torch"].set_num_threads(1)  # OpenMP hangs after a fork
        with positions_kept():
            collate([dataset[index] for index in _few(dataset)])

    def iterate(original: Any, loader: Any) -> Any:
        if id(loader.dataset) not in filled and loader._auto_collation:
            filled.add(id(loader.dataset))
            inspection.in_throwaway_process(lambda: fill(loader.dataset, loader.collate_fn))
        return original(loader)

    def fetch(original: Any, fetcher: Any, indices: Any) -> Any:
        few = _few(fetcher.dataset)
        if few and fetcher.auto_collation:
            indices = [few[one % len(few)] if type(one) is int else one for one in indices]
        return original(fetcher, indices)

    hooks.around(module.DataLoader, "__iter__", iterate)
    hooks.steer(module._utils.fetch._MapDatasetFetcher, "fetch", fetch)
