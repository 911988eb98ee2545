"""Applies a plan's settings. The user's loader is never changed: a shallow copy is iterated in its place."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from typing import Any, Callable

from .native_pools import native_pools
from .protocol import AUDIT, Plan

_LOADER_ATTRIBUTES = ("num_workers", "persistent_workers", "prefetch_factor", "pin_memory")


class WorkerSetup:
    """A picklable worker_init_fn, because a fork server keeps the environment that it started with."""

    audited = False  # true in a worker whose data is being audited

    def __init__(self, plan: Plan, inner: Callable[[int], None] | None) -> None:
        self.plan = plan
        self.inner = inner

    def __call__(self, worker_id: int) -> None:
        if self.inner is not None:
            self.inner(worker_id)
        _apply_to_process(self.plan, in_worker=True)
        WorkerSetup.audited = self.plan.mode == AUDIT


def _apply_to_process(plan: Plan, in_worker: bool) -> None:
    if "cpu_affinity" in plan.settings:
        os.sched_setaffinity(0, plan.settings["cpu_affinity"])
    threads = plan.settings.get("worker_threads" if in_worker else "main_threads")
    if threads is not None:
        native_pools(plan.threadpoolctl).limit(threads, in_worker)


class Overrides:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.applied = False
        self._persistent: dict[int, Any] = {}

    def shadow(self, loader: Any) -> Any:
        if not self.applied:
            self.applied = True
            _apply_to_process(self.plan, in_worker=False)
        shadow = self._persistent.get(id(loader))
        if shadow is None:
            shadow = object.__new__(type(loader))
        iterator = vars(shadow).get("_iterator")
        # Through vars(): some attributes refuse to be set on a finished loader.
        vars(shadow).update(vars(loader), _iterator=iterator)
        vars(shadow).update(self._attributes(shadow))
        if self.plan.settings.get("executor") == "process":  # the script's own loader may use threads
            plain = sys.modules["torch.utils.data.dataloader"].DataLoader._get_iterator
            vars(shadow)["_get_iterator"] = functools.partial(plain, shadow)
        if shadow.persistent_workers and id(loader) not in self._persistent:
            self._persistent[id(loader)] = shadow
            weakref.finalize(loader, self._persistent.pop, id(loader), None).atexit = False
        return shadow

    def _attributes(self, loader: Any) -> dict[str, Any]:
        settings = self.plan.settings
        attributes = {name: settings.get(name, getattr(loader, name)) for name in _LOADER_ATTRIBUTES}
        if not attributes["num_workers"]:
            return {**attributes, "persistent_workers": False, "prefetch_factor": None, "timeout": 0}
        attributes["prefetch_factor"] = attributes["prefetch_factor"] or 2
        attributes["worker_init_fn"] = WorkerSetup(self.plan, loader.worker_init_fn)
        if "start_method" in settings:
            context = sys.modules["torch"].multiprocessing.get_context(settings["start_method"])
            attributes["_DataLoader__multiprocessing_context"] = context
        return attributes
