"""Tells the watcher what a DataLoader's iterators do."""

from __future__ import annotations

import contextlib
import weakref
from collections import Counter
from time import perf_counter_ns
from typing import Any, Callable

from ...audit.rounds import Rounds
from ...core.hooks import for_later, instead
from ...core.recorder import observer, recorder
from ...core.sharding import worker_info
from ...core.sites import site_key
from ...inspect import loaders, randomness, state
from ...inspect.handles import InheritedHandles
from ...protocol import events
from ...protocol.events import REBUILT
from ...protocol.marks import OWN_WORK, marked
from ...protocol.parts import Summary
from ...protocol.plan import DIAGNOSE
from ...protocol.rows import CALL_SHUTDOWN, CallRow, SamplerRow
from ...values import graph
from ...watch.loops import MANY, PASS_ATTRIBUTE, KnownLoader, Pass
from ...watch.watcher import Watcher
from . import inspection
from .own_caches import OwnCache
from .registry import LoaderRegistry
from .replaced_steps import ReplacedSteps
from .stored import StoredBatches

_PASS = "_loaderdoctor_current_pass"
_MAX_INSPECTED, _MAX_FROM_ONE_LINE, _MAX_COMPARED = 24, 4, 48
_BATCHES_TO_ASK_THE_LENGTH = 2
_HANDLE_LOOKS = _STATE_LOOKS = 3
_NOTICEABLE_NS = 50_000


def _end_early(iterator: Any) -> None:
    """As torch ends a pass."""
    if not iterator._persistent_workers:
        getattr(iterator, "_shutdown_workers", lambda: None)()
    raise StopIteration


class LoaderWatch:
    def __init__(self, watcher: Watcher, registry: LoaderRegistry, rounds: Rounds | None) -> None:
        self.watcher = watcher
        self.registry = registry
        self._rounds = rounds
        self._inspected_for = 0  # nanoseconds of the probe's own work, just before a pass
        self._states: dict[str, list[Summary]] = {}
        self._own_caches: dict[str, OwnCache] = {}
        self._iterated: dict[str, weakref.ref[Any]] = {}
        self._inspected: set[str] = set()
        self._lines: Counter[str] = Counter()
        self._unsized: dict[int, weakref.ref[Any]] = {}  # loaders whose sampler has no length, by pass
        self._datasets: dict[str, weakref.ref[Any]] = {}
        self._handles: dict[str, InheritedHandles] = {}
        self._stored = StoredBatches()
        self.replaced_steps: ReplacedSteps | None = None

    def note_inspection(self, nanoseconds: int) -> None:
        self._inspected_for += nanoseconds

    def _has_room_for(self, known: KnownLoader) -> bool:
        """One line that builds many loaders must not use up the room of a later one."""
        line = site_key(known.created)
        has_room = self._lines[line] < _MAX_FROM_ONE_LINE and sum(self._lines.values()) < _MAX_INSPECTED
        self._lines[line] += has_room
        return has_room or known.key.endswith(MANY)

    @observer
    def _note_if_endless(self, current: Pass) -> None:
        """Not at once: a subclass may start its iterator before it can tell its length."""
        loader = self._unsized.pop(current.id)()
        if loader is not None and (batches := loaders.length(loader)):
            current.loop.endless_epoch = batches
            recorder.emit(events.Endless(loop=current.loop.key, epoch_batches=batches))

    @observer
    def _watch_handles(self, key: str, loader: Any) -> None:
        self._handles[key] = InheritedHandles(graph.roots_of(loader.dataset, loader.collate_fn))

    @observer
    def _check_handles(self, current: Pass) -> None:
        key = current.loop.loader.key
        files = self._handles[key].moved() if current.in_processes else {}
        if files:
            recorder.emit(events.SharedFiles(key=key, files=files))
        if files or current.batches >= _HANDLE_LOOKS:
            del self._handles[key]

    @observer
    def _compare_state(self, key: str, loader: Any) -> None:
        """What has changed in the dataset since the loop's last pass began."""
        looks = self._states.setdefault(key, [])
        if len(looks) >= _STATE_LOOKS or len(self._states) > _MAX_COMPARED:
            return
        looks.append(state.summarise(loader.dataset, loader.collate_fn))
        # Another object than last time means that the script has built its loader anew.
        was, self._iterated[key] = self._iterated.get(key), weakref.ref(loader)
        if was is not None:
            rebuilt = [REBUILT] if was() is not loader else []
            changed = state.changed_paths(*looks[-2:])
            recorder.emit(events.BetweenEpochs(loop=key, changed=changed + rebuilt))
            if changed and not rebuilt and loader.persistent_workers:
                inspection.record_unseen_change(self.registry.know(loader), loader, changed)

    @observer
    def _watch_own_cache(self, current: Pass, loader: Any) -> None:
        """A check leaves this out, since it is held against baselines that were measured without it."""
        key = current.loop.key
        if self._states.get(key) and not self.watcher.plan.calibrates:
            cache = self._own_caches.setdefault(key, OwnCache(current, loader, self._states[key][0]))
            if not cache.is_due:
                cache.is_due = True
                self.watcher.at_finish.append(cache.time_it)

    @marked(OWN_WORK)
    def time_sampler(self, original: Any, iterator: Any, *args: Any) -> Any:
        began = perf_counter_ns()
        try:
            return original(iterator, *args)
        finally:
            spent = perf_counter_ns() - began
            if spent >= _NOTICEABLE_NS and (current := getattr(iterator, _PASS, None)):
                recorder.queue_of(SamplerRow).append(SamplerRow(current.id, spent))

    @observer
    def begin_pass(self, iterator: Any, loader: Any) -> None:
        if worker_info() is not None:
            return  # a loader inside a dataset is part of that dataset's fetch
        began, self._inspected_for = perf_counter_ns() - self._inspected_for, 0
        known = self.registry.know(loader)
        loop = self.watcher.loop_for(known, self.registry.loop_site())
        if self.watcher.plan.mode == DIAGNOSE and known.key not in self._inspected:
            self._inspected.add(known.key)
            if self._has_room_for(known) or loop.chosen:
                inspection.describe(known, loader)
                inspection.inspect(known, loader, self.watcher.plan.set_up_calls or [])
                if self.replaced_steps:
                    self.replaced_steps.record(known.key, loader)
                if loader.num_workers > 1 and loaders.start_method(loader)[0] == "fork":
                    self._watch_handles(known.key, loader)
        # Datasets are held by weak references, since the script may mean to free the last one.
        last = self._datasets.get(loop.key)
        if last is not None and last() is not loader.dataset:
            recorder.emit(events.OtherDataset(loop=loop.key))
        with contextlib.suppress(TypeError):
            self._datasets[loop.key] = weakref.ref(loader.dataset)
        if self.watcher.plan.mode == DIAGNOSE:
            self._compare_state(loop.key, loader)
        length = None if loaders.is_stream(loader) else loaders.length(loader._index_sampler)
        current = vars(iterator)[_PASS] = self.watcher.begin_pass(loop, length, perf_counter_ns() - began)
        if seed := self.watcher.plan.seed:  # the sampler and the workers take their seeds next
            randomness.seed_globals(1000 * seed + current.id)
        current.may_be_cut = length is not None and not (self.watcher.plan.live and loop.chosen)
        if length is None and not loaders.is_stream(loader) and self.watcher.plan.mode == DIAGNOSE:
            self._unsized[current.id] = weakref.ref(loader)
        if self.watcher.plan.mode == DIAGNOSE:
            self._stored.begin_pass(current, loader)
            self._watch_own_cache(current, loader)
        if self._rounds is not None:
            self._rounds.audit.begin_pass(current, loader)
        self.watcher.enter(current)

    @observer
    def end_iter(self, iterator: Any) -> None:
        current: Pass | None = getattr(iterator, _PASS, None)
        if current is not None and not current.started:
            workers = [worker.pid for worker in getattr(iterator, "_workers", [])]
            self.watcher.started(current, loaders.iterator_settings(iterator), workers)

    def tag_fetcher(self, iterator: Any, fetcher: Any) -> None:
        """Tell a fetcher of this process which pass it serves, or that it is not watched."""
        current: Pass | None = getattr(iterator, _PASS, None)
        vars(fetcher)[PASS_ATTRIBUTE] = current.id if current else None

    @marked(OWN_WORK)
    def next(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        current: Pass | None = getattr(iterator, _PASS, None)
        watcher = self.watcher
        if current is None or watcher.waiting is None:  # not watched, or inherited through a fork
            return original(iterator)
        if not current.started:
            self.end_iter(iterator)
        rounds, may_be_stored = self._rounds, current.id in self._stored.watched
        if may_be_stored:
            self._stored.before_batch(current)
        watcher.enter(current)
        try:
            batch = instead(original, _end_early)(iterator) if current.is_cut else original(iterator)
        except StopIteration:
            watcher.leave()
            had_ended = current.ended
            watcher.after_end(current, iterator)
            if rounds is not None and not had_ended:
                rounds.after_pass(current)
            if not had_ended and not (rounds and rounds.audit.is_playing):
                watcher.stop_short_of_the_end(current, iterator)
            raise
        finally:
            if watcher.inside is current:
                watcher.inside, watcher.waiting[0] = None, 0  # leave(), without the cost of a call
            elif watcher.inside is None:
                watcher.waiting[0] = 0
            if self._handles and current.loop.loader.key in self._handles:
                self._check_handles(current)  # also when the mixed-up bytes have made a worker raise
        if self._unsized and current.id in self._unsized and current.batches >= _BATCHES_TO_ASK_THE_LENGTH:
            self._note_if_endless(current)
        watcher.after_batch(current, batch, 1, iterator)
        if may_be_stored:
            self._stored.after_batch(current, batch)
        if rounds is not None:
            batch = rounds.after_batch(current, iterator, batch, for_later(original))
        return batch

    @marked(OWN_WORK)
    def shutdown(self, original: Callable[[Any], None], iterator: Any) -> None:
        """Workers of a pass that the script left early are joined outside any `next`."""
        current: Pass | None = getattr(iterator, _PASS, None)
        if (
            not current
            or current is self.watcher.inside
            or current.ended
            or getattr(iterator, "_shutdown", True)
        ):
            original(iterator)
            return
        entered = perf_counter_ns()
        original(iterator)
        recorder.queue_of(CallRow).append(CallRow(current.id, CALL_SHUTDOWN, entered, perf_counter_ns(), 0))
