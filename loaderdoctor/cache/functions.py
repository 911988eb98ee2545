"""A cache for a function, which a loader's workers share."""

import functools
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from loaderdoctor.cache.arena import arena
from loaderdoctor.cache.entries import kept, key_of_step
from loaderdoctor.cache.packing import key_of

Given = ParamSpec("Given")
Made = TypeVar("Made")


def shared_cache(function: Callable[Given, Made]) -> Callable[Given, Made]:
    """Calls `function` once for equal arguments, and from then on gives a copy of that result.

    It must draw nothing at random, and depend only on its arguments and on the files that it reads.
    """
    arena()  # before any worker starts
    code = function.__code__
    name = code.co_filename, code.co_firstlineno, function.__qualname__

    @functools.wraps(function)
    def cached(*args: Given.args, **kwargs: Given.kwargs) -> Made:
        given = [*args, *kwargs.values()]
        values = [key_of_step(one) if callable(one) else one for one in given]
        files = (os.fspath(one) for one in given if isinstance(one, str | os.PathLike))
        return kept(key_of((name, values, list(kwargs))), lambda: function(*args, **kwargs), files)

    return cached
