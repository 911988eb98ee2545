"""A cache for a function, which a loader's workers share."""

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from loaderdoctor.cache.arena import KEY_BYTES
from loaderdoctor.cache.entries import Keeper
from loaderdoctor.cache.inputs import Inputs, inputs_of_step
from loaderdoctor.cache.methods import state_of
from loaderdoctor.cache.packing import key_of
from loaderdoctor.cache.snapshots import Snapshot
from loaderdoctor.probe.values.kinds import is_a_step

Given = ParamSpec("Given")
Made = TypeVar("Made")


def shared_cache(function: Callable[Given, Made]) -> Callable[Given, Made]:
    """Calls `function` once for equal arguments, and from then on gives a copy of that result.

    The result is made anew if a variable, an attribute or a file that the function reads has changed.
    A result that took a random draw is not kept.
    """
    code = function.__code__
    keeper = Keeper(f"{function.__qualname__} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})")
    is_a_method = code.co_varnames[: code.co_argcount][:1] == ("self",)

    @functools.cache
    def inputs_for(kind: Any) -> Inputs:
        def fill(snapshot: Snapshot) -> None:
            snapshot.add(function)
            snapshot.add(kind)

        return Inputs(fill, tells_twins_apart="<locals>" in function.__qualname__)

    @functools.wraps(function)
    def cached(*args: Given.args, **kwargs: Given.kwargs) -> Made:
        given = [*args[is_a_method:], *kwargs.values()]
        state = state_of(args[0], function) if is_a_method else b""
        if state is None or keeper.switch.is_off:
            return function(*args, **kwargs)
        kind: Any = type(args[0]) if is_a_method else None
        inputs = [inputs_for(kind)]
        inputs += map(inputs_of_step, filter(is_a_step, given))
        call = key_of((state, [... if is_a_step(one) else one for one in given], list(kwargs)))
        key = hashlib.sha256(b"".join([call, *(one.key((call,)) for one in inputs)])).digest()[:KEY_BYTES]
        files = (os.fspath(one) for one in given if isinstance(one, str | os.PathLike))
        return keeper.kept(key, lambda: function(*args, **kwargs), inputs, files)

    return cached
