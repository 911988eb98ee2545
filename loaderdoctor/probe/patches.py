"""Every patch that the probe makes to torch's loading code, in one place."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from . import inspection, protocol
from .affinity import MaskWatch
from .audit import Audit
from .fetches import FetchTimer
from .imports import ImportWatch
from .loaders import LoaderRegistry
from .overrides import Overrides
from .recorder import observer, on_exit, on_fork
from .sharding import worker_info
from .threaded import ThreadedIterator
from .watcher import Watcher


def _around(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Route `owner.name(...)` through `hook(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, patched)


def install(plan: protocol.Plan, masks: MaskWatch, imports: ImportWatch) -> None:
    module = sys.modules["torch.utils.data.dataloader"]
    registry = LoaderRegistry()
    audit = Audit(plan) if plan.mode == protocol.AUDIT else None
    _know_loaders(module, plan, registry)
    if plan.settings or audit is not None:
        _override(module, plan, registry, audit)
    if plan.mode != protocol.APPLY:
        watcher = Watcher(plan, registry, masks, audit)
        on_fork(watcher.reset)
        _watch_iterators(module, watcher)
        if plan.mode == protocol.DIAGNOSE:
            imports.after("torch.autograd", lambda autograd: _watch_backward(autograd, watcher))
        fetch = audit.fetch if audit else FetchTimer(plan, masks).fetch
        _around(module._utils.fetch._MapDatasetFetcher, "fetch", fetch)
        _around(module._utils.fetch._IterableDatasetFetcher, "fetch", fetch)


def _know_loaders(module: Any, plan: protocol.Plan, registry: LoaderRegistry) -> None:
    """`__init__` is left alone, as Lightning reads its signature. This check is the last thing it calls."""
    described: set[str] = set()

    @observer
    def know(loader: Any) -> None:
        known = registry.know(loader)
        if plan.mode == protocol.DIAGNOSE and known.key not in described and worker_info() is None:
            described.add(known.key)
            inspection.describe(known, loader)

    def check(original: Any, loader: Any) -> None:
        know(loader)
        original(loader)

    _around(module.DataLoader, "check_worker_number_rationality", check)


def _override(module: Any, plan: protocol.Plan, registry: LoaderRegistry, audit: Audit | None) -> None:
    overrides = Overrides(plan)
    warned = False

    def warn_if_unused() -> None:
        if not overrides.applied:
            message = "the loader that was tuned never ran, so its settings were not used"
            print(f"loaderdoctor: {message}. Sweep this script again.", file=sys.stderr)

    def iterate(original: Any, loader: Any) -> Any:
        nonlocal warned
        known = registry.know(loader)
        known.iterated = True
        if worker_info() is not None:
            return original(loader)
        if known.key != plan.loader:
            if plan.mode == protocol.APPLY and not warned:
                warned = True
                on_exit(warn_if_unused)
            return original(loader)
        shadow = overrides.shadow(loader)
        registry.alias(shadow, known)
        if audit is not None:
            audit.before_pass(shadow)
        return original(shadow)

    def get_iterator(original: Any, loader: Any) -> Any:
        tuned = registry.know(loader).key == plan.loader and worker_info() is None
        return ThreadedIterator(loader) if tuned else original(loader)

    _around(module.DataLoader, "__iter__", iterate)
    if plan.settings.get("executor") == "thread":
        _around(module.DataLoader, "_get_iterator", get_iterator)


def _watch_iterators(module: Any, watcher: Watcher) -> None:
    """The base iterator is watched, because some loaders bypass DataLoader's own methods."""

    def initialise(original: Any, iterator: Any, loader: Any) -> None:
        watcher.begin_pass(iterator, loader)
        original(iterator, loader)

    def reset(original: Any, iterator: Any, loader: Any, first_iter: bool = False) -> None:
        if not first_iter:
            watcher.begin_pass(iterator, loader)
        original(iterator, loader, first_iter)

    def iterate(original: Any, loader: Any) -> Any:
        try:
            iterator = original(loader)
        finally:
            watcher.leave_iter()
        watcher.end_iter(iterator)
        return iterator

    def create_fetcher(original: Any, *args: Any, **kwargs: Any) -> Any:
        fetcher = original(*args, **kwargs)
        # Whoever asks for a fetcher owns it: an iterator of this process, or a worker's main loop.
        owner = sys._getframe(2).f_locals.get("self")
        if owner is not None:
            watcher.tag_fetcher(owner, fetcher)
        return fetcher

    _around(module._BaseDataLoaderIter, "__init__", initialise)
    _around(module._BaseDataLoaderIter, "_reset", reset)
    _around(module._BaseDataLoaderIter, "__next__", watcher.next)
    _around(module._MultiProcessingDataLoaderIter, "_shutdown_workers", watcher.shutdown)
    _around(module._DatasetKind, "create_fetcher", create_fetcher)
    _around(module.DataLoader, "__iter__", iterate)


def _watch_backward(autograd: Any, watcher: Watcher) -> None:
    def backward(original: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        watcher.backward(tensors)
        return original(tensors, *args, **kwargs)

    _around(autograd, "backward", backward)
