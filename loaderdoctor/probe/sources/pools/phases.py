"""Lets a script whose loop keeps sending tasks to a pool go on under the next plan.

The phase ends as the loop takes a result. The pool finishes its tasks, and is built again in the same object.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.recorder import is_touched
from ...protocol.folder import RANKS_FILE
from ...protocol.plan import AUDIT
from .pool import Pool

if TYPE_CHECKING:
    from ...context import Probe

_FEWEST_WAVES = 2  # With fewer, most of the run's tasks may have been sent already.


def can_go_on(probe: Probe, pools: list[Pool]) -> bool:
    watcher, settled = probe.watcher, probe.watcher.tour.settled
    if probe.plan.mode == AUDIT or is_touched(RANKS_FILE) or settled is None or settled.waves < _FEWEST_WAVES:
        return False
    kinds = (loop.loader.kind for loop in watcher.loops.values())
    if not all(kind.name == "pool" or kind.is_last_resort for kind in kinds):
        return False
    return all(pool.latest is not None and not _has_marked_this_process(pool) for pool in pools)


def _has_marked_this_process(pool: Pool) -> bool:
    """An initializer that was written for a process of its own has run in the script's."""
    return (
        pool.has_initializer and "executor" in pool.plan.settings and pool.settings["executor"] != "process"
    )


def renew(pool: Pool) -> None:
    assert pool.latest is not None
    reference, own_class, renewal = pool.latest
    instance = reference()
    if instance is not None and renewal.finish(instance):
        instance.__class__ = own_class
        renewal.initialise(instance)
