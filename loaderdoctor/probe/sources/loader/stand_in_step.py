"""For --step: the probe takes the tuned loop's batches itself, and waits in place of the script's step."""

from __future__ import annotations

import time
from typing import Any, Callable

from ...core.hooks import Hooks, for_later, instead
from ...core.recorder import recorder
from ...core.sharding import worker_info
from ...protocol import events
from ...protocol.plan import Plan
from .new_iterators import steer_new_iterators
from .registry import LoaderRegistry


def install(hooks: Hooks, plan: Plan, loader_class: Any, registry: LoaderRegistry) -> None:
    def take_all(begin_pass: Callable[[Any], Any], loader: Any) -> Any:
        """Until the trial is ended: a script that gets no batch could not end its epoch."""
        recorder.emit(events.StoodIn())
        has_batches = True
        while has_batches:
            has_batches = False
            for _ in begin_pass(loader):
                has_batches = True
                time.sleep(plan.step)
        return iter(())

    def iterate(original: Any, loader: Any) -> Any:
        if worker_info() is not None or registry.loop_key(loader) != plan.loop:
            return original(loader)
        return instead(original, take_all)(for_later(original), loader)

    steer_new_iterators(hooks, loader_class, iterate)
