"""Feeds the tuned loop for as long as the command line sends plans. Its epoch never ends by itself."""

from __future__ import annotations

import os
import time
from typing import Any, Callable

from ...core import clocks
from ...core.hooks import for_later
from ...core.recorder import Fuse, is_from_signal_handler, recorder
from ...core.sharding import worker_info
from ...core.sites import site_key, user_site
from ...protocol import events
from ...protocol.folder import PLANS_FOLDER
from ...protocol.parts import Site
from ...protocol.plan import Plan
from ...tuning.segment import Indices, Segment
from ...watch.stopping import park, warden_is_gone
from .loader_watch import LoaderWatch

_POLL_SECONDS = 0.005
_CHECK_EVERY_SECONDS = 0.002


class Feed:
    """What the script gets from iter(loader)."""

    def __init__(self, session: Session, loader: Any) -> None:
        self._session = session
        self._loader = loader

    def __iter__(self) -> Feed:
        return self

    def __next__(self) -> Any:
        return self._session.next_batch(self._loader)

    def __len__(self) -> int:
        return len(self._loader)


class Session:
    def __init__(self, plan: Plan, watch: LoaderWatch) -> None:
        self._plan = plan
        self._watch = watch
        self._iterate: Any = None
        self._site: Site | None = None
        self._segment: Segment | None = None
        self._indices = Indices(None)
        self._plans = 0
        self._at_start = self._pass_is_the_scripts = False
        self._check_due = 0.0
        self._is_in_loader = False  # where an error is the script's own

    def iterate(self, original: Callable[[Any], Any], loader: Any) -> Any:
        site = None if worker_info() else user_site()
        if site is None or f"{self._watch.registry.know(loader).key}@{site_key(site)}" != self._plan.loop:
            return original(loader)
        self._iterate, self._site, self._at_start = for_later(original), site, True
        if self._segment is not None:
            self._segment.spans_epochs = True
            if self._segment.iterator is not None:
                self._cut_pass(self._segment)
        return Feed(self, loader)

    def next_batch(self, loader: Any) -> Any:
        try:
            return self._next_batch(loader)
        except Exception as error:
            if self._is_in_loader or is_from_signal_handler(error):
                raise
            Fuse(voids_trial=True).blow(self._next_batch, error)
            # The script's own iterator was never made, so there is nothing to go on with.
            recorder.emit(events.Done(changed_by="fault"))
            park(self._plan)

    def _in_loader(self, function: Callable[[Any], Any], argument: Any) -> Any:
        self._is_in_loader = True
        value = function(argument)
        self._is_in_loader = False
        return value

    def _next_batch(self, loader: Any) -> Any:
        while True:
            self._is_in_loader = False
            segment = self._segment or self._next_segment(loader)
            try:
                if segment.iterator is None:
                    self._begin_pass(segment)
                batch = self._in_loader(next, segment.iterator)
            except StopIteration:
                self._is_in_loader = False
                segment.iterator = None
                if self._has_enough(segment, at_end=True):
                    self._end(segment)
            else:
                self._at_start = False
                if self._has_enough(segment):
                    self._end(segment)
                return batch

    def _next_segment(self, loader: Any) -> Segment:
        self._plans += 1
        plan = _wait_for_plan(self._plan, self._plans)
        if self._indices.sampler is not loader._index_sampler:
            self._indices = Indices(loader._index_sampler)
        self._indices.pass_length = plan.epoch_batches
        self._watch.watcher.next_segment(plan)
        self._segment = Segment(plan, loader, self._indices)
        self._watch.registry.alias(self._segment.shadow, self._watch.registry.know(loader))
        return self._segment

    def _begin_pass(self, segment: Segment) -> None:
        self._pass_is_the_scripts, self._watch.site = self._at_start, self._site
        try:
            self._in_loader(segment.begin_pass, self._iterate)
        finally:
            self._watch.site = None

    def _cut_pass(self, segment: Segment) -> None:
        """The script has begun a new epoch. A pass that began partway through the old one is dropped."""
        loop = self._watch.watcher.loops[self._plan.loop or ""]
        starts_over = not self._pass_is_the_scripts and not (loop.window and loop.window.passes_ended)
        segment.leave_pass(keep_workers=not starts_over)
        if not self._pass_is_the_scripts and loop.current is not None:
            recorder.emit(events.PassDropped(id=loop.current.id))
            loop.current = None
        if starts_over:
            loop.window = None

    def _has_enough(self, segment: Segment, at_end: bool = False) -> bool:
        loop = self._watch.watcher.loops[self._plan.loop or ""]
        if loop.window is None or loop.current is None or not loop.current.batches:
            return True  # there is no data, or the watcher is broken
        if self._watch.watcher.to_skip:
            return False
        if segment.plan.batches:
            return loop.window.batches >= segment.plan.batches
        if loop.window.now < self._check_due and not at_end:
            return False
        self._check_due = loop.window.now + _CHECK_EVERY_SECONDS
        if not loop.window.is_full():
            return False
        # The end of a pass that is near shows what stopping the workers really costs.
        left = (loop.current.length or 0) - loop.current.batches
        is_near = not loop.window.passes_ended and loop.current.length and left >= 0
        return not (is_near and loop.window.time_for(left) < segment.plan.window_seconds / 8)

    def _end(self, segment: Segment) -> None:
        watcher, self._segment = self._watch.watcher, None
        loop = watcher.loops.get(self._plan.loop or "")
        if loop is not None and loop.current is not None and loop.window is not None:
            clocks.record_usage(loop.current.id)
            recorder.emit(events.Warmed(loop=loop.key, warm_up=loop.window.warm_up))
        segment.stop_workers()
        watcher.finish()
        changed_by = segment.close()
        paths = segment.changed_in_an_epoch() if changed_by else None
        recorder.emit(events.Done(changed_by=changed_by, changed_in_an_epoch=paths))
        if changed_by:
            park(self._plan)


def _wait_for_plan(first: Plan, number: int) -> Plan:
    path = f"{first.folder}/{PLANS_FOLDER}/{number}"
    while not os.path.exists(path):
        if warden_is_gone(first):
            os._exit(1)
        time.sleep(_POLL_SECONDS)
    with open(path) as file:
        return Plan.decode(file.read())
