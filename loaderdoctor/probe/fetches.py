"""Times each fetch, in whichever process or thread it runs."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from . import clocks
from .affinity import MaskWatch
from .contents import Contents
from .protocol import DIAGNOSE, IN_WORKER, Plan
from .recorder import recorder
from .sharding import worker_info
from .worker_log import WorkerLog

PASS_ATTRIBUTE = "_loaderdoctor_pass"
_PLAIN = contextlib.nullcontext()
_fetches = recorder.rows["fetches"]


class _StampedCollate:
    """Marks the moment between reading and collating, and keeps the samples for a look afterwards."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate
        self.began = (0, 0, 0)
        self.samples: Any = None

    def __call__(self, samples: Any) -> Any:
        self.samples = samples
        self.began = clocks.stamp()
        return self.collate(samples)


class FetchTimer:
    def __init__(self, plan: Plan, masks: MaskWatch) -> None:
        self._log = WorkerLog(plan, masks)
        self._contents = Contents() if plan.mode == DIAGNOSE else None

    def fetch(self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        pass_id = getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER if worker_info() else None)
        if pass_id is None:
            return original(fetcher, indices)
        collate = fetcher.collate_fn
        if not isinstance(collate, _StampedCollate):
            collate = fetcher.collate_fn = _StampedCollate(collate)
        context = _PLAIN
        if self._contents is not None:
            indices, context = self._contents.before(fetcher, pass_id, indices)
        with context:
            began = clocks.stamp()
            batch = original(fetcher, indices)
            ended, middle = clocks.stamp(), collate.began
        _fetches.append(
            (
                *(pass_id, began[0]),
                *(middle[0] - began[0], middle[1] - began[1], middle[2] - began[2]),
                *(ended[0] - middle[0], ended[1] - middle[1], ended[2] - middle[2]),
            )
        )
        if self._contents is not None:
            self._contents.after(fetcher, pass_id, began[0], indices, collate.samples)
        if pass_id == IN_WORKER:
            self._log.after_work(ended[0])
        collate.samples = None
        return batch
