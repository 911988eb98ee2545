"""Feeds the tuned loop for as long as the command line sends candidates. Its epoch never ends by itself."""

from __future__ import annotations

from typing import Any, Callable

from ...core import clocks
from ...core.hooks import for_later
from ...core.plans import Plans
from ...core.recorder import Fuse, is_from_signal_handler, recorder
from ...core.sharding import worker_info
from ...inspect.loaders import is_stream
from ...protocol import events
from ...protocol.pacing import SHORT_PASS_WINDOWS
from ...protocol.parts import Site
from ...protocol.plan import STEADY_ONLY, Plan
from ...tuning.segment import Indices, Segment
from ...watch.stopping import PhaseOver, park
from ...watch.window import Window
from .loader_watch import LoaderWatch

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
    def __init__(self, plan: Plan, plans: Plans, watch: LoaderWatch) -> None:
        self._plan = plan
        self._plans = plans
        self._watch = watch
        self._iterate: Any = None
        self._site: Site | None = None
        self._segment: Segment | None = None
        self._indices = Indices(None)
        self._has_begun = False
        self._at_start = self._pass_is_the_scripts = False
        self._check_due = 0.0
        self._is_in_loader = False  # where an error is the script's own

    def iterate(self, original: Callable[[Any], Any], loader: Any) -> Any:
        registry = self._watch.registry
        if worker_info() is not None or registry.loop_key(loader) != self._plan.loop:
            return original(loader)
        self._iterate, self._site, self._at_start = for_later(original), registry.loop_site(), True
        if self._segment is not None:
            self._segment.spans_epochs = True
            # A few batches from a worker that was slow to start are not worth starting it again.
            goes_on = self._segment.plan.batches and "start_method" in self._segment.plan.settings
            if self._segment.iterator is not None and not goes_on:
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
            recorder.emit(events.Done())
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
        plan = self._next_plan() if self._has_begun else self._plan
        self._has_begun = True
        if self._indices.sampler is not loader._index_sampler:
            self._indices = Indices(loader._index_sampler, 0 if is_stream(loader) else plan.unread_from)
        self._indices.pass_length = plan.epoch_batches
        self._watch.watcher.next_segment(plan)
        self._segment = Segment(plan, loader, self._indices)
        self._watch.registry.alias(self._segment.shadow, self._watch.registry.know(loader))
        return self._segment

    def _next_plan(self) -> Plan:
        if self._plans.wait().goes_on_from(self._plan):
            return self._plans.take()
        if not self._watch.watcher.wind_up():
            recorder.emit(events.Done())
            park(self._plan)
        raise PhaseOver

    def _begin_pass(self, segment: Segment) -> None:
        self._pass_is_the_scripts = self._at_start
        with self._watch.registry.as_if_at(self._site):
            if segment.plan.holds and not segment.is_holding:
                self._in_loader(segment.begin_pass, self._iterate)
                segment.hold(self._in_loader(next, segment.iterator))
                self._watch.watcher.drop_pass(self._watch.watcher.loops[self._plan.loop or ""])
            self._in_loader(segment.begin_pass, self._iterate)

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
        if segment.shadow.persistent_workers and self._lacks_a_later_pass(loop.window, segment.plan):
            return False
        # The end of a pass that is near shows what stopping the workers really costs.
        left = (loop.current.length or 0) - loop.current.batches
        is_near = not loop.window.passes_ended and loop.current.length and left >= 0
        return not (is_near and loop.window.time_for(left) < segment.plan.window_seconds / 8)

    def _lacks_a_later_pass(self, window: Window, plan: Plan) -> bool:
        """New workers are slow for a while, and only a later pass shows what keeping them saves."""
        is_compared = plan.rival != STEADY_ONLY or len(plan.settings) == 1
        windows = SHORT_PASS_WINDOWS if is_compared and "persistent_workers" in plan.settings else 1
        is_short = window.time_for(plan.epoch_batches) <= windows * window.seconds
        return is_short and window.passes_ended < 2 and window.batches <= 2 * plan.epoch_batches

    def _end(self, segment: Segment) -> None:
        watcher, self._segment = self._watch.watcher, None
        loop = watcher.loops.get(self._plan.loop or "")
        if loop is not None and loop.current is not None and loop.window is not None:
            clocks.record_usage(loop.current.id)
            recorder.emit(events.Warmed(loop=loop.key, warm_up=loop.window.warm_up))
        segment.stop_workers()
        watcher.finish()
        is_restored = segment.close()
        recorder.emit(events.Done(goes_on=is_restored, changed_in_an_epoch=segment.changed_in_an_epoch()))
        if not is_restored:
            park(self._plan)
