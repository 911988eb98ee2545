"""Lets a running script go on under the next plan, as if it had only just come to its loop.

A phase is what one plan does. It can end only inside a loader's `iter` or `next`. All its workers are then
stopped, and each iterator that the script still holds is served by a new one from there on.
"""

from __future__ import annotations

import threading
import weakref
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, Callable

from ...core.hooks import instead
from ...core.recorder import is_touched, on_fork
from ...core.sharding import worker_info
from ...inspect.loaders import loader_settings
from ...protocol.folder import RANKS_FILE
from ...protocol.plan import AUDIT
from ...tuning.snapshot import Snapshot
from ...watch.loops import key_of_loop
from ...watch.stopping import PhaseOver
from .live import Feed
from .loader_watch import LoaderWatch
from .new_iterators import steer_new_iterators
from .registry import LoaderRegistry

if TYPE_CHECKING:
    from ...context import Probe

_MOST_DATASETS = 8


class _NextPhase(Exception):
    """The outermost of the nested calls has caught the end of a phase."""


class _Origin:
    """Where one of the script's iterators came from. It must not keep the loader alive."""

    def __init__(self, loader: Any, registry: LoaderRegistry, loader_class: Any) -> None:
        self.loader = weakref.ref(loader)
        self.known, self.site = registry.know(loader), registry.loop_site()
        self.attributes = {**vars(loader), "_iterator": None} if type(loader) is loader_class else None
        self.is_stale = False
        self.successor: Any = None

    @property
    def can_be_renewed(self) -> bool:
        return self.attributes is not None or self.loader() is not None


class Phases:
    def __init__(self, probe: Probe, module: Any, registry: LoaderRegistry) -> None:
        self._probe, self._module, self._registry = probe, module, registry
        self._origins: weakref.WeakKeyDictionary[Any, _Origin] = weakref.WeakKeyDictionary()
        self._snapshots: dict[int, Snapshot] = {}  # by the dataset's id
        self._has_lost_track = False
        self._inside: int | None = None  # the thread, while the main one is in a call that a phase can end in
        self._watch: LoaderWatch
        probe.watcher.wind_ups.append(self._wind_up)
        on_fork(self._forget_parent)

    def _forget_parent(self) -> None:
        self._inside = None

    def install(self, watch: LoaderWatch) -> None:
        """After the phase's other hooks, so that its end unwinds them all."""
        self._watch, hooks = watch, self._probe.hooks
        steer_new_iterators(hooks, self._module.DataLoader, self._iterate)
        for iterator_class in (self._module._BaseDataLoaderIter, Feed):
            hooks.steer(iterator_class, "__next__", self._take)

    def _iterate(self, original: Any, loader: Any) -> Any:
        if worker_info() is not None:
            return original(loader)

        def begin() -> Any:
            self._take_snapshot(loader)
            iterator = original(loader)
            if isinstance(iterator, (self._module._BaseDataLoaderIter, Feed)):
                self._origins[iterator] = _Origin(loader, self._registry, self._module.DataLoader)
            else:  # A subclass has wrapped it.
                self._has_lost_track = True
            return iterator

        try:
            return self._where_a_phase_may_end(begin)
        except _NextPhase:
            self._enter_next(self._registry.loop_key(loader))
        return instead(original, self._module.DataLoader.__iter__)(loader)

    def _take(self, original: Any, iterator: Any) -> Any:
        origin = self._origins.get(iterator)
        if origin is None:
            return original(iterator)

        def take() -> Any:
            if origin.is_stale:
                origin.successor, origin.is_stale = instead(original, self._renewed)(origin), False
            return (
                original(iterator) if origin.successor is None else instead(original, next)(origin.successor)
            )

        try:
            return self._where_a_phase_may_end(take)
        except _NextPhase:
            self._enter_next(key_of_loop(origin.known, origin.site))
        return instead(original, next)(iterator)

    def _renewed(self, origin: _Origin) -> Any:
        loader = origin.loader()
        if loader is None:
            loader = object.__new__(self._module.DataLoader)
            vars(loader).update(origin.attributes or {})
            self._registry.alias(loader, origin.known)
        with self._registry.as_if_at(origin.site):
            return self._module.DataLoader.__iter__(loader)

    def _where_a_phase_may_end(self, call: Callable[[], Any]) -> Any:
        if self._inside is not None or threading.current_thread() is not threading.main_thread():
            return call()
        self._inside = threading.get_ident()
        try:
            return call()
        except PhaseOver:
            raise _NextPhase from None
        finally:
            self._inside = None

    def _enter_next(self, loop: str) -> None:
        """`loop` is where the script stands. Its pass begins anew, and need not be seen through."""
        plan = self._probe.plans.take()
        self._probe.enter(plan)
        self._probe.watcher.tour.in_the_way = None if plan.loop in (None, loop) else loop

    def _take_snapshot(self, loader: Any) -> None:
        """Only a fetch in this process can change the dataset that later workers are forked with."""
        plan, began = self._probe.plan, perf_counter_ns()
        may_fetch_here = loader_settings(loader)["executor"] != "process" or plan.settings or plan.others
        if not may_fetch_here or id(loader.dataset) in self._snapshots:
            return
        if len(self._snapshots) >= _MOST_DATASETS:
            self._has_lost_track = True
            return
        snapshot = self._snapshots[id(loader.dataset)] = Snapshot(loader, may_undo=True)
        weakref.finalize(loader, snapshot.let_go).atexit = False
        self._watch.note_inspection(perf_counter_ns() - began)

    def _wind_up(self) -> bool:
        """Returns whether the script is now as a new start would find it at this place."""
        plan, origins = self._probe.plan, list(self._origins.items())
        # Ranks that stop by the clock stop at different steps.
        is_in_step = plan.mode == AUDIT or bool(plan.batches) or not is_touched(RANKS_FILE)
        if self._inside != threading.get_ident() or not is_in_step or self._has_lost_track:
            return False
        self._probe.hooks.retire()
        for iterator, origin in origins:
            getattr(iterator, "_shutdown_workers", lambda: None)()
            origin.is_stale, origin.successor = True, None
            if (loader := origin.loader()) is not None:
                vars(loader)["_iterator"] = None  # Its persistent workers are gone.
        self._probe.tuning.undo()
        snapshots, self._snapshots = list(self._snapshots.values()), {}
        # The latest comes first, since datasets may share what an earlier one's fetches had filled by then.
        are_restored = [snapshot.restore() for snapshot in reversed(snapshots)]
        return all(are_restored) and all(one.can_be_renewed for _, one in origins)
