"""What any worker process records about itself, whether a loader's or a pool's."""

from __future__ import annotations

import os

from ..core import clocks
from ..core.affinity import MaskWatch
from ..core.native_pools import native_pools
from ..core.recorder import observer, on_exit, recorder
from ..protocol.plan import Plan
from ..protocol.rows import IN_WORKER
from . import looking


class WorkerLog:
    def __init__(self, plan: Plan, masks: MaskWatch) -> None:
        self._plan = plan
        self._masks = masks
        self._pid = self._jobs = 0

    @observer
    def after_work(self, now: int) -> None:
        if self._pid != os.getpid():
            self._pid, self._jobs = os.getpid(), 0
            self._masks.check()
            looking.allow_tracing(self._plan)
            recorder.emit(native_pools(self._plan.threadpoolctl).process_facts())
            on_exit(self._flush)
        self._jobs += 1
        looking.is_looking()
        # After 1, 2, 4... jobs too: a worker may be killed before its first quarter of a second is over.
        if now >= recorder.flush_due or self._jobs & (self._jobs - 1) == 0:
            self._flush()

    def _flush(self) -> None:
        clocks.record_usage(IN_WORKER)
        recorder.flush()
