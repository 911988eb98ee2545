"""Replacements for built-in functions that still pass for them."""

from __future__ import annotations

import functools
import importlib
import types
from typing import Any, Callable


class _Owner:
    def __init__(self, module: str) -> None:
        self._module = module

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self._module,)


def as_built_in(module: str, name: str, original: Any, function: Callable[..., Any]) -> Any:
    """`function`, whose first argument is unused, as a bound method.

    Like a built-in and unlike a function, that does not bind again as a class attribute, and it
    pickles as `module.name`.
    """
    functools.update_wrapper(function, original)
    function.__name__ = name
    return types.MethodType(function, _Owner(module))


def stand_in(module: str, name: str, original: Any, hook: Callable[..., Any]) -> Any:
    """Routes calls through `hook(original, ...)`."""
    return as_built_in(module, name, original, lambda _, /, *args, **kwargs: hook(original, *args, **kwargs))


def is_a_stand_in(method: types.MethodType) -> bool:
    return isinstance(method.__self__, _Owner)
