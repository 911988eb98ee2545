"""The hooks of the runs that look for a cure, or time one that has a cache."""

from __future__ import annotations

import sys
import traceback
from types import CodeType
from typing import TYPE_CHECKING, Any

from ...core.hooks import around, steer
from ...core.recorder import recorder
from ...core.sharding import worker_info
from ...inspect import loaders
from ...inspect.handles import positions_kept
from ...protocol import events
from ...protocol.marks import is_user_file
from . import inspection
from .registry import LoaderRegistry

if TYPE_CHECKING:
    from ...context import Probe

_WARM_SAMPLES = 64


def install(probe: Probe, module: Any, registry: LoaderRegistry) -> None:
    """After the other hooks, so that none of this is timed."""
    plan = probe.plan
    if plan.surveys:
        _survey_instead(probe, module, registry)
    elif plan.cache == "warm":
        _fetch_only_cached(module)
    elif plan.cache == "cold":
        probe.imports.after(
            "loaderdoctor.cache.arena", lambda arena: steer(arena.Arena, "get", lambda *_: None)
        )


def _survey_instead(probe: Probe, module: Any, registry: LoaderRegistry) -> None:
    called: set[CodeType] = set()  # A cure would fill its cache in the set-up, if that takes a sample.
    sys.settrace(
        lambda frame, *_: called.add(frame.f_code) if is_user_file(frame.f_code.co_filename) else None
    )

    def initialise(original: Any, iterator: Any, loader: Any) -> None:
        if worker_info() is None and registry.know(loader).key == probe.plan.loader:
            sys.settrace(None)
            from ...survey import survey

            try:
                recorder.emit(survey(loader, registry.know(loader).created, called))
            except Exception:
                recorder.emit(events.SurveyFailed(error=traceback.format_exc()))
            probe.watcher.stop(None, None)
        original(iterator, loader)

    steer(module._BaseDataLoaderIter, "__init__", initialise)


def _few(dataset: Any) -> range:
    count = (
        0
        if isinstance(dataset, sys.modules["torch"].utils.data.IterableDataset)
        else loaders.length(dataset) or 0
    )
    return range(0, count, count // _WARM_SAMPLES + 1)


def _fetch_only_cached(module: Any) -> None:
    """A trial cannot wait for a real second epoch. So a few samples stand for all, cached ahead."""
    filled: set[int] = set()

    def fill(dataset: Any) -> None:
        sys.modules["torch"].set_num_threads(1)  # OpenMP hangs after a fork
        with positions_kept():
            for index in _few(dataset):
                dataset[index]

    def iterate(original: Any, loader: Any) -> Any:
        if id(loader.dataset) not in filled and loader._auto_collation:
            filled.add(id(loader.dataset))
            inspection.in_throwaway_process(lambda: fill(loader.dataset))
        return original(loader)

    def fetch(original: Any, fetcher: Any, indices: Any) -> Any:
        few = _few(fetcher.dataset)
        if few and fetcher.auto_collation:
            indices = [few[one % len(few)] if type(one) is int else one for one in indices]
        return original(fetcher, indices)

    around(module.DataLoader, "__iter__", iterate)
    steer(module._utils.fetch._MapDatasetFetcher, "fetch", fetch)
