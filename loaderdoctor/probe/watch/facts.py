"""What is recorded about a loop and its process once, or now and then."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from typing import Any

from ..core.native_pools import native_pools
from ..core.recorder import observer, recorder
from ..inspect.pickles import measure_pickle
from ..protocol import events
from ..protocol.plan import DIAGNOSE, Plan
from ..script import keeping, scopes
from ..values.fingerprint import devices, leaves
from ..values.kinds import is_tensor
from ..values.sizes import byte_size
from .loops import Loop, Pass, thread_number

_MAX_SCHEDULES = _MANY_DESCRIPTORS = 32


@observer
def record_first_batch(plan: Plan, loop: Loop, batch: Any, loops_so_far: int) -> None:
    loop.thread, torch = get_ident(), sys.modules.get("torch")
    loop.takes_with_gradients = torch is None or torch.is_grad_enabled()
    begin_schedule(plan, loop, loops_so_far)
    first = events.FirstBatch(
        loop=loop.key, devices=devices(batch), size=byte_size(batch), thread=thread_number()
    )
    if plan.mode == DIAGNOSE and loop.current and loop.current.in_processes:
        first.tensors = sum(map(is_tensor, leaves(batch)))
        first.pickled = measure_pickle({"": batch})["copied"]
    recorder.emit(first)


@observer
def begin_schedule(plan: Plan, loop: Loop, loops_so_far: int) -> None:
    if plan.mode == DIAGNOSE and loops_so_far <= _MAX_SCHEDULES and loop.window is not None:
        loop.schedule.begin(loop.window.batches)


@observer
def record_schedule(loop: Loop) -> None:
    if loop.window is not None and (schedule := loop.schedule.finish(loop.key, loop.window.batches)):
        recorder.emit(schedule)


@observer
def record_descriptors(plan: Plan, current: Pass) -> None:
    if plan.mode == DIAGNOSE and sys.platform == "linux":
        import resource

        count, limit = len(os.listdir("/proc/self/fd")), resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        found = events.Descriptors(pass_id=current.id, batches=current.batches, count=count, limit=limit)
        loop = current.loop
        loop.first_descriptors = loop.first_descriptors or count
        if count > loop.first_descriptors + _MANY_DESCRIPTORS and not loop.was_searched_for_keeping:
            found.keeping, loop.was_searched_for_keeping = (
                keeping.keeping_line(scopes.loops_in_progress()),
                True,
            )
        recorder.emit(found)


@observer
def record_process(plan: Plan) -> None:
    recorder.emit(native_pools(plan.threadpoolctl).process_facts())
