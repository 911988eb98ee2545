"""When a run has seen enough, and how it then stops."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import Callable, NoReturn

from .audit import AUDITED_BATCHES
from .loops import Loop
from .protocol import AUDIT, DIAGNOSE, Plan

# How long a loop that shows no backward pass may delay the search for the training loop.
_PATIENCE_SECONDS = 120
_EPOCHS_TO_GIVE_UP = 3


class StopRule:
    def __init__(self, plan: Plan, mentions_training: Callable[[], bool]) -> None:
        self.plan = plan
        self._mentions_training = mentions_training
        self._expects_training: bool | None = None

    def is_settled(self, loop: Loop) -> bool:
        """Whether this is the loop to measure, and it has been timed for long enough."""
        window = loop.window
        if window is None or not window.is_full():
            return False
        if loop.chosen or self.plan.loop or self.plan.pick:
            return loop.chosen
        if loop.trains:
            return True
        if self._expects_training is None:
            self._expects_training = self._mentions_training()
        return not self._expects_training or window.now - window.began >= _PATIENCE_SECONDS

    def stops_after_call(self, loop: Loop) -> bool:
        """For a settled loop. The end of a pass that is near is worth waiting for."""
        window, current = loop.window, loop.current
        if window is None or current is None or loop.full_at is None:
            return False
        watching = self.plan.mode in (DIAGNOSE, AUDIT)
        allowed = self.plan.linger_seconds if watching else window.seconds / 2
        left = allowed - (window.now - loop.full_at)
        if self.plan.mode == AUDIT and window.passes_ended > current.ended:
            wanted = min(AUDITED_BATCHES, window.head + window.needed)
            is_map = loop.loader.samples is not None
            return current.ended or left <= 0 or (is_map and current.batches >= wanted)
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
        return self.plan.mode != AUDIT or loop.window.passes_ended >= 2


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
