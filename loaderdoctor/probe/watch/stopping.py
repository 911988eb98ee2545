"""Policies for when a run stops, apart from what is observed in it."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterable
from typing import NoReturn

from ..core.recorder import is_touched, recorder
from ..inspect import script_text
from ..protocol import events
from ..protocol.folder import RANKS_FILE
from ..protocol.plan import AUDIT, AUDITED_BATCHES, DIAGNOSE, TIME, Plan
from .loops import Loop

_EPOCHS_TO_GIVE_UP = 3
_FEWEST_STEPS = 10


class NeverStop:
    """The policy of only observing, as in a live process, whose segments are ended by whoever feeds them."""

    def stops_after_call(self, loop: Loop, loops: Iterable[Loop]) -> bool:
        return False

    def stops_before_pass(self, loop: Loop) -> bool:
        return False

    def stops_without_loop(self) -> bool:
        return False


class StopWhenSeenEnough(NeverStop):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._may_load_later = functools.cache(script_text.mentions_loading)
        self._loopless_steps = 0
        self._loopless_since = self._report_due = 0.0

    def stops_after_call(self, loop: Loop, loops: Iterable[Loop]) -> bool:
        return self._has_seen_enough(loop) or self._gives_up(loop, loops)

    def _has_seen_enough(self, loop: Loop) -> bool:
        """For a settled loop. The end of a pass that is near is worth waiting for."""
        window, current = loop.window, loop.current
        if window is None or current is None or loop.full_at is None:
            return False
        if loop.loader.kind.sends_tasks:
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

    def _gives_up(self, loop: Loop, loops: Iterable[Loop]) -> bool:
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

    def stops_without_loop(self) -> bool:
        """At each backward pass before any loop. Such a script would train until the budget ends."""
        now, self._loopless_steps = time.monotonic(), self._loopless_steps + 1
        self._loopless_since = self._loopless_since or now
        if self.plan.mode != DIAGNOSE or self._loopless_steps < _FEWEST_STEPS or now < self._report_due:
            return False
        self._report_due = now + 1
        recorder.emit(events.TrainsWithoutLoop(step_count=self._loopless_steps))
        # Another rank may load for all of them.
        waited = now - self._loopless_since >= self.plan.linger_seconds / 2
        return waited and not self._may_load_later() and not is_touched(RANKS_FILE)


def stop_policy(plan: Plan) -> NeverStop:
    return NeverStop() if plan.live else StopWhenSeenEnough(plan)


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
