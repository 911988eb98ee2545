"""Applies a plan's settings. The user's loader is never changed: a shallow copy is iterated in its place."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import weakref
from typing import Any, Callable

from ..core.affinity import current_mask
from ..core.native_pools import native_pools
from ..core.recorder import Fuse, on_exit
from ..protocol.plan import APPLY, Plan

_LOADER_ATTRIBUTES = ("num_workers", "persistent_workers", "prefetch_factor", "pin_memory")
_IN_WORKERS = Fuse(voids_trial=True)


class WorkerSetup:
    """A picklable worker_init_fn or initializer: a fork server keeps its first environment."""

    def __init__(self, plan: Plan, inner: Callable[..., None] | None) -> None:
        self.plan = plan
        self.inner = inner

    def __call__(self, *args: Any) -> None:
        if self.inner is not None:
            self.inner(*args)
        self._apply()

    @_IN_WORKERS.observer
    def _apply(self) -> None:
        apply_to_process(self.plan, in_worker=True)


def apply_to_process(plan: Plan, in_worker: bool) -> None:
    if "cpu_affinity" in plan.settings:
        os.sched_setaffinity(0, plan.settings["cpu_affinity"])
    threads = plan.settings.get("worker_threads" if in_worker else "main_threads")
    if threads is not None:
        native_pools(plan.threadpoolctl).limit(threads, in_worker)


def apply_for_now(plan: Plan, undo: contextlib.ExitStack) -> None:
    """To the loop's own process, until `undo` is closed."""
    if "cpu_affinity" in plan.settings:
        undo.callback(os.sched_setaffinity, 0, current_mask() or ())
    if "main_threads" in plan.settings:
        undo.callback(native_pools(plan.threadpoolctl).saved_limits())
    apply_to_process(plan, in_worker=False)


class Tuning:
    """Tells the loaders that get settings from the rest, and sets this process up when one first runs."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._applied = self._others_ran = False
        self._others_applied: set[str] = set()
        self._undo = contextlib.ExitStack()

    def undo(self) -> None:
        self._undo.close()

    def claims(self, key: str) -> bool:
        others = self.plan.others or {}
        if key in others:
            if key not in self._others_applied:
                self._others_applied.add(key)
                apply_for_now(self.plan._replace(settings=others[key]), self._undo)
            return True
        if key == self.plan.loader and not self._applied:
            self._applied = True
            apply_for_now(self.plan, self._undo)
        elif self.plan.loader not in (key, None) and self.plan.mode == APPLY and not self._others_ran:
            self._others_ran = True
            on_exit(self._warn_if_unused)
        return key == self.plan.loader

    def _warn_if_unused(self) -> None:
        if not self._applied:
            message = "the loader or pool that was tuned never ran, so its settings were not used"
            print(f"loaderdoctor: {message}. Sweep this script again.", file=sys.stderr)


class Overrides:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._persistent: dict[int, Any] = {}

    def change_in_place(self, loader: Any) -> None:
        """For a loader that saves its iterator's state, and so must own that iterator."""
        vars(loader).update(self._attributes(loader))

    def shadow(self, loader: Any) -> Any:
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
        if not isinstance(loader.worker_init_fn, WorkerSetup):
            attributes["worker_init_fn"] = WorkerSetup(self.plan, loader.worker_init_fn)
        if "start_method" in settings:
            context = sys.modules["torch"].multiprocessing.get_context(settings["start_method"])
            attributes["_DataLoader__multiprocessing_context"] = context
        return attributes
