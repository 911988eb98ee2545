"""Notices when this process's CPU mask narrows, and what narrowed it."""

from __future__ import annotations

import os
from typing import Any

from ..protocol import events
from ..protocol.marks import is_user_file
from ..protocol.plan import AFFINITY_VARIABLES
from .imports import ImportWatch
from .recorder import observer, recorder
from .sites import stack, user_site


def current_mask() -> list[int] | None:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None


class MaskWatch:
    def __init__(self) -> None:
        self.mask = current_mask()

    def install(self, imports: ImportWatch) -> None:
        if self.mask is None:
            return
        imports.before_any = self.check
        set_affinity = os.sched_setaffinity

        def sched_setaffinity(pid: int, mask: Any, /) -> None:
            self.check()
            set_affinity(pid, mask)
            self.check("os.sched_setaffinity")

        os.sched_setaffinity = sched_setaffinity

    @observer
    def check(self, call: str | None = None) -> None:
        before, self.mask = self.mask, current_mask()
        if before is None or self.mask is None or len(self.mask) >= len(before):
            return
        package = None if call else _package_being_imported()
        recorder.emit(
            events.Narrowed(
                mask=self.mask,
                by=call or (f"import {package}" if package else None),
                site=user_site() if call or package else None,
                variables={} if call else {n: os.environ[n] for n in AFFINITY_VARIABLES if n in os.environ},
            )
        )


def _package_being_imported() -> str | None:
    names = [
        str(frame.f_globals.get("__name__"))
        for frame in stack()
        if frame.f_code.co_name == "<module>" and not is_user_file(frame.f_code.co_filename)
    ]
    packages = [name.partition(".")[0] for name in names if not name.startswith("_")]
    return packages[-1] if packages else None
