"""Follows the script's loops, whatever they get their batches from, and records each call."""

from __future__ import annotations

import os
import sys
from time import perf_counter_ns
from typing import Any, Callable

from ..core import clocks, liveness
from ..core.affinity import MaskWatch
from ..core.native_pools import native_pools
from ..core.recorder import observer, on_exit, on_fork, recorder
from ..core.sites import site_key
from ..inspect.fingerprint import byte_size, devices, is_tensor, leaves
from ..inspect.pickles import measure_pickle
from ..protocol import events
from ..protocol.folder import BATCHES, IN_LOADER, PASS, SINCE
from ..protocol.marks import OWN_WORK, marked
from ..protocol.pacing import SHORTEST_PAUSE_SECONDS, head_batches
from ..protocol.parts import Site
from ..protocol.plan import AUDIT, DIAGNOSE, Plan, Settings, is_picked
from ..protocol.rows import CALL_BATCH, CALL_END, CALL_ITER, CallRow, CudaRow
from . import calibration, looking, pauses, ranks
from .cuda_clock import CudaClock
from .loops import KnownLoader, Loop, Pass
from .settling import is_settled
from .stopping import park, stop_policy, warden_is_gone
from .window import Window

_WORTH_A_LOOK = 0.03  # wait share
_CHECKED_BATCHES, _CHECK_EVERY_NS = 64, 2_000_000  # after these, a fast loop is not checked at each batch
_SIZED_BATCHES = 8
_calls = recorder.queue_of(CallRow)


class Watcher:
    def __init__(self, plan: Plan, masks: MaskWatch) -> None:
        self.plan = plan
        self.masks = masks
        self.reset()
        if plan.mode == DIAGNOSE:
            pauses.install()
        on_fork(self._forget_parent)

    def _forget_parent(self) -> None:
        if self.look.step_watch is not None:
            self.look.step_watch.end_step()
        self.reset()

    def reset(self) -> None:
        self.loops: dict[str, Loop] = {}
        self.policy = stop_policy(self.plan)
        self.passes = 0
        self.waiting: Any = None  # None in a process that has begun no loop
        self.inside: Pass | None = None  # the pass whose call is under way
        self.cuda: CudaClock | None = None
        self.look = looking.Look(self.plan)
        self.at_finish: list[Callable[[], None]] = []

    @marked(OWN_WORK)
    def loop_for(self, known: KnownLoader, site: Site | None) -> Loop:
        known.iterated = True
        key = f"{known.key}@{site_key(site)}"
        if key not in self.loops:
            if not self.loops:
                on_exit(self.finish)
                looking.allow_tracing(self.plan)
                self.waiting = liveness.waiting_slot(recorder.folder)
            sites = [place for place in (known.created, site) if place]
            pick, number = self.plan.pick, len(self.loops) + 1
            picked = pick is not None and is_picked(pick, number, known.dataset, sites)
            self.loops[key] = Loop(key, known, site, chosen=picked or key == self.plan.loop)
            self.masks.check()
            self._record_process()
            ranks.record()
        return self.loops[key]

    def next_segment(self, plan: Plan) -> None:
        self.plan = plan
        for loop in self.loops.values():
            loop.window = loop.current = None

    @marked(OWN_WORK)
    def begin_pass(self, loop: Loop, length: int | None) -> Pass:
        if loop.current is not None and loop.window is not None:
            recorder.emit(events.Again(loop=loop.key))
            if not loop.current.ended:
                loop.current.ended = True
                loop.window.end_pass(perf_counter_ns() / 1e9)
                self._check_settled(loop)
            if not self.look.is_open and self.policy.stops_before_pass(loop):
                self._stop(None, None)
        self.passes += 1
        current = loop.current = Pass(self.passes, loop, length)
        known = loop.loader
        self.waiting[PASS], self.waiting[BATCHES] = current.id, 0
        recorder.emit(
            events.PassBegan(
                id=current.id,
                loop=loop.key,
                loader=known.key,
                kind=known.kind.name,
                site=loop.site,
                length=length,
            )
        )
        return current

    @marked(OWN_WORK)
    def enter(self, current: Pass) -> None:
        current.entered_on_cuda = self._cuda_mark()
        self.inside = current
        current.entered = perf_counter_ns()
        if current.may_hang:
            self.waiting[SINCE], self.waiting[IN_LOADER] = current.entered, current.is_a_loaders

    def leave(self) -> None:
        """Also after a call that raised, which the script may survive."""
        self.inside = None
        if self.waiting is not None:
            self.waiting[SINCE] = 0

    @marked(OWN_WORK)
    def started(self, current: Pass, settings: Settings, workers: list[int]) -> None:
        current.started, current.in_processes = True, bool(workers)
        self.record(current, CALL_ITER)
        recorder.emit(events.PassStarted(id=current.id, settings=settings, workers=workers))
        if current.loop.window is None:
            head = head_batches(settings["num_workers"], settings.get("prefetch_factor", 1))
            plan = self.plan
            current.loop.window = Window(plan.window_seconds, settings["num_workers"], head, plan.rival)
            current.loop.window.begin(current.entered / 1e9)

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
        loop.awaits_backward = True
        if loop.window is None:
            return
        step = current.entered / 1e9 - loop.window.now
        if step > SHORTEST_PAUSE_SECONDS and current.batches > count and loop.full_at is None:
            loop.window.note_long_step(step)
        loop.window.add_batch(now / 1e9, count)
        if now < loop.check_due and current.batches > _CHECKED_BATCHES:
            return
        loop.check_due = now + _CHECK_EVERY_NS
        if loop.window.batches == count:
            self._record_first_batch(loop, batch)
        if self.plan.sizes_batches and loop.window.batches <= _SIZED_BATCHES:
            recorder.emit(events.BatchSize(loop=loop.key, size=byte_size(batch)))
        if self.look.is_open and loop.full_at is not None:
            self.look.add_batch(now / 1e9, opens_pass=current.batches == count)
        if now >= recorder.flush_due or current.batches == 2:
            clocks.record_usage(current.id)
            self._record_descriptors(current)
            recorder.flush()
            if warden_is_gone(self.plan):
                os._exit(1)
        self._stop_if_enough(current, iterator)

    @observer
    def after_end(self, current: Pass, iterator: Any = None) -> None:
        loop = current.loop
        if current.ended or loop.window is None:
            return
        now = self.record(current, CALL_END)
        current.ended = True
        loop.awaits_backward = False
        loop.window.end_pass(now / 1e9)
        clocks.record_usage(current.id)
        recorder.flush()
        self._stop_if_enough(current, iterator)

    @observer
    def backward(self, tensors: Any) -> None:
        if not self.loops and self.policy.stops_without_loop():
            recorder.emit(events.Done())
            park(self.plan)
        for loop in self.loops.values():
            if loop.awaits_backward and not loop.trains:
                loop.awaits_backward = False
                loop.backward_passes += 1
                if loop.trains:
                    recorder.emit(events.Trains(loop=loop.key, devices=devices(tensors)))

    @observer
    def note_compute(self) -> None:
        if self.cuda is not None:
            self.cuda.note_compute()

    def _cuda_mark(self) -> Any:
        if self.plan.mode == AUDIT:  # it is never timed
            return None
        if self.look.step_watch is not None:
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

    @observer
    def _record_first_batch(self, loop: Loop, batch: Any) -> None:
        first = events.FirstBatch(loop=loop.key, devices=devices(batch), size=byte_size(batch))
        if self.plan.mode == DIAGNOSE and loop.current and loop.current.in_processes:
            first.tensors = sum(map(is_tensor, leaves(batch)))
            first.pickled = measure_pickle({"": batch})["copied"]
        recorder.emit(first)

    @observer
    def _record_descriptors(self, current: Pass) -> None:
        if self.plan.mode == DIAGNOSE and sys.platform == "linux":
            import resource

            count, limit = len(os.listdir("/proc/self/fd")), resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            recorder.emit(
                events.Descriptors(pass_id=current.id, batches=current.batches, count=count, limit=limit)
            )

    @observer
    def _record_process(self) -> None:
        recorder.emit(native_pools(self.plan.threadpoolctl).process_facts())

    def _check_settled(self, loop: Loop) -> None:
        if (
            loop.full_at is None
            and not self.plan.live  # a segment is judged by whoever feeds it
            and loop.window is not None
            and is_settled(self.plan, loop, self.loops.values())
        ):
            loop.full_at = loop.window.now
            recorder.emit(events.Settled(loop=loop.key, warm_up=loop.window.warm_up))
            if self.plan.mode == DIAGNOSE:
                waits = loop.waited / 1e9 >= _WORTH_A_LOOK * (loop.window.now - loop.window.began)
                if self.plan.looks and self.cuda and self.cuda.device is not None:
                    self.look.begin_on_gpu(loop.full_at, self.cuda)
                else:
                    self.look.begin(loop.full_at, self.plan.looks and (waits or self.plan.looks_anyway))

    def _stop_if_enough(self, current: Pass, iterator: Any) -> None:
        loop = current.loop
        self._check_settled(loop)
        if self.look.is_open:
            return
        if self.policy.stops_after_call(loop, self.loops.values()):
            self._stop(current, iterator)

    def _stop(self, current: Pass | None, iterator: Any) -> None:
        try:
            recorder.flush()
            if current is not None:
                clocks.record_usage(current.id)
            # Shows what the end of an epoch costs, and lets the workers write their last events.
            getattr(iterator, "_shutdown_workers", lambda: None)()
            self.finish()
        finally:
            recorder.emit(events.Done())
            park(self.plan)

    @observer
    def finish(self) -> None:
        recorder.flush()
        self._record_process()
        if self.cuda is not None:
            self.cuda.drain()
        if self.look.step_watch is not None:
            self.look.step_watch.end_step()
            self.look.step_watch.report()
        if self.plan.mode == DIAGNOSE:
            calibration.once()
        for callback in self.at_finish:
            callback()
        recorder.flush()
