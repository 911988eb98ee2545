"""Follows the script's loops from iter() to their last batch, and records each call."""

from __future__ import annotations

import os
import sys
from time import perf_counter_ns
from typing import Any, Callable

from . import clocks, inspection, liveness, loaders, protocol, source
from .affinity import MaskWatch
from .audit import Audit
from .cuda_clock import CudaClock
from .fetches import PASS_ATTRIBUTE, WINDOW_CLOSED_FILE
from .fingerprint import byte_size, devices
from .loops import Loop, Pass
from .native_pools import native_pools
from .protocol import CALL_BATCH, CALL_END, CALL_ITER, CALL_SHUTDOWN
from .recorder import observer, on_exit, open_descriptor, recorder
from .sharding import worker_info
from .sites import site_key, user_site
from .stopping import StopRule, park, warden_is_gone
from .window import Window

_PASS = "_loaderdoctor_current_pass"
_MAX_INSPECTED = 16


class Watcher:
    def __init__(
        self, plan: protocol.Plan, registry: loaders.LoaderRegistry, masks: MaskWatch, audit: Audit | None
    ) -> None:
        self.plan = plan
        self.registry = registry
        self.masks = masks
        self.audit = audit
        self.rule = StopRule(plan, source.mentions_training)
        self.reset()

    def reset(self) -> None:
        self.loops: dict[str, Loop] = {}
        self.passes = 0
        self.inspected: set[str] = set()
        self.waiting: Any = None
        self.cuda = CudaClock(sys.modules["torch"].cuda, recorder.cuda.append)

    @observer
    def begin_pass(self, iterator: Any, loader: Any) -> None:
        if worker_info() is not None:
            return  # a loader inside a dataset is part of that dataset's fetch
        loop = self._loop_for(loader)
        if loop.current is not None and loop.window is not None:
            recorder.emit("again", loop=loop.key)
            if not loop.current.ended:
                loop.current.ended = True
                loop.window.end_pass(perf_counter_ns() / 1e9)
                self._check_settled(loop)
            if self.rule.stops_before_pass(loop):
                self._stop(None)
        self.passes += 1
        length = None if loaders.is_stream(loader) else loaders.length(loader._index_sampler)
        current = loop.current = vars(iterator)[_PASS] = Pass(self.passes, loop, length)
        recorder.emit(
            "pass", id=current.id, loop=loop.key, loader=loop.loader.key, site=loop.site, length=length
        )
        current.entered_on_cuda = self._cuda_mark()
        current.entered = self.waiting[0] = perf_counter_ns()

    def _loop_for(self, loader: Any) -> Loop:
        known, site = self.registry.know(loader), user_site()
        known.iterated = True
        key = f"{known.key}@{site_key(site)}"
        if key not in self.loops:
            if not self.loops:
                on_exit(self._finish)
                self.waiting = liveness.waiting_slot(self.plan.folder)
            sites = [place for place in (known.created, site) if place]
            pick, number = self.plan.pick, len(self.loops) + 1
            picked = pick is not None and protocol.is_picked(pick, number, known.dataset, sites)
            self.loops[key] = Loop(key, known, site, chosen=picked or key == self.plan.loop)
            self.masks.check()
            self._record_process()
        if self.plan.mode == protocol.DIAGNOSE and known.key not in self.inspected:
            self.inspected.add(known.key)
            if len(self.inspected) <= _MAX_INSPECTED or self.loops[key].chosen:
                inspection.describe(known, loader)
                inspection.inspect(known, loader)
        return self.loops[key]

    @observer
    def end_iter(self, iterator: Any) -> None:
        current: Pass | None = getattr(iterator, _PASS, None)
        if current is None or current.started:
            return
        current.started = True
        entered = current.entered
        self._record_call(current, CALL_ITER, entered, perf_counter_ns(), current.entered_on_cuda)
        current.entered = self.waiting[0] = 0
        settings = loaders.iterator_settings(iterator)
        workers = [worker.pid for worker in getattr(iterator, "_workers", [])]
        current.in_processes = bool(workers)
        recorder.emit("started", id=current.id, settings=settings, workers=workers)
        if current.loop.window is None:
            head = protocol.head_batches(settings["num_workers"], settings["prefetch_factor"])
            current.loop.window = Window(self.plan.window_seconds, settings["num_workers"], head)
            current.loop.window.begin(entered / 1e9)

    def leave_iter(self) -> None:
        """Also after an iter() that raised, which the script may survive."""
        if self.waiting is not None:
            self.waiting[0] = 0

    def tag_fetcher(self, iterator: Any, fetcher: Any) -> None:
        """Tell a fetcher of this process which pass it serves, or that it is not watched."""
        current: Pass | None = getattr(iterator, _PASS, None)
        watched = current is not None and (self.audit is None or current.loop.chosen)
        vars(fetcher)[PASS_ATTRIBUTE] = current.id if current and watched else None

    def next(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        current: Pass | None = getattr(iterator, _PASS, None)
        if current is None or self.waiting is None:  # not watched, or inherited through a fork
            return original(iterator)
        if not current.started:
            self.end_iter(iterator)
        on_cuda = self._cuda_mark()
        current.entered = self.waiting[0] = entered = perf_counter_ns()
        try:
            batch = original(iterator)
        except StopIteration:
            self._after_end(iterator, current, entered, on_cuda)
            raise
        finally:
            current.entered = self.waiting[0] = 0
        self._after_batch(iterator, current, entered, on_cuda, batch)
        return batch

    @observer
    def _after_batch(self, iterator: Any, current: Pass, entered: int, on_cuda: Any, batch: Any) -> None:
        now, loop = perf_counter_ns(), current.loop
        self._record_call(current, CALL_BATCH, entered, now, on_cuda)
        current.batches += 1
        loop.awaits_backward = True
        if loop.window is None:
            return
        loop.window.add_batch(now / 1e9)
        if loop.window.batches == 1:
            self._record_first_batch(loop, batch)
        if self.audit is not None and loop.chosen:
            self.audit.after_batch(current.batches, current.in_processes)
        if now >= recorder.flush_due or current.batches == 2:
            clocks.record_usage(current.id)
            recorder.flush()
            if warden_is_gone(self.plan):
                os._exit(1)
        self._stop_if_enough(loop, iterator)

    @observer
    def _after_end(self, iterator: Any, current: Pass, entered: int, on_cuda: Any) -> None:
        loop = current.loop
        if current.ended or loop.window is None:
            return
        now = perf_counter_ns()
        self._record_call(current, CALL_END, entered, now, on_cuda)
        current.ended = True
        loop.awaits_backward = False
        loop.window.end_pass(now / 1e9)
        if self.audit is not None and loop.chosen:
            self.audit.record_state("after")
        clocks.record_usage(current.id)
        recorder.flush()
        self._stop_if_enough(loop, iterator)

    def shutdown(self, original: Callable[[Any], None], iterator: Any) -> None:
        """Workers of a pass that the script left early are joined outside any `next`."""
        current: Pass | None = getattr(iterator, _PASS, None)
        if current is None or current.entered or current.ended or getattr(iterator, "_shutdown", True):
            original(iterator)
            return
        entered = perf_counter_ns()
        original(iterator)
        recorder.calls.append((current.id, CALL_SHUTDOWN, entered, perf_counter_ns()))

    @observer
    def backward(self, tensors: Any) -> None:
        for loop in self.loops.values():
            if loop.awaits_backward and not loop.trains:
                loop.awaits_backward = False
                loop.backward_passes += 1
                if loop.trains:
                    recorder.emit("trains", loop=loop.key, devices=devices(tensors))

    def _record_call(self, current: Pass, kind: int, entered: int, left: int, on_cuda: Any) -> None:
        recorder.calls.append((current.id, kind, entered, left))
        if on_cuda is not None or self.cuda.device is not None:
            self._cuda_finish(current, on_cuda)
        current.calls += 1

    def _cuda_mark(self) -> Any:
        try:
            return self.cuda.mark()
        except RuntimeError:
            return None  # the script's own CUDA error will surface at its next call

    @observer
    def _cuda_finish(self, current: Pass, on_cuda: Any) -> None:
        self.cuda.finish_call(current.id, current.calls, on_cuda)

    @observer
    def _record_first_batch(self, loop: Loop, batch: Any) -> None:
        grad = sys.modules["torch"].is_grad_enabled()
        recorder.emit("first_batch", loop=loop.key, devices=devices(batch), grad=grad, size=byte_size(batch))

    @observer
    def _record_process(self) -> None:
        torch = sys.modules["torch"]
        facts = native_pools(self.plan.threadpoolctl).process_facts()
        recorder.emit("process", torch=torch.__version__, cuda_device=self.cuda.device, **facts)

    def _check_settled(self, loop: Loop) -> None:
        if loop.full_at is None and loop.window is not None and self.rule.is_settled(loop):
            loop.full_at = loop.window.now
            recorder.emit("settled", loop=loop.key)
            os.close(open_descriptor(f"{self.plan.folder}/{WINDOW_CLOSED_FILE}", os.O_CREAT | os.O_WRONLY))

    def _stop_if_enough(self, loop: Loop, iterator: Any) -> None:
        self._check_settled(loop)
        if self.rule.stops_after_call(loop) or self.rule.gives_up(loop, self.loops.values()):
            self._stop(iterator)

    def _stop(self, iterator: Any) -> None:
        try:
            recorder.flush()
            if iterator is not None:
                clocks.record_usage(getattr(iterator, _PASS).id)
                # Shows what the end of an epoch costs, and lets the workers write their last events.
                getattr(iterator, "_shutdown_workers", lambda: None)()
            self._finish()
        finally:
            recorder.emit("done")
            park(self.plan)

    @observer
    def _finish(self) -> None:
        recorder.flush()
        self._record_process()
        self.cuda.drain()
        recorder.flush()
