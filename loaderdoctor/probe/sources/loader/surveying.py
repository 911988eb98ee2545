"""Surveys a loader's dataset as it is before its first fetch.

Which loader needs a survey is known only later. So a spare copy of the script is forked there, and waits.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback
import zlib
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from ...core.plans import is_gone
from ...core.recorder import is_touched, recorder, touch
from ...core.sharding import worker_info
from ...inspect.handles import positions_kept, saved_positions
from ...inspect.loaders import is_stream
from ...protocol import events
from ...protocol.marks import is_user_file
from ...protocol.plan import SURVEY
from ...watch.loops import KnownLoader
from .inspection import in_throwaway_process
from .loader_watch import LoaderWatch
from .new_iterators import steer_new_iterators

if TYPE_CHECKING:
    from ...context import Probe

_MOST_SPARES = 3
_POLL_SECONDS = 0.1


def install(probe: Probe, module: Any, watch: LoaderWatch) -> None:
    """For the first phase of a process. In a later one, the first fetch may be past."""
    seen: set[str] = set()

    def survey_here(original: Any, iterator: Any, loader: Any) -> None:
        if worker_info() is None and (known := watch.registry.know(loader)).key == probe.plan.loader:
            _survey(loader, known)
            probe.watcher.stop(None, None, may_go_on=False)
        original(iterator, loader)

    def fork_a_spare(original: Any, loader: Any) -> Any:
        if worker_info() is None and not is_stream(loader) and len(seen) < _MOST_SPARES:
            began, known = perf_counter_ns(), watch.registry.know(loader)
            if known.key not in seen and not _has_other_threads_of_the_users():
                _fork_a_spare(probe, loader, known)
                watch.note_inspection(perf_counter_ns() - began)
            seen.add(known.key)
        return original(loader)

    if probe.plan.mode == SURVEY:
        probe.hooks.steer(module._BaseDataLoaderIter, "__init__", survey_here)
    elif probe.plan.keeps_spares:
        steer_new_iterators(probe.hooks, module.DataLoader, fork_a_spare)


def _has_other_threads_of_the_users() -> bool:
    """A fork has none of them, so it could not tell what they may change later."""
    others = (frame for number, frame in sys._current_frames().items() if number != threading.get_ident())
    frames = (frame for innermost in others for frame, _ in traceback.walk_stack(innermost))
    return any(is_user_file(frame.f_code.co_filename) for frame in frames)


def _fork_a_spare(probe: Probe, loader: Any, known: KnownLoader) -> None:
    sign, script = f"spare-{zlib.crc32(known.key.encode())}", os.getpid()
    if is_touched(sign):  # by another rank
        return
    touch(sign)

    def leave_it_behind() -> None:
        """As a grandchild, it is neither sampled with the script nor met by its `os.wait`."""
        if os.fork() == 0:
            _wait_and_survey(probe, loader, known, script)

    in_throwaway_process(leave_it_behind)


def _wait_and_survey(probe: Probe, loader: Any, known: KnownLoader, script: int) -> None:
    recorder.emit(events.Spare(key=known.key))
    rewind = saved_positions()
    while not any(plan.mode == SURVEY and plan.loader == known.key for plan in probe.plans.sent()):
        if is_gone(script):
            return
        time.sleep(_POLL_SECONDS)
    sys.modules["torch"].set_num_threads(1)  # OpenMP hangs after a fork.
    with positions_kept():  # The script goes on afterwards, and shares them.
        rewind()
        _survey(loader, known)
    recorder.emit(events.Done(goes_on=True))


def _survey(loader: Any, known: KnownLoader) -> None:
    from ...survey import survey  # It takes a while to import.

    try:
        recorder.emit(survey(loader, known.created))
    except Exception:
        recorder.emit(events.SurveyFailed(error=traceback.format_exc()))
