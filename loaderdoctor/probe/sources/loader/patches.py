"""Every patch that the probe makes to torch's loading code, in one place."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ...audit.batches import Audit
from ...audit.rounds import Rounds
from ...core.hooks import Hooks, our_own_instead
from ...core.recorder import observer, recorder
from ...core.sharding import worker_info
from ...libraries import FRAMEWORKS
from ...protocol import events
from ...protocol.plan import APPLY, AUDIT, DIAGNOSE, Plan
from ...tuning.overrides import Overrides
from ...tuning.threaded import ThreadedIterator
from ...watch import ranks
from ...watch.stopping import PhaseOver
from . import cache_states, inspection, stand_in_step, surveying
from .fetches import FetchTimer
from .live import Session
from .loader_watch import LoaderWatch
from .new_iterators import steer_new_iterators
from .phases import Phases
from .registry import LoaderRegistry
from .replaced_steps import ReplacedSteps
from .sample_watch import SampleWatch, record_shape_needs

if TYPE_CHECKING:
    from ...context import Probe

_STATEFUL = "torchdata.stateful_dataloader.stateful_dataloader"


def install(probe: Probe, module: Any) -> None:
    recorder.emit(events.TorchImported())
    plan, registry = probe.plan, LoaderRegistry(probe.plan)
    for framework in FRAMEWORKS:
        framework.install(probe.imports)
    if plan.mode == DIAGNOSE or plan.stays:
        ranks.install(probe.imports)
    phases = Phases(probe, module, registry) if plan.stays else None

    def begin_phase(is_first: bool = False) -> None:
        if watch := _hook_a_phase(probe, module, registry):
            if is_first:
                surveying.install(probe, module, watch)
            if phases:
                phases.install(watch)

    begin_phase(is_first=True)
    probe.at_next_phase.append(begin_phase)


def _hook_a_phase(probe: Probe, module: Any, registry: LoaderRegistry) -> LoaderWatch | None:
    """Returns None in a real run, which is not watched."""
    plan, imports, hooks = probe.plan, probe.imports, probe.hooks
    rounds = Rounds(probe.watcher, Audit(plan)) if plan.mode == AUDIT and not plan.tasks else None
    _know_loaders(hooks, module, plan, registry, rounds)
    if plan.others or (not plan.live and (plan.settings or rounds is not None)):
        _override(module, probe, registry, rounds)
    if plan.mode == APPLY:
        return None
    watch = LoaderWatch(probe.watcher, registry, rounds)
    if plan.mode == DIAGNOSE:
        watch.replaced_steps = ReplacedSteps(hooks, module)
        hooks.around(
            sys.modules["torch.utils.data.dataset"].Subset, "__init__", watch.replaced_steps.note_split
        )
        # Some samplers do their work in `__iter__`, which the first two call.
        for name in ("__init__", "_reset", "_next_index"):
            hooks.around(module._BaseDataLoaderIter, name, watch.time_sampler)
    _watch_iterators(hooks, module, watch)
    _watch_loader(hooks, module.DataLoader, module._MultiProcessingDataLoaderIter, watch)
    imports.after(
        _STATEFUL,
        lambda own: _watch_loader(
            hooks, own.StatefulDataLoader, own._StatefulMultiProcessingDataLoaderIter, watch
        ),
    )
    if plan.live:
        steer_new_iterators(hooks, module.DataLoader, Session(plan, probe.plans, watch).iterate)
    route = hooks.steer if rounds else hooks.around
    fetch = rounds.audit.fetch if rounds else FetchTimer(plan, probe.masks).fetch
    if plan.mode == DIAGNOSE:
        fetch = SampleWatch(fetch).fetch
        probe.watcher.at_finish.append(record_shape_needs)
    route(module._utils.fetch._MapDatasetFetcher, "fetch", fetch)
    route(module._utils.fetch._IterableDatasetFetcher, "fetch", fetch)
    if plan.step:
        stand_in_step.install(hooks, plan, module.DataLoader, registry)
        imports.after(
            _STATEFUL, lambda own: stand_in_step.install(hooks, plan, own.StatefulDataLoader, registry)
        )
    cache_states.install(probe, module)
    return watch


def _know_loaders(
    hooks: Hooks, module: Any, plan: Plan, registry: LoaderRegistry, rounds: Rounds | None
) -> None:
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

    hooks.around(module.DataLoader, "check_worker_number_rationality", check)


def _override(module: Any, probe: Probe, registry: LoaderRegistry, rounds: Rounds | None) -> None:
    plan, hooks = probe.plan, probe.hooks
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
        hooks.steer(own.StatefulDataLoader, "_get_iterator", in_place)  # `state_dict()` makes an iterator too
        hooks.steer(own.StatefulDataLoader, "__iter__", reuse)

    def get_iterator(original: Any, loader: Any) -> Any:
        overrides = overrides_for(loader)
        if overrides and overrides.plan.settings.get("executor") == "thread":
            return our_own_instead(original, ThreadedIterator)(loader)
        return original(loader)

    steer_new_iterators(hooks, module.DataLoader, iterate)
    probe.imports.after(_STATEFUL, override_stateful)
    if any(one.settings.get("executor") == "thread" for one in plans.values()):
        hooks.steer(module.DataLoader, "_get_iterator", get_iterator)


def _watch_iterators(hooks: Hooks, module: Any, watch: LoaderWatch) -> None:
    """The base iterator is watched, because some loaders bypass DataLoader's own methods."""

    def initialise(original: Any, iterator: Any, loader: Any) -> None:
        try:
            watch.begin_pass(iterator, loader)
        except PhaseOver:
            vars(iterator)["_shutdown"] = True  # or its `__del__` would look for workers
            raise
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

    hooks.around(module._BaseDataLoaderIter, "__init__", initialise)
    hooks.around(module._BaseDataLoaderIter, "_reset", reset)
    hooks.around(module._BaseDataLoaderIter, "__next__", watch.next)
    hooks.around(module._DatasetKind, "create_fetcher", create_fetcher)


def _watch_loader(hooks: Hooks, loader_class: Any, multiprocess_iterator: Any, watch: LoaderWatch) -> None:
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

    hooks.around(loader_class, "__iter__", iterate)
    if not hasattr(loader_class, "state_dict"):  # whose iterator may be made long before its pass
        hooks.around(loader_class, "_get_iterator", iterate)
    hooks.around(multiprocess_iterator, "_shutdown_workers", watch.shutdown)
    if hasattr(loader_class, "state_dict"):
        hooks.around(loader_class, "state_dict", state_dict)
