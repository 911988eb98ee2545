"""Ends passes early, so that a short run gets to validation, a checkpoint and the next epoch."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Collection
from typing import Any, Callable

from ..core.recorder import is_touched, recorder
from ..protocol import events
from ..protocol.folder import RANKS_FILE
from ..protocol.gate import STOP_EVENT
from ..protocol.plan import Plan
from .loops import Loop, Pass

_WORTH_A_CUT = 2  # windows that the pass has still to go
_BATCHES_IN_PASSING = 4
_SLOW_WINDOWS = 3  # after which fewer batches will do
_REPLAYED = 10  # times its length, for which the run goes on after a loader's only pass
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


class Tour:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.settled: Loop | None = None
        self.has_cut = False
        self.in_the_way: str | None = None  # the key of a loop whose next pass is of no interest
        self._ends_at: float | None = None
        self._last_cut = -1  # the id of that pass
        self._cuts_skip_evaluation = False

    def may_cut(self) -> bool:
        return self._plan.may_cut and _descends_from(self._plan.warden)

    def cuts(self, current: Pass, loops: Collection[Loop], is_looking: bool) -> bool:
        plan, loop = self._plan, current.loop
        if not (plan.may_cut and current.may_be_cut) or current.is_cut or current.ended:
            return False
        is_named = loop.key in (plan.cuts or ()) or self._is_before_an_evaluation(current)
        if is_named or (loop.key == self.in_the_way and not loop.was_cut):
            return current.batches >= _BATCHES_IN_PASSING and self.may_cut()
        window = loop.window
        if not plan.is_thorough or window is None or not self._has_been_seen(loop, loops, is_looking):
            return False
        to_go = window.time_for((current.length or 0) - current.batches)
        # Ranks would have to agree on the batch, and cannot talk.
        is_allowed = not is_touched(RANKS_FILE) and self.may_cut()
        return is_allowed and to_go > _WORTH_A_CUT * window.seconds

    def _is_before_an_evaluation(self, current: Pass) -> bool:
        """Lightning evaluates only after an epoch's last batch. There a cut leads to the next epoch."""
        if not (self._plan.cuts_training and current.loop.trains) or current.loop.chosen:
            return False
        self._cuts_skip_evaluation |= current.id == self._last_cut + 1
        return not self._cuts_skip_evaluation

    def _has_been_seen(self, loop: Loop, loops: Collection[Loop], is_looking: bool) -> bool:
        window, current = loop.window, loop.current
        assert window is not None and current is not None
        if loop is self.settled:
            return not is_looking and not window.passes_ended and any(one.trains for one in loops)
        windows = (window.now - current.began / 1e9) / window.seconds
        is_timed = windows >= (1 if current.batches >= window.head + window.needed else _SLOW_WINDOWS)
        if loop.chosen or not (is_timed or loop.was_cut):
            return False
        measured = [self.settled] if self.settled else [one for one in loops if one.chosen]
        if loop.trains:  # unless it is zipped with the measured loop
            is_in_the_way = bool(measured or self._plan.pick) and not any(m.is_under_way for m in measured)
        else:  # a pass before any training may compute what the training needs
            is_in_the_way = any(one.trains for one in loops) and not loop.takes_with_gradients
            is_in_the_way |= self.settled is not None and not self.settled.is_under_way
        return is_in_the_way and current.batches >= _BATCHES_IN_PASSING

    def cut(self, current: Pass, stop: Callable[[], None]) -> None:
        current.is_cut = current.loop.was_cut = True
        self._last_cut = current.id
        recorder.emit(events.PassCut(id=current.id))
        if self.settled is not None:
            self._ends_at = self._ends_at or time.monotonic() + self._plan.linger_seconds / 2
        if not self.has_cut:
            self.has_cut = True
            sys.addaudithook(lambda name, arguments: stop() if _reaches_out(name, arguments) else None)

    def lets_steps_take_over(self) -> bool:
        """After a cut, steps on stored batches count only if they are known to be most of the run."""
        settled = self.settled
        if not self.has_cut or settled is None or settled.current is None:
            return not self.has_cut
        return (settled.schedule.batches or 0) >= _REPLAYED * (settled.current.length or 0)

    def is_over(self, loop: Loop) -> bool:
        if self._ends_at is None or loop is self.settled:
            return False
        if loop.loader.kind.has_batches:
            return time.monotonic() > self._ends_at
        return loop.window is not None and loop.window.is_full() and not self.lets_steps_take_over()


@functools.cache
def _descends_from(warden: int) -> bool:
    """The kernel does not guard a script that a daemon has started, as under srun."""
    pid = os.getppid()
    with contextlib.suppress(OSError):
        while pid not in (0, warden):
            with open(f"/proc/{pid}/stat", "rb") as status:
                pid = int(status.read().rpartition(b")")[2].split()[1])
    return pid == warden


def _reaches_out(name: str, arguments: tuple[Any, ...]) -> bool:
    """A script that believes an epoch or its training is done may upload the model, or tell someone."""
    return name in (*_PROGRAMS, STOP_EVENT) or (name == "socket.connect" and isinstance(arguments[1], tuple))
