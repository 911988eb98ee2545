"""What a pool is to be built with: the script's own arguments, under the plan's settings."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...protocol.plan import AUDIT, Plan
from .pool import Pool


class Recipe(NamedTuple):
    executor: str
    size: int | None
    context: Any
    initializer: Any
    initargs: Any

    def under(self, plan: Plan) -> Recipe:
        from ...audit.task_audit import audited_initializer
        from ...tuning.overrides import WorkerSetup

        settings, initializer = plan.settings, self.initializer
        executor = "inline" if settings.get("num_workers") == 0 else settings.get("executor", self.executor)
        if plan.mode == AUDIT and initializer is not None:
            initializer = functools.partial(audited_initializer, initializer)
        if executor == "process":
            initializer = WorkerSetup(plan, initializer)
        method = settings.get("start_method")
        context = multiprocessing.get_context(method) if method else self.context
        return Recipe(executor, settings.get("num_workers", self.size), context, initializer, self.initargs)


@contextlib.contextmanager
def as_class(instance: Any, kind: type) -> Iterator[None]:
    """Changes the class of a pool for good, unless building it fails: then the script's own is built."""
    own, instance.__class__ = type(instance), kind
    try:
        yield
    except Exception:
        instance.__class__ = own
        raise


def note_live(pool: Pool, recipe: Recipe, size: int, can_swap: bool) -> None:
    default = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    pool.settings = {
        "executor": recipe.executor,
        "num_workers": size,
        "start_method": recipe.context.get_start_method() if recipe.context else default,
    }
    pool.has_initializer = recipe.initializer is not None
    if not can_swap:
        reason = f"{pool.known.call} is a class of your own, so no other executor can take its place."
        pool.known.fixed = {
            kind: reason for kind in ("inline", "thread", "process") if kind != recipe.executor
        }
