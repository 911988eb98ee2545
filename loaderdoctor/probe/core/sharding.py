"""Notices whether a dataset ever asks which worker it is in. One that never asks cannot split a stream."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from ..protocol import events
from .recorder import observer, recorder


def install(worker_module: Any, shown: Callable[[Any], Any]) -> None:
    """`shown` gives what the script gets in place of a worker's info."""
    original = worker_module.get_worker_info
    told_by = 0

    @observer
    def note_caller() -> None:
        nonlocal told_by
        caller = sys._getframe(3).f_globals.get("__name__", "")
        if not caller.startswith("torch.utils.data._utils"):  # collation asks too
            told_by = os.getpid()
            recorder.emit(events.AskedWorker())

    @functools.wraps(original)
    def get_worker_info() -> Any:
        info = original()
        if info is not None and told_by != os.getpid():
            note_caller()
        return shown(info)

    worker_module.get_worker_info = get_worker_info


def worker_info() -> Any:
    """The probe's own way to ask."""
    return getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
