"""The part of the first run in which stacks are sampled and transforms are timed."""

from __future__ import annotations

import _thread
import functools
import sys
import time
from collections import Counter
from typing import Any

from ..core.liveness import shared_number
from ..core.recorder import observer, on_fork, recorder
from ..protocol import events
from ..protocol.folder import LOOKED, LOOKING, LOOKING_IN_PROCESS, PHASE_FILE, TIMING
from ..protocol.plan import Plan
from .cuda_clock import CudaClock
from .step_watch import StepWatch

_FEWEST_SECONDS = 1.0
_FEWEST_BATCHES = 4
_FEWEST_WATCHED, _MOST_WATCHED = 3, 6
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
    if now == LOOKING_IN_PROCESS and not _sampling:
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
    """Decides, in the loop's process, when enough has been seen."""

    def __init__(self, plan: Plan) -> None:
        self._needed = max(_FEWEST_SECONDS, plan.window_seconds)
        self._began = self._last = self._flowing = 0.0
        self._batches = 0
        self.is_open = False
        self.step_watch: StepWatch | None = None
        self._watches_steps = False

    def begin_on_gpu(self, now: float, clock: CudaClock) -> None:
        """Steps are watched first, since a sampler that stops the process would spoil their times."""
        self.step_watch, self._began = StepWatch(clock), now
        self.is_open = self._watches_steps = True
        self.step_watch.report()

    def _watch_step(self, step_watch: StepWatch, now: float) -> None:
        is_slow = self._batches >= _FEWEST_WATCHED and now - self._began >= self._needed
        if is_slow or self._batches >= _MOST_WATCHED:
            self._watches_steps, self._batches = False, 0
            step_watch.report()
            self.begin(now, is_worth_it=True)
        else:
            self._batches += 1
            step_watch.begin_step()

    def begin(self, now: float, is_worth_it: bool) -> None:
        self.is_open, self._began, self._last = is_worth_it, now, now
        if is_worth_it:
            recorder.emit(events.Look())
        if phase()[0] == TIMING or (is_worth_it and phase()[0] == LOOKED):
            phase()[0] = LOOKING if is_worth_it else LOOKED

    def add_batch(self, now: float, opens_pass: bool) -> None:
        if self._watches_steps and self.step_watch is not None:
            self._watch_step(self.step_watch, now)
            return
        is_looking()
        self._batches += 1
        self._flowing += 0 if opens_pass else now - self._last  # no fetch can be sampled while workers start
        self._last = now
        long_enough = self._flowing >= self._needed or now - self._began >= 3 * self._needed
        if long_enough and self._batches >= _FEWEST_BATCHES * (1 if self._flowing >= self._needed else 2):
            self.is_open, phase()[0] = False, LOOKED
            recorder.emit(events.Looked())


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
