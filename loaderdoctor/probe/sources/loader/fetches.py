"""Times each fetch, in whichever process or thread it runs."""

from __future__ import annotations

import contextlib
from time import perf_counter_ns
from typing import Any, Callable

from ...core import clocks
from ...core.affinity import MaskWatch
from ...core.recorder import observer, recorder
from ...core.sharding import worker_info
from ...protocol.marks import COLLATING, READING, WATCHED, marked
from ...protocol.plan import DIAGNOSE, Plan
from ...protocol.rows import IN_WORKER, FetchRow, QuickFetchRow
from ...watch import calibration
from ...watch.loops import PASS_ATTRIBUTE
from ...watch.worker_log import WorkerLog
from .contents import Contents
from .first_fetches import FirstFetches

_PLAIN = contextlib.nullcontext()
# Splitting a fetch's time takes six system calls, so of many short fetches most get their wall time only.
_SPLIT_FIRST, _SPLIT_EVERY, _SHORT_NS, _ODD_NS = 128, 64, 1_000_000, 10_000_000
_fetches, _quick_fetches = recorder.queue_of(FetchRow), recorder.queue_of(QuickFetchRow)


class _StampedCollate:
    """Marks the moment between reading and collating, and keeps the samples for a look afterwards."""

    def __init__(self, collate: Callable[[Any], Any], pass_id: int) -> None:
        self.collate = collate
        setattr(self, WATCHED, collate)
        self.pass_id = pass_id
        self.began = clocks.Stamp(0, 0, 0)
        self.samples: Any = None
        self.is_splitting = True
        self.has_fetched = False
        self.to_split = _SPLIT_FIRST
        self.to_skip = self.skipped = 0

    @marked(COLLATING)
    def __call__(self, samples: Any) -> Any:
        if self.is_splitting:
            self._stamp(samples)
        return self.collate(samples)

    @observer  # it runs beneath the original fetch, where an error would pass for the script's
    def _stamp(self, samples: Any) -> None:
        self.samples = samples
        self.began = clocks.stamp()


class FetchTimer:
    def __init__(self, plan: Plan, masks: MaskWatch) -> None:
        self._log = WorkerLog(plan, masks)
        self._contents = Contents(plan) if plan.mode == DIAGNOSE else None
        self._first_fetches = FirstFetches()
        self._calibration = calibration.Alongside() if plan.calibrates else None

    @marked(READING)
    def fetch(self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        collate = fetcher.collate_fn
        if type(collate) is _StampedCollate and collate.to_skip:
            collate.to_skip -= 1
            collate.skipped += 1
            collate.is_splitting = False
            started = perf_counter_ns()
            batch = original(fetcher, indices)
            wall = perf_counter_ns() - started
            _quick_fetches.append(QuickFetchRow(collate.pass_id, started, wall))
            if wall > _ODD_NS:
                collate.to_skip, collate.to_split = 0, _SPLIT_FIRST
            return batch
        pass_id = getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER if worker_info() else None)
        if pass_id is None:
            return original(fetcher, indices)
        if not isinstance(collate, _StampedCollate):
            collate = fetcher.collate_fn = _StampedCollate(collate, pass_id)
        collate.is_splitting = True
        context: Any = _PLAIN
        if self._contents is not None:
            self._contents.count_skipped(collate.skipped)
            indices, context = self._contents.before(fetcher, pass_id, indices)
            if not collate.has_fetched:
                context = self._first_fetches.watched(pass_id, context)
        collate.has_fetched = True
        with context:
            read_before, began = clocks.bytes_from_disk(), clocks.stamp()
            batch = original(fetcher, indices)
            ended, middle = clocks.stamp(), collate.began
            from_disk = clocks.bytes_from_disk() - read_before
        _fetches.append(FetchRow(pass_id, began.wall, *middle.since(began), *ended.since(middle), from_disk))
        if self._contents is not None:
            self._contents.after(fetcher, pass_id, began.wall, indices, collate.samples)
        if self._calibration is not None:
            self._calibration.after_fetch(ended.wall, ended.cpu - began.cpu)
        if pass_id == IN_WORKER:
            self._log.after_work(ended.wall)
        collate.samples, collate.skipped = None, 0
        collate.to_split -= 1
        is_short = collate.to_split <= 0 and ended.wall - began.wall < _SHORT_NS
        if is_short and (self._contents is None or self._contents.may_skip(fetcher)):
            collate.to_skip = _SPLIT_EVERY - 1
        return batch
