"""Tells which values the workers share with the loop's process, on purpose."""

from __future__ import annotations

from typing import Any

from ..values import graph
from ..values.kinds import is_tensor


def is_shared(value: Any) -> bool:
    """An array is shared if the memory that it is a view of is."""
    while graph.package_of(value) == "numpy" and getattr(value, "base", None) is not None:
        if getattr(value, "mode", "c") != "c":  # a mapped file
            return True
        value = value.base.obj if type(value.base) is memoryview else value.base
    if is_tensor(value):
        return bool(value.is_shared())
    is_of_ctypes = hasattr(type(value), "_type_") and graph.declares(value, "_wrapper")
    return graph.package_of(value) in ("multiprocessing", "mmap") or is_of_ctypes
