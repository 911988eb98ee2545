"""Times the training thread's waits on a queue that other threads or processes fill."""

from __future__ import annotations

import sys
from _thread import get_ident
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..core.hooks import around
from ..core.recorder import on_fork
from ..core.sharding import worker_info
from ..protocol.marks import OWN_WORK, is_machinery, is_user_file, marked
from ..protocol.plan import DIAGNOSE, TIME
from ..protocol.rows import CALL_WAIT
from ..watch.loops import Pass
from ..watch.plain_source import NO_SETTINGS, PlainSource

if TYPE_CHECKING:
    from ..context import Probe


def install(probe: Probe, module: Any) -> None:
    if probe.plan.mode not in (DIAGNOSE, TIME):
        return
    passes: dict[tuple[CodeType, int], Pass] = {}
    on_fork(passes.clear)
    probe.at_next_phase.append(passes.clear)

    @marked(OWN_WORK)
    def get(original: Any, queue: Any, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(2)
        if not _is_the_loop(probe, caller.f_code.co_filename):
            return original(queue, *args, **kwargs)
        watcher, place = probe.watcher, (caller.f_code, caller.f_lineno)
        if place not in passes:
            name = type(queue).__name__
            current = passes[place] = PlainSource(watcher, "queue", name, name).begin_pass(None)
            watcher.enter(current)
            watcher.started(current, NO_SETTINGS, [])
        current = passes[place]
        watcher.enter(current)
        try:
            batch = original(queue, *args, **kwargs)
        except Exception:  # a timeout was a wait too
            watcher.record(current, CALL_WAIT, 0)
            raise
        finally:
            watcher.leave()
        watcher.after_batch(current, batch)
        return batch

    around(module.Queue, "get", get)


def _is_the_loop(probe: Probe, file: str) -> bool:
    """Libraries use queues for their own ends, so theirs count only once the script trains."""
    if is_machinery(file) or worker_info() is not None:
        return False
    if not is_user_file(file) and "watcher" not in vars(probe):
        return False
    watcher = probe.watcher
    is_in_a_call = watcher.inside is not None and watcher.inside.loop.thread in (0, get_ident())
    if get_ident() != watcher.training_thread or is_in_a_call:
        return False
    if is_user_file(file):
        # A child that takes its orders from a queue is a worker.
        multiprocessing = sys.modules.get("multiprocessing")
        return bool(watcher.steps) or multiprocessing is None or multiprocessing.parent_process() is None
    return bool(watcher.steps)
