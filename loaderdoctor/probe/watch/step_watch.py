"""Follows a few steps line by line, with a CUDA event between the lines. These steps are never scored.

Host and stream then each have a time for every stretch of code. A stretch that is long for the host, is
next to nothing for the stream, and ends just as the stream catches up, was a wait for the GPU.
"""

from __future__ import annotations

from time import perf_counter_ns
from types import FrameType
from typing import Any, NamedTuple

from ..core.recorder import observer, recorder
from ..core.sites import site_at
from ..core.tracing import Trace, uncompiled
from ..protocol import events
from ..protocol.marks import is_machinery, is_user_file
from ..protocol.parts import Site, Stretch
from ..values.kinds import is_tensor
from .cuda_clock import CudaClock, nanoseconds_between

# These only say where to look inside a line, or inside a library. The clocks say what happened there.
_COPIES = ("to", "cuda")
_MAY_WAIT = frozenset((*_COPIES, "item", "cpu", "tolist", "nonzero", "synchronize", "_cuda_synchronize"))
_NOTICEABLE_NS = 50_000
_MARKS_A_STEP, _MAX_MARKS = 300, 4000  # events take places in the launch queue too


class _Mark(NamedTuple):
    event: Any
    time: int
    line: int


class StepWatch:
    def __init__(self, clock: CudaClock) -> None:
        self._clock = clock
        self._open: dict[FrameType, _Mark] = {}  # where each of the user's frames began its stretch
        self._call: tuple[FrameType, _Mark, int, int] | None = None
        self._stretches: list[tuple[Any, Any, Stretch]] = []
        self._marks = self._marks_before_step = self.steps = 0
        self._follow = uncompiled(self._on_line)
        self._trace = Trace(self._follow, uncompiled(self._on_call), self._follow)

    def begin_step(self) -> None:
        if not self._trace.is_free or self._marks >= _MAX_MARKS:
            return
        self._marks_before_step = self._marks
        self.steps += 1
        self._trace.start()

    def end_step(self) -> None:
        """The stretches that are still open hold the loader's own call."""
        self._trace.stop()
        self._call = None
        self._open.clear()

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "call":
            is_crowded = self._marks - self._marks_before_step > _MARKS_A_STEP
            return self._follow if is_user_file(frame.f_code.co_filename) and not is_crowded else None
        began = self._open.get(frame)
        if event == "return" or began is None or began.line != frame.f_lineno:
            self._boundary(frame, goes_on=event != "return")
        return self._follow

    def _on_call(self, frame: FrameType, event: str, called: Any) -> None:
        if event in ("call", "return"):
            if frame.f_back in self._open:
                self._boundary(frame.f_back, goes_on=True)
        elif getattr(called, "__name__", None) in _MAY_WAIT:
            self._builtin(frame, event == "c_call", called)

    def _mark(self, frame: FrameType) -> _Mark | None:
        self._marks += 1
        if self._marks >= _MAX_MARKS:
            self.end_step()
        event = self._clock.mark() if self._trace.is_on else None
        return None if event is None else _Mark(event, perf_counter_ns(), frame.f_lineno)

    @observer
    def _boundary(self, frame: FrameType, goes_on: bool) -> None:
        began = self._open.pop(frame, None)
        ended = self._close(frame, began) if began else self._mark(frame)
        if goes_on and ended:
            self._open[frame] = ended

    @observer
    def _builtin(self, frame: FrameType, begins: bool, called: Any) -> None:
        cuda, device = self._clock.cuda, self._clock.device
        if begins:
            size = _pageable_bytes(getattr(called, "__self__", None)) if called.__name__ in _COPIES else 0
            allocated = cuda.memory_allocated(device) if size else 0
            if frame in self._open:
                self._boundary(frame, goes_on=True)
            began = self._open.get(frame) or self._mark(frame)
            self._call = (frame, began, size, allocated) if began else None
        elif self._call is not None and self._call[0] is frame:
            (_, began, size, allocated), self._call = self._call, None
            count = len(self._stretches)
            ended = self._close(frame, began)
            if size and len(self._stretches) > count and cuda.memory_allocated(device) > allocated:
                self._stretches[-1][2]["copied"] = size
            if frame in self._open and ended:
                self._open[frame] = ended

    def _close(self, frame: FrameType, began: _Mark) -> _Mark | None:
        wall = perf_counter_ns() - began.time
        has_caught_up = wall >= _NOTICEABLE_NS and began.event.query()
        ended = self._mark(frame)
        if ended and wall >= _NOTICEABLE_NS:
            stretch = Stretch(
                step=self.steps,
                site=_site(frame, began.line),
                began=began.time,
                wall=wall,
                on_stream=0,
                caught_up=has_caught_up,
                copied=0,
            )
            self._stretches.append((began.event, ended.event, stretch))
        return ended

    @observer
    def report(self) -> None:
        """Those stretches that the stream has passed."""
        ready, waiting = [], []
        for stretch in self._stretches:
            began, ended, facts = stretch
            if began.query() and ended.query():
                facts["on_stream"] = nanoseconds_between(began, ended)
                ready.append(facts)
            else:
                waiting.append(stretch)
        self._stretches = waiting
        recorder.emit(events.Stretches(step_count=self.steps, stretches=ready))


def _pageable_bytes(source: Any) -> int:
    is_pageable = (
        is_tensor(source) and source.device.type == "cpu" and not source.is_sparse and not source.is_pinned()
    )
    return int(source.numel() * source.element_size()) if is_pageable else 0


def _site(frame: FrameType, line: int) -> Site:
    """The user's line; for an installed program, the innermost one outside torch."""
    places = []
    caller: FrameType | None = frame
    while caller is not None:
        places.append((caller.f_code, line if caller is frame else caller.f_lineno))
        caller = caller.f_back
    outside = [place for place in places if not is_machinery(place[0].co_filename)] or places
    return site_at(*next((place for place in outside if is_user_file(place[0].co_filename)), outside[0]))
