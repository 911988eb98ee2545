"""Wraps a pool's task, to time it or audit it wherever it runs."""

from __future__ import annotations

import functools
import os
from time import perf_counter_ns
from typing import Any

from ... import context
from ...audit import task_audit
from ...core import clocks
from ...core.hooks import routed
from ...core.recorder import Fuse, observer, recorder
from ...inspect.pickles import measure_pickle
from ...protocol import events
from ...protocol.marks import READING, marked
from ...protocol.parts import Tag
from ...protocol.plan import AUDIT, DIAGNOSE, TIME
from ...protocol.rows import PACK_ARGUMENTS, PACK_RESULT, UNPACK_ARGUMENTS, UNPACK_RESULT, TaskRow
from ...watch.worker_log import WorkerLog
from . import transfers

# Timing costs a few microseconds, so only some of the shortest tasks are timed.
_SHORT_NS, _ONE_IN = 100_000, 32
_sized: set[Tag] = set()
_TIMING, _AUDITING = Fuse(), Fuse(voids_trial=True)


@functools.cache
def _worker_log() -> WorkerLog:
    assert context.probe is not None
    return WorkerLog(context.probe.plan, context.probe.masks)


class Task:
    def __init__(self, function: Any, tag: Tag, sent: int | None = None, pickled: bool = False) -> None:
        self.function = function
        self.tag = tag
        self.sent = perf_counter_ns() if sent is None else sent
        self.pickled = pickled
        self.mode = context.probe.plan.mode if context.probe else TIME
        self.skipped = self.to_skip = self.timed = 0

    def __reduce__(self) -> tuple[Any, ...]:
        transfers.mark(self.tag, PACK_ARGUMENTS)
        return _task_arrives, (self.function, self.tag, self.sent)

    @marked(READING)
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.skipped < self.to_skip:
            self.skipped += 1
            return self.function(*args, **kwargs)
        hook, fuse = (self._audit, _AUDITING) if self.mode == AUDIT else (self._time, _TIMING)
        return routed(self.function, hook, fuse)(*args, **kwargs)

    def _audit(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return task_audit.run(original, self.function, args, kwargs, self.tag, self.tag[0] != os.getpid())

    def _time(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        began = clocks.stamp()
        result = original(*args, **kwargs)
        ended = clocks.stamp()
        opens_message = self.timed == 0
        row = TaskRow(*self.tag, self.sent, began.wall, *ended.since(began), self.skipped + 1, opens_message)
        recorder.queue_of(TaskRow).append(row)
        self.timed, self.skipped = self.timed + 1, 0
        self.to_skip = min(self.timed, _ONE_IN) if row.wall < _SHORT_NS else 0
        if self.tag[0] != os.getpid():
            if self.mode == DIAGNOSE and self.tag not in _sized:
                _record_sizes(self.tag, (self.function if self.pickled else None, args, kwargs), result)
            _worker_log().after_work(ended.wall)
        return _Result(self.tag, result) if self.pickled and opens_message else result


class _Result:
    """Unpickles as the value itself."""

    def __init__(self, tag: Tag, value: Any) -> None:
        self.tag = tag
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        transfers.mark(self.tag, PACK_RESULT)
        return _result_arrives, (self.tag, self.value)


_time_transfers = observer(transfers.install)


def _task_arrives(function: Any, tag: Tag, sent: int) -> Task:
    task = Task(function, tag, sent, pickled=True)
    if task.mode == DIAGNOSE:
        _time_transfers()
        transfers.mark(tag, UNPACK_ARGUMENTS)
    return task


def _result_arrives(tag: Tag, value: Any) -> Any:
    transfers.mark(tag, UNPACK_RESULT)
    return value


@observer
def _record_sizes(tag: Tag, arguments: Any, result: Any) -> None:
    _sized.add(tag)
    sizes = (measure_pickle({"value": value}) for value in (arguments, result))
    sent, returned = (size["copied"] + size["shared"] for size in sizes)
    recorder.emit(events.TaskSizes(tag=tag, arguments=sent, result=returned))
