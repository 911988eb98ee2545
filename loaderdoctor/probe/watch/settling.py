"""Which loop is the one to measure, and when it has been timed for long enough."""

from __future__ import annotations

import functools
from collections.abc import Collection

from ..core.recorder import is_touched
from ..protocol.folder import LOADING_FILE
from ..protocol.pacing import COSTLY_WAIT
from ..protocol.plan import TIME, Plan
from ..script import script_text
from .loops import Loop
from .window import Window

# How long a loop that shows no backward pass may delay the search for the training loop.
_PATIENCE_SECONDS = 120
_REACH_WINDOWS, _WINDOWS_TO_LOOK = 6, 2
_mentions_loading = functools.cache(script_text.mentions_loading)
expects_later_loop = functools.cache(script_text.expects_later_loop)


def is_settled(plan: Plan, loop: Loop, loops: Collection[Loop]) -> bool:
    window, kind = loop.window, loop.loader.kind
    if window is None or not (window.is_full() or (kind.sends_tasks and 0 < plan.batches <= window.batches)):
        return False
    lingered = window.now - window.began >= plan.linger_seconds
    lacks_waves = kind.sends_tasks and loop.waves < plan.waves
    if lacks_waves and (plan.mode == TIME or not lingered):
        return False
    if loop.chosen or plan.loop or plan.pick:
        return loop.chosen and _is_sure(plan, loop, window)
    if not kind.has_batches:
        return _steps_stand_alone(plan, window, loops) and _is_sure(plan, loop, window)
    if any(other.full_at is not None or _outweighs(plan, other, loop, lingered) for other in loops):
        return False
    if not loop.trains:
        has_loader = any(other.loader.kind.has_dataset for other in loops)
        may_prepare = (kind.sends_tasks or kind.is_last_resort) and not has_loader
        if expects_later_loop(may_prepare) and window.now - window.began < _PATIENCE_SECONDS:
            return False
    return _is_sure(plan, loop, window)


def _is_sure(plan: Plan, loop: Loop, window: Window) -> bool:
    """What the loop does at every so many steps is waited for, if it can be seen twice in good time."""
    if not plan.is_thorough:
        return True
    length = loop.schedule.turns or (loop.current.length if loop.current else None)
    is_ending = loop.schedule.is_only_pass and length is not None
    if is_ending and window.time_for((length or 0) - window.batches) < _WINDOWS_TO_LOOK * window.seconds:
        return True  # or the script would end before it was looked into
    if plan.calibrates:  # a check gets sure by more runs. It waits only for what may be an evaluation, once.
        return not plan.linger_seconds or window.batches >= _batches_to_see(loop, window, times=1)
    return window.is_sure(_batches_to_see(loop, window, times=2))


def _batches_to_see(loop: Loop, window: Window, times: int) -> int:
    counts = (times * one["every"] * loop.rhythm.batches_a_step + 2 for one in loop.schedule.recurring)
    in_reach = (count for count in counts if window.time_for(count) <= _REACH_WINDOWS * window.seconds)
    return max(in_reach, default=0)


def _steps_stand_alone(plan: Plan, window: Window, loops: Collection[Loop]) -> bool:
    """Steps without a batch may be a warm-up, or many updates on one rollout. Only time tells."""
    sources = [other for other in loops if other.loader.kind.has_batches]
    if not sources and is_touched(LOADING_FILE):
        return False  # another process loads for this one
    if any(other.is_under_way for other in sources):
        patience = plan.linger_seconds
    else:
        patience = plan.linger_seconds / 3 if sources or _mentions_loading() else 0
    return window.now - window.began >= patience


def _costs_much(loop: Loop) -> bool:
    return loop.window is not None and loop.waited / 1e9 >= COSTLY_WAIT * (
        loop.window.now - loop.window.began
    )


def _claim(loop: Loop) -> tuple[int, bool, int]:
    """Where no wait costs much, a short loader that is cycled on the side yields to the main one."""
    is_cycled = loop.window is not None and loop.window.passes_ended > 1
    return loop.waited * _costs_much(loop), not is_cycled, loop.waited


def _outweighs(plan: Plan, other: Loop, loop: Loop, lingered: bool) -> bool:
    """A loader may only name the files that a pool decodes, or a pool only write the logs."""
    if other is loop or other.window is None or loop.window is None:
        return False
    theirs, ours = other.loader.kind, loop.loader.kind
    if other.window.now <= loop.window.warm or other.trains < loop.trains or theirs.is_last_resort:
        return False
    if theirs.has_dataset and other.thread != loop.thread and not ours.has_dataset:
        return other.is_under_way  # this loop only hands on what that loader reads
    if theirs.has_dataset and ours.has_dataset:
        is_zipped = plan.is_thorough and other.is_under_way and other.window.batches > loop.window.batches / 4
        if plan.calibrates:  # a check must come to the same loop on both sides, whichever window fills first
            return is_zipped and other.window.began < loop.window.began
        is_beside = plan.is_thorough and other.is_under_way and other.trains and _costs_much(other)
        return (is_zipped or is_beside) and not lingered and _claim(other) > _claim(loop)
    if ours.has_dataset and other.thread != loop.thread:
        return False

    def weight(one: Loop) -> float:  # a watched iterable includes the wait of whatever it wraps
        return one.waited / (2 if one.loader.kind.wraps_others else 1)

    return not lingered and weight(other) > weight(loop)
