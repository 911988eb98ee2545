"""The part of the first run in which stacks are sampled and transforms are timed."""

from __future__ import annotations

import _thread
import functools
import sys
import time
from collections import Counter
from typing import Any, Callable

from ..core.liveness import shared_number
from ..core.recorder import observer, on_fork, recorder
from ..core.sampling import may_read_other_threads
from ..protocol import events
from ..protocol.folder import LOOKED, LOOKING, LOOKING_IN_PROCESS, PHASE_FILE, TIMING
from ..protocol.plan import Plan
from .cuda_clock import CudaClock
from .flow.tracer import Tracer
from .step_watch import StepWatch

_FEWEST_SECONDS = 1.0
_FEWEST_BATCHES = 4
_FEWEST_WATCHED, _MOST_WATCHED = 3, 6
_MOST_TRACED, _STEPS_FOR_A_SHARE = 40, 10
_GLANCE, _WINDOWS_FOR_A_SHARE = 0.7, 2.5
_SAMPLE_EVERY, _EMIT_EVERY = 0.004, 0.1
_PR_SET_PTRACER = 0x59616D61
_sampling = False


@functools.cache
def phase() -> Any:
    """Item 0 is the run's phase. All its processes see the same memory."""
    return shared_number(f"{recorder.folder}/{PHASE_FILE}")


def is_looking() -> bool:
    """Also starts this process's own sampler, if the command line has asked for that."""
    global _sampling
    now = phase()[0]
    if now == LOOKING_IN_PROCESS and not _sampling and may_read_other_threads():
        _sampling = True
        _thread.start_new_thread(_sample, ())
    return now in (LOOKING, LOOKING_IN_PROCESS)


@on_fork
def _forget_sampler() -> None:
    global _sampling
    _sampling = False


@observer
def allow_tracing(plan: Plan) -> None:
    """Under Yama, only a process's ancestors and the one that it names may read its memory."""
    if sys.platform == "linux" and plan.tracer:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(plan.tracer), 0, 0, 0)


class Look:
    """Takes the loop's process through tracing, watching the GPU and sampling, each for long enough."""

    def __init__(self, plan: Plan) -> None:
        self._window = plan.window_seconds
        self._needed = max(_FEWEST_SECONDS, plan.window_seconds)
        self._began = self._last = self._flowing = 0.0
        self._batches, self._cycle = 0, 1
        self._clock: CudaClock | None = None
        self._is_worth_it = False
        self._on_batch: Callable[[float, bool], None] = self._sample_on
        self.is_open = False
        self.flow: Tracer | None = None
        self.step_watch: StepWatch | None = None

    def begin(
        self, now: float, is_worth_it: bool, cycle: int, clock: CudaClock | None, flow: Tracer | None
    ) -> None:
        """With a tracer, stacks are sampled for a short while even where the loop does not wait."""
        self.abandon()
        self._clock, self._cycle, self._is_worth_it = clock, cycle, is_worth_it or clock is not None
        if self._is_worth_it or flow is not None:
            self.is_open, self.flow = True, flow
            self._turn_to(self._trace_on, now)
            if flow is None:
                self._after_tracing(now)
        elif phase()[0] == TIMING:
            phase()[0] = LOOKED

    def add_batch(self, now: float, opens_pass: bool) -> None:
        self._on_batch(now, opens_pass)

    def _turn_to(self, stage: Callable[[float, bool], None], now: float) -> None:
        self._on_batch, self._batches, self._flowing = stage, 0, 0
        self._began = self._last = now

    def _trace_on(self, now: float, _: bool) -> None:
        flow, seconds = self.flow, now - self._began
        assert flow is not None
        is_enough = self._batches >= _MOST_TRACED or seconds >= self._window / 4
        if not (self._batches > self._cycle and is_enough):
            self._batches += 1
            flow.begin_step()
            return
        self.flow = None
        if flow.finish():
            # The sampler starts in the middle of a step, which matters less among many.
            for_steps = min(
                _STEPS_FOR_A_SHARE * seconds / self._batches, 2 * _WINDOWS_FOR_A_SHARE * self._window
            )
            self._is_worth_it = True
            self._needed = max(self._needed, _WINDOWS_FOR_A_SHARE * self._window, for_steps)
        self._after_tracing(now)

    def _after_tracing(self, now: float) -> None:
        """Steps are watched first, since a sampler that stops the process would spoil their times."""
        if self._clock is None:
            self._start_sampling(now)
        else:
            self.step_watch = StepWatch(self._clock)
            self.step_watch.report()
            self._turn_to(self._watch_on, now)

    def _watch_on(self, now: float, _: bool) -> None:
        assert self.step_watch is not None
        is_slow = self._batches >= _FEWEST_WATCHED and now - self._began >= self._needed
        if is_slow or self._batches >= _MOST_WATCHED:
            self.step_watch.report()
            self._start_sampling(now)
        else:
            self._batches += 1
            self.step_watch.begin_step()

    def _start_sampling(self, now: float) -> None:
        self._turn_to(self._sample_on, now)
        recorder.emit(events.Look())
        if phase()[0] in (TIMING, LOOKED):
            phase()[0] = LOOKING

    def _sample_on(self, now: float, opens_pass: bool) -> None:
        is_looking()
        self._batches += 1
        self._flowing += 0 if opens_pass else now - self._last  # no fetch can be sampled while workers start
        self._last = now
        needed = self._needed if self._is_worth_it else self._window * _GLANCE
        fewest = max(self._cycle, _FEWEST_BATCHES if self._is_worth_it else 1)
        long_enough = self._flowing >= needed or now - self._began >= 3 * needed
        if long_enough and self._batches >= fewest * (1 if self._flowing >= needed else 2):
            self.is_open, phase()[0] = False, LOOKED
            recorder.emit(events.Looked())

    def abandon(self) -> None:
        """In a forked child, and at the end."""
        if self.flow is not None:
            self.flow.stop()
        if self.step_watch is not None:
            self.step_watch.end_step()


@observer
def _sample() -> None:
    """Where tracing is refused. Each stack is weighted by time, since a call may hold the lock for long."""
    interval, me = sys.getswitchinterval(), _thread.get_ident()
    sys.setswitchinterval(1e-5)  # or samples would land only where the lock is given up freely
    stacks: Counter[tuple[Any, ...]] = Counter()
    last = emitted = time.perf_counter()
    while phase()[0] == LOOKING_IN_PROCESS:
        time.sleep(_SAMPLE_EVERY)
        now = time.perf_counter()
        for thread, innermost in sys._current_frames().items():
            if thread != me:
                stacks[_frames(innermost)] += round((now - last) * 1000)
        last = now
        if now - emitted >= _EMIT_EVERY:
            recorder.emit(events.Stacks(stacks=[{"frames": one, "weight": n} for one, n in stacks.items()]))
            stacks, emitted = Counter(), now
    sys.setswitchinterval(interval)


def _frames(frame: Any) -> tuple[tuple[str, int, str], ...]:
    frames = []
    while frame is not None:
        frames.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return tuple(reversed(frames))
