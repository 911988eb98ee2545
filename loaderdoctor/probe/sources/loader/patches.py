"""Every patch that the probe makes to torch's loading code, in one place."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ...audit.batches import Audit
from ...audit.rounds import Rounds
from ...core.hooks import around, our_own_instead, steer
from ...core.recorder import observer, recorder
from ...core.sharding import worker_info
from ...protocol import events
from ...protocol.plan import APPLY, AUDIT, DIAGNOSE, Plan
from ...tuning.overrides import Overrides
from ...tuning.threaded import ThreadedIterator
from ...watch import ranks
from . import for_cures, frameworks, inspection, stand_in_step
from .fetches import FetchTimer
from .loader_watch import LoaderWatch
from .new_iterators import steer_new_iterators
from .registry import LoaderRegistry
from .sample_watch import SampleWatch, record_shape_needs

if TYPE_CHECKING:
    from ...context import Probe

_STATEFUL = "torchdata.stateful_dataloader.stateful_dataloader"


def install(probe: Probe, module: Any) -> None:
    recorder.emit(events.TorchImported())
    plan, imports = probe.plan, probe.imports
    registry = LoaderRegistry(plan)
    rounds = Rounds(probe.watcher, Audit(plan)) if plan.mode == AUDIT and not plan.tasks else None
    frameworks.install(imports)
    _know_loaders(module, plan, registry, rounds)
    if plan.others or (not plan.live and (plan.settings or rounds is not None)):
        _override(module, probe, registry, rounds)
    if plan.mode == APPLY:
        return
    watch = LoaderWatch(probe.watcher, registry, rounds)
    if plan.mode == DIAGNOSE:
        # Some samplers do their work in `__iter__`, which the first two call.
        for name in ("__init__", "_reset", "_next_index"):
            around(module._BaseDataLoaderIter, name, watch.time_sampler)
    _watch_iterators(module, watch)
    _watch_loader(module.DataLoader, module._MultiProcessingDataLoaderIter, watch)
    imports.after(
        _STATEFUL,
        lambda own: _watch_loader(own.StatefulDataLoader, own._StatefulMultiProcessingDataLoaderIter, watch),
    )
    if plan.mode == DIAGNOSE:
        ranks.install(imports)
    if plan.live:
        from .live import Session

        steer_new_iterators(module.DataLoader, Session(plan, watch).iterate)
    route, fetch = (steer, rounds.audit.fetch) if rounds else (around, FetchTimer(plan, probe.masks).fetch)
    if plan.mode == DIAGNOSE:
        fetch = SampleWatch(fetch).fetch
        probe.watcher.at_finish.append(record_shape_needs)
    route(module._utils.fetch._MapDatasetFetcher, "fetch", fetch)
    route(module._utils.fetch._IterableDatasetFetcher, "fetch", fetch)
    if plan.step:
        stand_in_step.install(plan, module.DataLoader, registry)
        imports.after(_STATEFUL, lambda own: stand_in_step.install(plan, own.StatefulDataLoader, registry))
    for_cures.install(probe, module, registry)


def _know_loaders(module: Any, plan: Plan, registry: LoaderRegistry, rounds: Rounds | None) -> None:
    """`__init__` is left alone, as Lightning reads its signature. This check is the last thing it calls."""
    described: set[str] = set()

    @observer
    def know(loader: Any) -> None:
        known = registry.know(loader)
        if rounds is not None and worker_info() is None:
            rounds.note_loader(known, loader)
        if plan.mode in (DIAGNOSE, AUDIT) and known.key not in described and worker_info() is None:
            described.add(known.key)
            inspection.describe(known, loader)

    def check(original: Any, loader: Any) -> None:
        know(loader)
        original(loader)

    around(module.DataLoader, "check_worker_number_rationality", check)


def _override(module: Any, probe: Probe, registry: LoaderRegistry, rounds: Rounds | None) -> None:
    plan = probe.plan
    plans = {key: plan._replace(settings=settings) for key, settings in (plan.others or {}).items()}
    plans.update({} if plan.live or plan.loader is None else {plan.loader: plan})  # segments have their own
    by_key = {key: Overrides(one) for key, one in plans.items()}
    unchanged = Overrides(plan._replace(settings={}))  # an audit pins the order, which takes a copy

    def overrides_for(loader: Any) -> Overrides | None:
        if worker_info() is not None:
            return None
        key = registry.know(loader).key
        is_live = plan.live and key == plan.loader
        if not is_live and probe.tuning.claims(key):
            return by_key.get(key)
        return unchanged if rounds is not None else None

    def before_pass(loader: Any, iterated: Any) -> None:
        if rounds is not None:
            rounds.before_pass(registry.know(loader), iterated)

    def iterate(original: Any, loader: Any) -> Any:
        known = registry.know(loader)
        known.iterated = True
        if (overrides := overrides_for(loader)) is None:
            return original(loader)
        shadow = overrides.shadow(loader)
        registry.alias(shadow, known)
        before_pass(loader, shadow)
        return original(shadow)

    def in_place(original: Any, loader: Any) -> Any:
        registry.know(loader).iterated = True
        if overrides := overrides_for(loader):
            overrides.change_in_place(loader)
            before_pass(loader, loader)
        return original(loader)

    def reuse(original: Any, loader: Any) -> Any:
        kept = loader.persistent_workers and loader._iterator is not None
        kept = kept and not loader._initial_iter_for_state_dict
        if kept and overrides_for(loader):
            before_pass(loader, loader)
        return original(loader)

    def override_stateful(own: Any) -> None:
        steer(own.StatefulDataLoader, "_get_iterator", in_place)  # `state_dict()` makes an iterator too
        steer(own.StatefulDataLoader, "__iter__", reuse)

    def get_iterator(original: Any, loader: Any) -> Any:
        overrides = overrides_for(loader)
        if overrides and overrides.plan.settings.get("executor") == "thread":
            return our_own_instead(original, ThreadedIterator)(loader)
        return original(loader)

    steer_new_iterators(module.DataLoader, iterate)
    probe.imports.after(_STATEFUL, override_stateful)
    if any(one.settings.get("executor") == "thread" for one in plans.values()):
        steer(module.DataLoader, "_get_iterator", get_iterator)


def _watch_iterators(module: Any, watch: LoaderWatch) -> None:
    """The base iterator is watched, because some loaders bypass DataLoader's own methods."""

    def initialise(original: Any, iterator: Any, loader: Any) -> None:
        watch.begin_pass(iterator, loader)
        original(iterator, loader)

    def reset(original: Any, iterator: Any, loader: Any, first_iter: bool = False) -> None:
        if not first_iter:
            watch.begin_pass(iterator, loader)
        original(iterator, loader, first_iter)

    def create_fetcher(original: Any, *args: Any, **kwargs: Any) -> Any:
        fetcher = original(*args, **kwargs)
        # Whoever asks for a fetcher owns it: an iterator of this process, or a worker's main loop.
        owner = sys._getframe(2).f_locals.get("self")
        if owner is not None:
            watch.tag_fetcher(owner, fetcher)
        return fetcher

    around(module._BaseDataLoaderIter, "__init__", initialise)
    around(module._BaseDataLoaderIter, "_reset", reset)
    around(module._BaseDataLoaderIter, "__next__", watch.next)
    around(module._DatasetKind, "create_fetcher", create_fetcher)


def _watch_loader(loader_class: Any, multiprocess_iterator: Any, watch: LoaderWatch) -> None:
    def iterate(original: Any, loader: Any) -> Any:
        try:
            iterator = original(loader)
        finally:
            watch.watcher.leave()
        watch.end_iter(iterator)
        return iterator

    def state_dict(original: Any, loader: Any) -> Any:
        try:
            return original(loader)
        finally:
            watch.watcher.leave()

    around(loader_class, "__iter__", iterate)
    if not hasattr(loader_class, "state_dict"):  # whose iterator may be made long before its pass
        around(loader_class, "_get_iterator", iterate)
    around(multiprocess_iterator, "_shutdown_workers", watch.shutdown)
    if hasattr(loader_class, "state_dict"):
        around(loader_class, "state_dict", state_dict)
