"""Policies for when a run stops, apart from what is observed in it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import NoReturn

from ..core.plans import warden_is_gone
from ..protocol.plan import DIAGNOSE, TIME, Plan
from .loops import Loop

_EPOCHS_TO_GIVE_UP = 3
_NO_WAIT = 0.1  # of the time
_STAY_FOR_A_STREAM = 0.5  # of the time to linger, where the loop does not wait for it


class PhaseOver(BaseException):
    """Unwinds the hooks of a phase, up to the call in which the script waits for the next plan."""


class NeverStop:
    """The policy of only observing, as in a live process, whose segments are ended by whoever feeds them."""

    def stops_after_call(self, loop: Loop, loops: Iterable[Loop]) -> bool:
        return False

    def stops_before_pass(self, loop: Loop) -> bool:
        return False


class StopWhenSeenEnough(NeverStop):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def stops_after_call(self, loop: Loop, loops: Iterable[Loop]) -> bool:
        return self._has_seen_enough(loop) or self._gives_up(loop, loops)

    def _has_seen_enough(self, loop: Loop) -> bool:
        """For a settled loop. The end of a pass that is near is worth waiting for."""
        window, current = loop.window, loop.current
        if window is None or current is None or loop.full_at is None:
            return False
        if loop.loader.kind.sends_tasks or loop.loader.kind.is_last_resort:
            return True  # it has no epoch to wait for
        watching = self.plan.mode == DIAGNOSE
        allowed = self.plan.linger_seconds if watching else window.seconds / 2
        left = allowed - (window.now - loop.full_at)
        if self.plan.mode == DIAGNOSE and window.passes_ended > current.ended:
            return current.ended or left <= 0 or current.batches >= window.head + 2  # of a second epoch
        if current.ended:
            return not watching  # the next iter() shows that there is another epoch
        if window.passes_ended:
            return True
        if loop.endless_epoch and self.plan.mode == DIAGNOSE:
            to_go = loop.endless_epoch + 2 - current.batches
            return to_go <= 0 or window.time_for(to_go) > max(left, 0)
        if current.length is None or current.batches > current.length:
            is_fed = self.plan.is_thorough and loop.waited / 1e9 < _NO_WAIT * (window.now - window.began)
            return not watching or left <= (1 - _STAY_FOR_A_STREAM) * allowed * is_fed
        return not current.is_cut and window.time_for(current.length - current.batches) > max(left, 0)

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


def stop_policy(plan: Plan) -> NeverStop:
    return NeverStop() if plan.live else StopWhenSeenEnough(plan)


def park(plan: Plan) -> NoReturn:
    """Wait to be killed. Raising would run the script's `finally` blocks, which save checkpoints."""
    while not warden_is_gone(plan):
        try:
            time.sleep(0.2)
        except BaseException:  # a handler of the script's, such as torch's for a dead worker
            continue
    os._exit(1)
