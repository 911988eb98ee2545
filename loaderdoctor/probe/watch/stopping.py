"""When a run has seen enough, and how it then stops."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Collection, Iterable
from typing import Callable, NoReturn

from ..core.recorder import is_touched, recorder
from ..protocol.folder import RANKS_FILE
from ..protocol.kinds import ITERABLE, LOADER, POOL, RAY
from ..protocol.plan import AUDIT, AUDITED_BATCHES, DIAGNOSE, TIME, Plan
from .loops import Loop

# How long a loop that shows no backward pass may delay the search for the training loop.
_PATIENCE_SECONDS = 120
_EPOCHS_TO_GIVE_UP = 3
_FEWEST_STEPS = 10


class StopRule:
    def __init__(self, plan: Plan, expects_later_loop: Callable[[str], bool]) -> None:
        self.plan = plan
        self._expects_later_loop = functools.cache(expects_later_loop)

    def is_settled(self, loop: Loop, loops: Collection[Loop]) -> bool:
        """Whether this is the loop to measure, and it has been timed for long enough."""
        window = loop.window
        if window is None or not window.is_full():
            return False
        lingered = window.now - window.began >= self.plan.linger_seconds
        lacks_waves = loop.loader.kind in (POOL, RAY) and loop.waves < self.plan.waves
        if lacks_waves and (self.plan.mode == TIME or not lingered):
            return False
        if loop.chosen or self.plan.loop or self.plan.pick:
            return loop.chosen
        if not lingered and any(_outweighs(other, loop) for other in loops):
            return False
        if loop.trains:
            return True
        has_loader = any(other.loader.kind == LOADER for other in loops)
        return (
            not self._expects_later_loop(LOADER if has_loader else loop.loader.kind)
            or window.now - window.began >= _PATIENCE_SECONDS
        )

    def stops_after_call(self, loop: Loop) -> bool:
        """For a settled loop. The end of a pass that is near is worth waiting for."""
        window, current = loop.window, loop.current
        if window is None or current is None or loop.full_at is None:
            return False
        if loop.loader.kind in (POOL, RAY):
            return True  # it has no epoch to wait for
        watching = self.plan.mode in (DIAGNOSE, AUDIT) or self.plan.linger_seconds > 0
        allowed = self.plan.linger_seconds if watching else window.seconds / 2
        left = allowed - (window.now - loop.full_at)
        if self.plan.mode == AUDIT and window.passes_ended > current.ended:
            wanted = min(AUDITED_BATCHES, window.head + window.needed)
            is_map = loop.loader.samples is not None
            return current.ended or left <= 0 or (is_map and current.batches >= wanted)
        if self.plan.mode == DIAGNOSE and window.passes_ended > current.ended:
            return current.ended or left <= 0 or current.batches >= window.head + 2  # of a second epoch
        if current.ended:
            return not watching  # the next iter() shows that there is another epoch
        if window.passes_ended:
            return True
        if current.length is None or current.batches > current.length:
            return not watching or left <= 0
        return window.time_for(current.length - current.batches) > max(left, 0)

    def gives_up(self, loop: Loop, loops: Iterable[Loop]) -> bool:
        """Whether another loop has run for so long that the wanted one is not going to come."""
        window = loop.window
        if loop.chosen or window is None or window.passes_ended < _EPOCHS_TO_GIVE_UP:
            return False
        if not (self.plan.loop or self.plan.pick) or any(other.chosen for other in loops):
            return False
        return self.plan.mode == DIAGNOSE and window.now - window.began >= 2 * self.plan.linger_seconds

    def stops_before_pass(self, loop: Loop) -> bool:
        if loop.full_at is None or loop.window is None:
            return False
        return self.plan.mode == TIME or loop.window.passes_ended >= 2


class LooplessTraining:
    """A script that trains with no loader and no pool would do so until the budget ends."""

    def __init__(self, plan: Plan, may_load_later: Callable[[], bool]) -> None:
        self._plan = plan
        self._may_load_later = functools.cache(may_load_later)
        self._steps = 0
        self._began = self._report_due = 0.0

    def is_hopeless(self) -> bool:
        """Called at each backward pass."""
        now, self._steps = time.monotonic(), self._steps + 1
        self._began = self._began or now
        if self._plan.mode != DIAGNOSE or self._steps < _FEWEST_STEPS or now < self._report_due:
            return False
        self._report_due = now + 1
        recorder.emit("trains_without_loop", step_count=self._steps)
        # Another rank may load for all of them.
        waited = now - self._began >= self._plan.linger_seconds / 2
        return waited and not self._may_load_later() and not is_touched(RANKS_FILE)


def _outweighs(other: Loop, loop: Loop) -> bool:
    """A loader may only name the files that a pool decodes, or a pool only write the logs."""
    if other.window is None or loop.window is None or other.loader.kind == loop.loader.kind == LOADER:
        return False
    side_by_side = other.window.now > loop.window.warm and other.trains >= loop.trains

    def weight(one: Loop) -> float:  # a watched iterable includes the wait of whatever it wraps
        return one.waited / (2 if one.loader.kind == ITERABLE else 1)

    return side_by_side and weight(other) > weight(loop)


def warden_is_gone(plan: Plan) -> bool:
    if not plan.warden or os.name != "posix":
        return False
    try:
        os.kill(plan.warden, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


def park(plan: Plan) -> NoReturn:
    """Wait to be killed. Raising would run the script's `finally` blocks, which save checkpoints."""
    while not warden_is_gone(plan):
        try:
            time.sleep(0.2)
        except BaseException:  # a handler of the script's, such as torch's for a dead worker
            continue
    os._exit(1)
