"""Times the calls for which the training thread stands still, such as saving and logging."""

from __future__ import annotations

import functools
import sys
import types
from _thread import get_ident
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from ..core.hooks import around, routed
from ..core.recorder import Fuse, recorder
from ..core.sites import stack
from ..core.stand_ins import stand_in
from ..protocol.marks import STALLING, is_user_file, marked
from ..protocol.rows import OF_A_STALL, StallRow
from ..protocol.stalls import STALLS
from ..script import schedule

if TYPE_CHECKING:
    from ..context import Probe

_NOTICEABLE_NS, _LONG_NS = 100_000, 20_000_000


def install(probe: Probe) -> None:
    timer = _Timer(probe)
    for name in STALLS:
        probe.imports.after(name, timer.hook)


class _Timer:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._count = 0
        self._is_inside = False

    def hook(self, module: Any) -> None:
        for path, work in STALLS[module.__name__].items():
            holder, _, name = path.rpartition(".")
            owner = getattr(module, holder, None) if holder else module
            original, timed = getattr(owner, name, None), functools.partial(self._time, work)
            if isinstance(original, types.FunctionType):
                around(owner, name, timed)
                _rename_in_its_own_module(original, getattr(owner, name))
            elif original is not None:
                guarded = routed(original, timed, Fuse())
                setattr(owner, name, stand_in(module.__name__, name, original, _without_original(guarded)))

    @marked(STALLING)
    def _time(self, work: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        watcher: Any = vars(self._probe).get("watcher")
        is_the_loop = watcher is not None and watcher.loops and get_ident() == watcher.training_thread
        if not (is_the_loop and watcher.plan.is_thorough) or self._is_inside or watcher.inside is not None:
            return original(*args, **kwargs)
        self._is_inside, on_cuda, began = True, watcher.cuda_mark(ends_step=False), perf_counter_ns()
        try:
            return original(*args, **kwargs)
        finally:
            self._is_inside, took = False, perf_counter_ns() - began
            self._count += 1
            if on_cuda is not None:
                watcher.cuda.finish_call(OF_A_STALL, self._count, on_cuda)
            if took >= _NOTICEABLE_NS:
                self._record(work, began, took)

    def _record(self, work: str, began: int, took: int) -> None:
        frame = next((frame for frame in stack() if is_user_file(frame.f_code.co_filename)), None)
        if frame is not None:
            every = (schedule.runs_every() if took >= _LONG_NS else None) or 1
            row = StallRow(self._count, work, frame.f_code.co_filename, frame.f_lineno, began, took, every)
            recorder.queue_of(StallRow).append(row)


def _without_original(function: Any) -> Any:
    return lambda _, /, *args, **kwargs: function(*args, **kwargs)


def _rename_in_its_own_module(original: types.FunctionType, patched: Any) -> None:
    """A function is pickled by the name that it has where it was defined."""
    home = sys.modules.get(original.__module__)
    if home is not None and getattr(home, original.__name__, None) is original:
        setattr(home, original.__name__, patched)
