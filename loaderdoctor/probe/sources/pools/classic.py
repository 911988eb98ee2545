"""Hooks for multiprocessing's Pool and ThreadPool, and so for torch.multiprocessing's."""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

from ...core.hooks import around, instead, our_own_instead, steer
from ...core.recorder import observer
from ...protocol.rows import CALL_WAIT
from .callers import SITE_ATTRIBUTE, Callers, claim, tag
from .pool import Pool, Renewal

_PARAMETERS = ("processes", "initializer", "initargs", "maxtasksperchild", "context")
_BLOCKING = {"apply": "apply_async", "map": "map_async", "starmap": "starmap_async"}
_LAZY = ("imap", "imap_unordered")


def install(callers: Callers, module: Any) -> None:
    steer(module.Pool, "__init__", functools.partial(_initialise, callers, module))
    if not callers.watches:
        return
    for name in (*_BLOCKING, *_BLOCKING.values(), *_LAZY):
        around(module.Pool, name, functools.partial(_send, callers, name))
    for name in ("join", "terminate"):
        around(module.Pool, name, callers.close)

    def get(original: Any, promise: Any, timeout: float | None = None) -> Any:
        site = getattr(promise, SITE_ATTRIBUTE, None)
        return callers.take(site, lambda _: claim(promise), original, promise, timeout)

    def wait(original: Any, promise: Any, timeout: float | None = None) -> Any:
        return callers.call(getattr(promise, SITE_ATTRIBUTE, None), CALL_WAIT, original, promise, timeout)

    around(module.ApplyResult, "get", get)
    around(module.ApplyResult, "wait", wait)


@functools.cache
def _inline_class(callers: Callers) -> Any:
    from ...tuning.inline import InlinePool

    if callers.watches:
        for name in _LAZY:
            around(InlinePool, name, functools.partial(_send, callers, name))
    return InlinePool


def _initialise(
    callers: Callers, module: Any, original: Any, instance: Any, /, *args: Any, **kwargs: Any
) -> None:
    can_swap = type(instance).__module__ in (module.__name__, "torch.multiprocessing.pool")

    def construct(pool: Pool | None, tuned: bool) -> None:
        if pool is None:
            original(instance, *args, **kwargs)
            return
        from .swaps import Recipe, as_class, note_live

        given = {**dict(zip(_PARAMETERS, args)), **kwargs}
        executor = "thread" if isinstance(instance, module.ThreadPool) else "process"
        own = (
            given.get("processes"),
            given.get("context"),
            given.get("initializer"),
            given.get("initargs", ()),
        )
        recipe = Recipe(executor, *own)
        recipe = recipe.under(pool.plan) if tuned else recipe
        arguments = recipe.size, recipe.initializer, recipe.initargs
        if not tuned:
            original(instance, *args, **kwargs)
        elif recipe.executor == "inline":
            with as_class(instance, _inline_class(callers)):
                our_own_instead(original, type(instance).__init__)(instance, *arguments)
        else:
            other = module.ThreadPool if recipe.executor == "thread" else module.Pool
            more = (given.get("maxtasksperchild"), recipe.context) if recipe.executor == "process" else ()
            with as_class(instance, type(instance) if recipe.executor == executor else other):
                original(instance, *arguments, *more)
        note_live(pool, recipe, 0 if recipe.executor == "inline" else len(instance._pool), can_swap)

    renewal = Renewal(_finish, lambda again: module.Pool.__init__(again, *args, **kwargs))
    callers.build(instance, construct, renewal if can_swap else None)


def _finish(instance: Any) -> bool:
    if instance._state != "RUN":
        return False
    instance.close()
    instance.join()
    instance.terminate()
    return True


def _send(
    callers: Callers, name: str, original: Any, instance: Any, func: Any, *args: Any, **kwargs: Any
) -> Any:
    site = callers.site_for(instance, func, sys._getframe(2))
    if site is None:
        return original(instance, func, *args, **kwargs)
    items = kwargs.get("iterable", args[0] if args else ())
    count = 1 if name.startswith("apply") else operator.length_hint(items)
    send = instead(original, getattr(type(instance), _BLOCKING[name])) if name in _BLOCKING else original
    # imap hands its tasks over in the background, so their number says nothing about this call.
    promise = callers.send(
        site, 0 if name in _LAZY else count, send, instance, site.task(func), *args, **kwargs
    )
    if name in _LAZY:
        return callers.results(site, promise)
    _tag_with_count(promise, site, name)
    return instead(original, promise.get)() if name in _BLOCKING else promise


@observer  # a blocking call is half done here, and must go on to its result
def _tag_with_count(promise: Any, site: Any, name: str) -> None:
    tag(promise, site, len(promise._value) if "map" in name and type(promise._value) is list else 1)
