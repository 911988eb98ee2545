"""Times or audits the user's tasks inside the workers of a Ray instance that the trial started."""

from __future__ import annotations

import functools
import inspect
import threading
from time import perf_counter_ns
from typing import Any

from ...core.hooks import around, instead, routed
from ...core.recorder import Fuse
from ...core.sites import definition_site
from ...inspect import signatures
from ...protocol.rows import PACK_RESULT, UNPACK_ARGUMENTS
from . import transfers
from .tasks import Task

_local = threading.local()
_WRAPPING = Fuse()


def is_special(function: Any) -> bool:
    """Ray runs these in its own way, which a wrapper would hide."""
    plain = inspect.unwrap(function)
    return (
        inspect.isgeneratorfunction(plain)
        or inspect.iscoroutinefunction(plain)
        or inspect.isasyncgenfunction(plain)
    )


def _wrapped(function: Any, own: Any) -> Any:
    own = inspect.unwrap(own)
    if is_special(own) or definition_site(own) is None or own.__name__.startswith("__"):
        return function
    tag = 0, signatures.name_of(own)
    is_method = function is not own and hasattr(function, "method")

    def run(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        transfers.record(tag, UNPACK_ARGUMENTS, vars(_local).pop("unpacking", 0))
        # An actor's own state is not among what is sent.
        task = Task(functools.partial(function, args[0]) if is_method else function, tag, sent=0)
        result = instead(original, task)(*args[is_method:], **kwargs)
        _local.returning = tag
        return result

    return functools.wraps(function)(routed(function, run, _WRAPPING))


def install(ray: Any) -> None:
    def execution_info(original: Any, manager: Any, job: Any, descriptor: Any) -> Any:
        info = original(manager, job, descriptor)
        return info._replace(
            function=_wrapped(info.function, getattr(info.function, "method", info.function))
        )

    def unpack(original: Any, *args: Any, **kwargs: Any) -> Any:
        began = perf_counter_ns()
        values = original(*args, **kwargs)
        _local.unpacking = perf_counter_ns() - began
        return values

    def pack(original: Any, *args: Any, **kwargs: Any) -> Any:
        began, tag = perf_counter_ns(), vars(_local).pop("returning", None)
        packed = original(*args, **kwargs)
        if tag is not None:
            transfers.record(tag, PACK_RESULT, perf_counter_ns() - began)
        return packed

    around(ray._private.function_manager.FunctionActorManager, "get_execution_info", execution_info)
    around(ray._private.serialization.SerializationContext, "deserialize_objects", unpack)
    around(ray._private.serialization.SerializationContext, "serialize", pack)
