"""Which loop is the one to measure, and when it has been timed for long enough."""

from __future__ import annotations

import functools
from collections.abc import Collection

from ..inspect import script_text
from ..protocol.plan import TIME, Plan
from .loops import Loop

# How long a loop that shows no backward pass may delay the search for the training loop.
_PATIENCE_SECONDS = 120
_expects_later_loop = functools.cache(script_text.expects_later_loop)


def is_settled(plan: Plan, loop: Loop, loops: Collection[Loop]) -> bool:
    window = loop.window
    if window is None or not window.is_full():
        return False
    lingered = window.now - window.began >= plan.linger_seconds
    lacks_waves = loop.loader.kind.sends_tasks and loop.waves < plan.waves
    if lacks_waves and (plan.mode == TIME or not lingered):
        return False
    if loop.chosen or plan.loop or plan.pick:
        return loop.chosen
    if not lingered and any(_outweighs(other, loop) for other in loops):
        return False
    if loop.trains:
        return True
    has_loader = any(other.loader.kind.has_dataset for other in loops)
    return (
        not _expects_later_loop(loop.loader.kind.sends_tasks and not has_loader)
        or window.now - window.began >= _PATIENCE_SECONDS
    )


def _outweighs(other: Loop, loop: Loop) -> bool:
    """A loader may only name the files that a pool decodes, or a pool only write the logs."""
    if (
        other.window is None
        or loop.window is None
        or (other.loader.kind.has_dataset and loop.loader.kind.has_dataset)
    ):
        return False
    side_by_side = other.window.now > loop.window.warm and other.trains >= loop.trains

    def weight(one: Loop) -> float:  # a watched iterable includes the wait of whatever it wraps
        return one.waited / (2 if one.loader.kind.wraps_others else 1)

    return side_by_side and weight(other) > weight(loop)
