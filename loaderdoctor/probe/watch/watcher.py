"""Follows the script's loops, whatever they get their batches from, and records each call."""

from __future__ import annotations

import functools
import os
import sys
from _thread import get_ident
from time import perf_counter_ns
from typing import Any, Callable, NoReturn

from ..core import clocks, liveness
from ..core.affinity import MaskWatch
from ..core.plans import warden_is_gone
from ..core.recorder import is_touched, observer, on_exit, on_fork, recorder, touch
from ..core.sites import stack
from ..protocol import events
from ..protocol.folder import BATCHES, IN_LOADER, LOADING_FILE, PASS, RANKS_FILE, SINCE, TIMING
from ..protocol.marks import OWN_WORK, READING, marked
from ..protocol.pacing import SHORTEST_PAUSE_SECONDS, head_batches
from ..protocol.parts import Site
from ..protocol.plan import AUDIT, DIAGNOSE, Plan, Settings, is_picked
from ..protocol.rows import CALL_BATCH, CALL_END, CALL_ITER, CALL_SHUTDOWN, CallRow, CudaRow
from ..script import ending
from ..values.sizes import byte_size
from . import calibration, facts, looking, pauses, ranks
from .cuda_clock import CudaClock
from .flow.tracer import Tracer
from .leaks import Leaks
from .loops import KnownLoader, Loop, Pass, key_of_loop, main_thread
from .piling import Piling
from .rhythm import LONG_STEP
from .settling import expects_later_loop, is_settled
from .stopping import PhaseOver, park, stop_policy
from .tour import Tour
from .window import Window

_WORTH_A_LOOK = 0.03  # wait share
_CHECKED_BATCHES, _CHECK_EVERY_NS = 64, 2_000_000  # after these, a fast loop is not checked at each batch
_SIZED_BATCHES = 8
_FEW_STEPS = 16
_LONG_STEP = 2.5  # times the mean time of a batch
_calls = recorder.queue_of(CallRow)


class Watcher:
    def __init__(self, plan: Plan, masks: MaskWatch) -> None:
        self.plan = plan
        self.masks = masks
        self.wind_ups: list[Callable[[], bool]] = []  # One for each kind of call that a phase can end in.
        self._has_skipped = False
        self._reset_process()
        if plan.mode == DIAGNOSE:
            pauses.install()
        on_fork(self._forget_parent)

    def _forget_parent(self) -> None:
        self.look.abandon()
        self._reset_process()

    def _reset_process(self) -> None:
        self.passes = 0
        self.waiting: Any = None  # None in a process that has begun no loop
        self.cuda: CudaClock | None = None
        self._reset_phase()

    def _reset_phase(self) -> None:
        self.loops: dict[str, Loop] = {}
        self.policy = stop_policy(self.plan)
        self.inside: Pass | None = None  # the pass whose call is under way on the training thread
        self.training_thread = main_thread()
        self.awaiting: dict[Loop, None] = {}  # those that gave a batch since the last backward pass
        self.steps = 0
        self.to_skip = 0 if self._has_skipped else self.plan.skip_steps
        self.tour = Tour(self.plan)
        self.look = looking.Look(self.plan)
        self._piling = Piling() if self.plan.mode == DIAGNOSE and self.plan.is_thorough else None
        self._leaks = Leaks()
        self.at_finish: list[Callable[[], None]] = []

    def next_phase(self, plan: Plan) -> None:
        for loop in self.loops.values():
            loop.window = None  # A pool or a queue may go on with its old pass, which no longer counts.
        self.plan = plan
        self._reset_phase()
        if self.waiting is not None:
            self.waiting[SINCE], looking.phase()[0] = 0, TIMING

    @marked(OWN_WORK)
    def loop_for(self, known: KnownLoader, site: Site | None) -> Loop:
        known.iterated = True
        key = key_of_loop(known, site)
        if key not in self.loops:
            if self.waiting is None:
                on_exit(self.finish)
                looking.allow_tracing(self.plan)
                self.waiting = liveness.waiting_slot(recorder.folder)
            sites = [place for place in (known.created, site, *known.built_for) if place]
            number = 1 + sum(not loop.loader.kind.is_last_resort for loop in self.loops.values())
            pick = None if known.kind.is_last_resort else self.plan.pick
            picked = pick is not None and is_picked(pick, number, known.dataset, sites)
            if not known.kind.is_last_resort:
                touch(LOADING_FILE)
            self.loops[key] = Loop(key, known, site, chosen=picked or key == self.plan.loop)
            self.masks.check()
            facts.record_process(self.plan)
            ranks.record()
        return self.loops[key]

    def next_segment(self, plan: Plan) -> None:
        self.plan = plan
        for loop in self.loops.values():
            loop.window = loop.current = None

    @marked(OWN_WORK)
    def begin_pass(self, loop: Loop, length: int | None, inspected_for: int = 0) -> Pass:
        if loop.current is not None and loop.window is not None:
            self._note_renewal(loop, loop.current)
            recorder.emit(events.Again(loop=loop.key))
            if not loop.current.ended:
                loop.current.ended = True
                loop.window.end_pass(perf_counter_ns() / 1e9)
                self._check_settled(loop)
            if not self.look.is_open and self.policy.stops_before_pass(loop) and not self._awaits_a_start():
                self.stop(None, None)
        self.passes += 1
        current = loop.current = Pass(self.passes, loop, length)
        known, current.began_at_step = loop.loader, self.steps
        self.waiting[PASS], self.waiting[BATCHES] = current.id, 0
        recorder.emit(
            events.PassBegan(
                id=current.id,
                loop=loop.key,
                loader=known.key,
                kind=known.kind.name,
                site=loop.site,
                length=length,
                inspected_for=inspected_for,
                is_chosen=loop.chosen,
            )
        )
        return current

    def _note_renewal(self, loop: Loop, last: Pass) -> None:
        """Tells a loader that is begun anew within the steps from an evaluation between them."""
        steps = self.steps - last.began_at_step
        is_beside_training = any(
            one.trains and one.is_under_way for one in self.loops.values() if one is not loop
        )
        is_in_each_step = steps == 1 and (loop.takes_with_gradients or is_beside_training)
        is_dipped_into = steps <= _FEW_STEPS and loop.takes_with_gradients and not last.ended
        if steps > 0:
            loop.renewals = loop.renewals + 1 if is_in_each_step or is_dipped_into else 0
        if not loop.is_within_steps:
            if last.batches > 1 and not loop.trains:  # one backward pass may follow any evaluation
                loop.backward_passes = 0
        elif last.calls_before_backward == last.calls and not loop.is_renewed:
            loop.is_renewed = True
            recorder.emit(events.Renewed(loop=loop.key))

    @marked(OWN_WORK)
    def enter(self, current: Pass) -> None:
        if get_ident() != self.training_thread and self.steps:  # the loop does not stand still for this call
            current.entered_on_cuda, current.entered = None, perf_counter_ns()
            return
        current.entered_on_cuda = self.cuda_mark()
        self.inside = current
        current.entered = perf_counter_ns()
        if current.may_hang:
            self.waiting[SINCE], self.waiting[IN_LOADER] = current.entered, current.is_a_loaders

    def leave(self) -> None:
        """Also after a call that raised, which the script may survive."""
        if get_ident() != self.training_thread and self.steps:
            return
        self.inside = None
        if self.waiting is not None:
            self.waiting[SINCE] = 0

    @marked(OWN_WORK)
    def started(self, current: Pass, settings: Settings, workers: list[int]) -> None:
        current.started, current.in_processes = True, bool(workers)
        self.record(current, CALL_ITER)
        recorder.emit(events.PassStarted(id=current.id, settings=settings, workers=workers))
        current.began, current.loop.settings = current.entered, settings
        if self._piling is not None:
            self._leaks.started(current, workers)
        if current.loop.window is None:
            self._open_window(current.loop, current.entered)

    def _open_window(self, loop: Loop, now: int) -> None:
        plan, workers = self.plan, loop.settings["num_workers"]
        head = head_batches(workers, loop.settings.get("prefetch_factor", 1))
        cycle = max(loop.rhythm.cycle, plan.cycle if loop.chosen else 1)
        loop.window, loop.waited = Window(plan.window_seconds, workers, head, plan.rival, cycle), 0
        loop.window.begin(now / 1e9)

    def drop_pass(self, loop: Loop) -> None:
        if loop.current is not None:
            recorder.emit(events.PassDropped(id=loop.current.id))
        loop.current = loop.window = None

    def record(self, current: Pass, kind: int, count: int = 1) -> int:
        """The call that was last entered, as ending now."""
        now = perf_counter_ns()
        _calls.append(CallRow(current.id, kind, current.entered, now, count))
        if kind != CALL_ITER:
            current.loop.waited += now - current.entered
        if self.cuda is not None and self.cuda.device is not None:
            self._cuda_finish(self.cuda, current)
        current.calls += 1
        return now

    @observer
    def after_batch(self, current: Pass, batch: Any, count: int = 1, iterator: Any = None) -> None:
        now, loop = self.record(current, CALL_BATCH, count), current.loop
        current.batches += count
        self.waiting[PASS], self.waiting[BATCHES] = current.id, current.batches
        self.awaiting[loop] = None
        window = loop.window
        if window is None:
            return
        step = current.entered / 1e9 - window.now
        if step > SHORTEST_PAUSE_SECONDS and current.batches > count and loop.full_at is None:
            if step > _LONG_STEP * window.time_for(1):
                self.note_beat(loop, LONG_STEP)
            window.note_long_step(step)
        window.add_batch(now / 1e9, count, loop.waited / 1e9)
        if now < loop.check_due and current.batches > _CHECKED_BATCHES and not self.to_skip:
            return
        loop.check_due = now + _CHECK_EVERY_NS
        if window.batches == count:
            facts.record_first_batch(self.plan, loop, batch, len(self.loops))
        elif window.batches == 2 * count and loop.loader.kind.sends_tasks:
            # A pool's first result is often taken before its loop begins.
            facts.begin_schedule(self.plan, loop, len(self.loops))
        if self.plan.sizes_batches and window.batches <= _SIZED_BATCHES:
            recorder.emit(events.BatchSize(loop=loop.key, size=byte_size(batch)))
        if self._piling is not None and get_ident() == self.training_thread:
            self._piling.after_batch(current, batch, now, self.cuda.device if self.cuda else None)
        if current.batches == count and current.in_processes:
            self._leaks.after_first_batch(current)
        if self.look.is_open and self._paces_the_look(loop):
            self.look.add_batch(now / 1e9, opens_pass=current.batches == count)
        if now >= recorder.flush_due or current.batches == 2:
            clocks.record_usage(current.id)
            facts.record_descriptors(self.plan, current)
            recorder.flush()
            if warden_is_gone(self.plan):
                os._exit(1)
        if self.to_skip:
            self._skip(window, now)
        else:
            self._stop_if_enough(current, iterator)

    def _skip(self, window: Window, now: int) -> None:
        """Batches stand for steps in a loop that has no backward pass."""
        steps = self.steps or (0 if expects_later_loop(False) else window.batches)
        if steps >= self.to_skip:
            self.to_skip, self._has_skipped = 0, True
            recorder.emit(events.Skipped())
            for loop in self.loops.values():
                if loop.window is not None:
                    self._open_window(loop, now)

    def _paces_the_look(self, loop: Loop) -> bool:
        """A loop that is read in the background leaves that to the one that hands its batches on."""
        settled, hands_on = self.tour.settled, self._foreground_of
        return settled is not None and loop is (hands_on(settled) or settled)

    def _foreground_of(self, loop: Loop) -> Loop | None:
        if loop.thread == self.training_thread:
            return loop
        here = (one for one in self.loops.values() if one.thread == self.training_thread and one.is_under_way)
        return next((one for one in here if one.trains == loop.trains), None)

    def note_beat(self, loop: Loop, sign: str) -> None:
        """Something has happened that may come after every so many batches."""
        window, rhythm = loop.window, loop.rhythm
        if window is not None and loop.loader.kind.has_dataset and rhythm.learns_from(sign, window.batches):
            window.count_in_cycles(rhythm.cycle)
            recorder.emit(
                events.Cycle(loop=loop.key, batches=rhythm.cycle, batches_a_step=rhythm.batches_a_step)
            )

    @observer
    def after_end(self, current: Pass, iterator: Any = None) -> None:
        loop = current.loop
        if current.ended or loop.window is None:
            return
        now = self.record(current, CALL_SHUTDOWN if current.is_cut else CALL_END)
        current.ended = True
        if not loop.is_within_steps:
            self.awaiting.pop(loop, None)
        if self.look.flow is not None and loop is self.tour.settled:
            self.look.flow.stop()  # until its next batch
        facts.record_schedule(loop)
        self._count_objects(current, ends_pass=True)
        loop.window.end_pass(now / 1e9)
        clocks.record_usage(current.id)
        recorder.flush()
        if not self.to_skip:
            self._stop_if_enough(current, iterator)

    @observer
    def note_compute(self) -> None:
        if self.cuda is not None:
            self.cuda.note_compute()

    def cuda_mark(self, ends_step: bool = True) -> Any:
        if self.plan.mode == AUDIT:  # it is never timed
            return None
        if ends_step and self.look.step_watch is not None:
            self.look.step_watch.end_step()
        if self.cuda is None:
            if "torch.cuda" not in sys.modules:
                return None
            self.cuda = CudaClock(sys.modules["torch.cuda"], recorder.queue_of(CudaRow).append)
        try:
            return self.cuda.mark()
        except RuntimeError:
            return None  # the script's own CUDA error will surface at its next call

    @observer
    def _cuda_finish(self, cuda: CudaClock, current: Pass) -> None:
        cuda.finish_call(current.id, current.calls, current.entered_on_cuda)

    def _check_settled(self, loop: Loop) -> None:
        if (
            loop.full_at is None
            and not self.plan.live  # a segment is judged by whoever feeds it
            and (self.plan.mode != AUDIT or bool(self.plan.tasks))
            and loop.window is not None
            and not self.to_skip
            and (loop.loader.kind.has_batches or self.tour.lets_steps_take_over())
            and is_settled(self.plan, loop, self.loops.values())
        ):
            loop.full_at, self.tour.settled = loop.window.now, loop
            recorder.emit(events.Settled(loop=loop.key, warm_up=loop.window.warm_up))
            if self.plan.mode == DIAGNOSE:
                for one in self.loops.values():
                    if one is loop or (one.trains and one.is_under_way):
                        facts.record_schedule(one)
                self._count_objects(loop.current)
                self._begin_look(loop, loop.window)

    def _count_objects(self, current: Pass | None, ends_pass: bool = False) -> None:
        if self._piling is not None and current is not None and get_ident() == self.training_thread:
            self._piling.count(current, ends_pass)

    def _awaits_a_start(self) -> bool:
        """Workers have been left behind once. Only their line's next start shows whether they pile up."""
        since = self._leaks.in_doubt_since
        return since is not None and (perf_counter_ns() - since) / 1e9 < self.plan.linger_seconds / 2

    def _hurry(self, current: Pass) -> None:
        window, length = current.loop.window, current.length or 0
        is_long = window is not None and window.time_for(length - current.batches) > window.seconds
        is_seen = window is not None and current.batches >= window.head + 2
        is_free = current.may_be_cut and not (current.is_cut or current.ended or is_touched(RANKS_FILE))
        is_free &= not self._leaks.would_be_hidden_by_a_cut(current)
        if is_long and is_seen and is_free and self.tour.may_cut():
            self.cut(current)

    def _begin_look(self, loop: Loop, window: Window) -> None:
        plan = self.plan
        waits = loop.waited / 1e9 >= _WORTH_A_LOOK * (window.now - window.began)
        on_gpu = self.cuda if plan.looks and self.cuda and self.cuda.device is not None else None
        traces = plan.looks and plan.is_thorough and self._foreground_of(loop) is not None
        flow = Tracer(lambda: self.inside is not None) if traces else None
        self.look.begin(window.now, plan.looks and (waits or plan.looks_anyway), window.cycle, on_gpu, flow)

    def _stop_if_enough(self, current: Pass, iterator: Any) -> None:
        loop = current.loop
        self._check_settled(loop)
        if self.tour.cuts(current, self.loops.values(), self.look.is_open):
            facts.record_schedule(loop)
            self.cut(current)
        if self.look.is_open:
            return
        if self.tour.settled is not None and self._awaits_a_start():
            self._hurry(current)
        elif self.tour.is_over(loop) or self.policy.stops_after_call(loop, self.loops.values()):
            self._count_objects(current)
            self.stop(current, iterator)

    @observer
    def stop_short_of_the_end(self, current: Pass, iterator: Any) -> None:
        """After a pass. A script that ends would have to be started again for the next plan."""
        plan = self.plan
        is_wanted = plan.stops_short and plan.stays and not plan.live and not self.to_skip
        is_alone = not is_touched(RANKS_FILE) and get_ident() == main_thread()
        trains = current.loop.trains or len(self.loops) == 1
        if is_wanted and is_alone and trains and current.batches and ending.nothing_follows():
            recorder.emit(events.NothingFollows())
            self.stop(current, iterator)

    def cut(self, current: Pass) -> None:
        self.tour.cut(current, functools.partial(self._stop_from_outside, os.getpid()))

    def _stop_from_outside(self, pid: int) -> None:
        """What a loader's own fetches reach for was seen before any cut."""
        is_loading = self.inside is not None or any(frame.f_code.co_name == READING for frame in stack())
        if os.getpid() == pid and not is_loading:
            recorder.emit(events.HeldBack())
            self.stop(None, None, may_go_on=False)

    def wind_up(self) -> bool:
        """Returns whether the script can take another plan."""
        return any(wind_up() for wind_up in self.wind_ups)

    def stop(self, current: Pass | None, iterator: Any, may_go_on: bool = True) -> NoReturn:
        goes_on = False
        try:
            recorder.flush()
            if current is not None:
                clocks.record_usage(current.id)
            # Shows what the end of an epoch costs, and lets the workers write their last events.
            getattr(iterator, "_shutdown_workers", lambda: None)()
            self.finish()
            goes_on = may_go_on and self.plan.stays and self.wind_up()
        finally:
            recorder.emit(events.Done(goes_on=goes_on))
            if not goes_on:
                park(self.plan)
        raise PhaseOver

    @observer
    def finish(self) -> None:
        recorder.flush()
        facts.record_process(self.plan)
        if self.cuda is not None:
            self.cuda.drain()
        self.look.abandon()
        if self.look.step_watch is not None:
            self.look.step_watch.report()
        if self.plan.mode == DIAGNOSE:
            calibration.once()
        for callback in self.at_finish:
            callback()
        recorder.flush()
