"""A cache for a function, which a loader's workers share."""

import functools
import os
import pickle
import random
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import torch

from loaderdoctor.cache.arena import arena
from loaderdoctor.cache.entries import kept, key_of_step
from loaderdoctor.cache.methods import state_of
from loaderdoctor.cache.packing import key_of

Given = ParamSpec("Given")
Made = TypeVar("Made")


def _generators() -> object:
    """Another dataset of the same class may pass a transform that draws."""
    of_numpy = pickle.dumps(np.random.get_state(legacy=False))
    return random.getstate(), torch.get_rng_state().numpy().tobytes(), of_numpy


def shared_cache(function: Callable[Given, Made]) -> Callable[Given, Made]:
    """Calls `function` once for equal arguments, and from then on gives a copy of that result.

    It must draw nothing at random, and depend only on its arguments and on the files that it reads.
    A method may also depend on the attributes of `self` that it names, or that the methods it calls do.
    """
    arena()  # before any worker starts
    code = function.__code__
    name = code.co_filename, code.co_firstlineno, function.__qualname__
    is_a_method = code.co_varnames[: code.co_argcount][:1] == ("self",)

    @functools.wraps(function)
    def cached(*args: Given.args, **kwargs: Given.kwargs) -> Made:
        given = [*args[is_a_method:], *kwargs.values()]
        state = state_of(args[0], function) if is_a_method else b""
        if state is None:
            return function(*args, **kwargs)
        values = [key_of_step(one) if callable(one) else one for one in given]
        files = (os.fspath(one) for one in given if isinstance(one, str | os.PathLike))
        key = key_of((name, state, values, list(kwargs)))
        return kept(key, lambda: function(*args, **kwargs), files, _generators)

    return cached
