"""Full names for the functions, classes and values that a line uses."""

from __future__ import annotations

import types
from typing import Any

_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
# Each tool that builds extension modules has a type of its own for their functions.
_COMPILED_FUNCTIONS = ("cython_function_or_method", "function", "nb_func")


def is_code(value: Any) -> bool:
    return isinstance(value, _CODE) or type(value).__name__ in _COMPILED_FUNCTIONS


def name_of(value: Any) -> str:
    """Of a function or a class, or else of the value's class."""
    named = value if is_code(value) else type(value)
    if isinstance(named, types.ModuleType):
        return named.__name__
    owner = getattr(named, "__self__", None)
    is_free = owner is None or isinstance(owner, types.ModuleType) or "pybind" in type(owner).__name__
    if isinstance(named, types.BuiltinFunctionType) and not is_free:
        return f"{name_of(owner)}.{named.__name__}"
    return f"{getattr(named, '__module__', None) or name_of(owner)}.{named.__name__}"


def label_of(value: Any) -> str:
    """What is called ends in (), which tells a class from its instances."""
    if type(value).__name__ == "_ArrayFunctionDispatcher":  # as np.where and np.convolve are
        return f"{value.__module__}.{value.__name__}()"
    if isinstance(value, types.MethodType) and type(value.__func__).__name__ == "cython_function_or_method":
        return f"{name_of(value.__self__)}.{value.__name__}()"  # as np.random.choice is
    return name_of(value) + "()" * is_code(value)
