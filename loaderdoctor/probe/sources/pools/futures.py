"""Hooks for concurrent.futures."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Iterator
from typing import Any

from ...core.hooks import around, instead, our_own_instead, steer
from ...core.recorder import observer
from .callers import RESULTS_ATTRIBUTE, SITE_ATTRIBUTE, Callers, claim, tag
from .pool import Pool, Renewal

_PARAMETERS = {
    "thread": ("max_workers", "thread_name_prefix", "initializer", "initargs"),
    "process": ("max_workers", "mp_context", "initializer", "initargs"),
}
_SHUT_DOWN = ("_shutdown", "_shutdown_thread", "_closed")  # with threads, with processes and inline


def install(callers: Callers, module: Any) -> None:
    executor = module.__name__.rpartition(".")[2]
    if executor in _PARAMETERS:
        steer(_class_of(executor), "__init__", functools.partial(_initialise, callers, executor))
        _watch_executor(callers, _class_of(executor))
    elif callers.watches:
        _watch_results(callers, module)


def _class_of(executor: str) -> Any:
    if executor == "inline":
        from ...tuning.inline import InlineExecutor

        return InlineExecutor
    name = f"concurrent.futures.{executor}"
    return getattr(
        sys.modules.get(name) or __import__(name, fromlist=["_"]), f"{executor.title()}PoolExecutor"
    )


def _initialise(
    callers: Callers, executor: str, original: Any, instance: Any, /, *args: Any, **kwargs: Any
) -> None:
    can_swap = type(instance) is _class_of(executor)

    def construct(pool: Pool | None, tuned: bool) -> None:
        if pool is None:
            original(instance, *args, **kwargs)
            return
        from .swaps import Recipe, as_class, note_live

        given = {**dict(zip(_PARAMETERS[executor], args)), **kwargs}
        own = (
            given.get("max_workers"),
            given.get("mp_context"),
            given.get("initializer"),
            given.get("initargs", ()),
        )
        recipe = Recipe(executor, *own)
        if not tuned:
            original(instance, *args, **kwargs)
        else:
            if recipe.size is None:  # the default differs between executors
                original(instance, *args, **kwargs)
                recipe = recipe._replace(size=instance._max_workers)
            recipe = recipe.under(pool.plan)
            options = {
                "max_workers": recipe.size,
                "initializer": recipe.initializer,
                "initargs": recipe.initargs,
            }
            options.update({"mp_context": recipe.context} if recipe.executor == "process" else {})
            if recipe.executor == executor:
                original(instance, **{**given, **options})
            else:
                with as_class(instance, _watch_executor(callers, _class_of(recipe.executor))):
                    our_own_instead(original, type(instance).__init__)(instance, **options)
        recipe = recipe._replace(context=getattr(instance, "_mp_context", None))  # as the pool chose it
        note_live(pool, recipe, 0 if recipe.executor == "inline" else instance._max_workers, can_swap)
        if getattr(instance, "_max_tasks_per_child", None):
            pool.known.fixed["fork"] = "Python refuses fork for a pool with max_tasks_per_child."

    renewal = Renewal(_finish, lambda again: type(again).__init__(again, *args, **kwargs))
    callers.build(instance, construct, renewal if can_swap else None)


def _finish(instance: Any) -> bool:
    if any(vars(instance).get(sign) for sign in _SHUT_DOWN):
        return False
    instance.shutdown(wait=True)
    vars(instance).clear()  # Another kind of executor may take its place.
    return True


@functools.cache
def _watch_executor(callers: Callers, kind: Any) -> Any:
    def submit(original: Any, instance: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        site = callers.site_for(instance, function, sys._getframe(2))
        if site is None:
            return original(instance, function, *args, **kwargs)
        return tag(callers.send(site, 1, original, instance, site.task(function), *args, **kwargs), site, 1)

    def map_(original: Any, instance: Any, fn: Any, *iterables: Any, **options: Any) -> Any:
        site = callers.site_for(instance, fn, sys._getframe(2))
        if site is None:
            return original(instance, fn, *iterables, **options)
        count = min(filter(None, map(operator.length_hint, iterables)), default=0)
        return callers.results(
            site, callers.send(site, count, original, instance, site.task(fn), *iterables, **options)
        )

    if callers.watches:
        around(kind, "submit", submit)
        around(kind, "map", map_)
        around(kind, "shutdown", callers.close)
    return kind


@observer
def _site_of(futures: Any) -> Any:
    return next(filter(None, (getattr(future, SITE_ATTRIBUTE, None) for future in futures)), None)


def _watch_results(callers: Callers, module: Any) -> None:
    def result(original: Any, future: Any, timeout: float | None = None) -> Any:
        if RESULTS_ATTRIBUTE not in vars(future):  # a library's, or one that the loop already has
            return original(future, timeout)
        return callers.take(_site_of([future]), lambda _: claim(future), original, future, timeout)

    def wait(original: Any, fs: Any, *args: Any, **kwargs: Any) -> Any:
        def recorded() -> Any:
            listed = list(fs)  # a generator of the script's may raise, and cannot be read again
            return callers.take(
                _site_of(listed), lambda sets: sum(map(claim, sets.done)), original, listed, *args, **kwargs
            )

        return instead(original, recorded)()

    def as_completed(original: Any, fs: Any, timeout: float | None = None) -> Iterator[Any]:
        fs = list(fs)
        site, finished = _site_of(fs), original(fs, timeout)
        del fs  # the results that the loop has used must be freed
        while future := callers.take(site, lambda done: done and claim(done), next, finished, None):
            yield future

    around(module.Future, "result", result)
    around(module, "wait", wait)
    around(module, "as_completed", as_completed)
