"""A cheap summary of a dataset's object graph, to see which attributes change and when."""

from __future__ import annotations

import dis
import functools
import sys
import types
from collections import deque
from typing import Any

from .fingerprint import checksum, is_tensor
from .protocol import is_user_file
from .randomness import generator_state

_MAX_NODES = 3000
_MAX_ITEMS = 32
_ARRAY_SAMPLE = 256
_SCALARS = (range, str, bytes, int, float, bool, type(None))
_OPAQUE = (type, types.ModuleType, types.BuiltinFunctionType)
# Their objects are shared between processes on purpose, or change without changing the data.
_IGNORED_PACKAGES = ("multiprocessing", "threading", "_thread", "logging", "_io", "queue", "pandas")


def summarise(dataset: Any, collate_fn: Any) -> dict[str, dict[str, int]]:
    return summarise_all({type(dataset).__name__: dataset, "collate_fn": collate_fn})


def changed(before: dict[str, dict[str, int]], after: dict[str, dict[str, int]]) -> dict[str, list[str]]:
    return {
        section: [path for path, value in paths.items() if before[section].get(path, value) != value]
        for section, paths in after.items()
    }


def summarise_all(roots: dict[str, Any]) -> dict[str, dict[str, int]]:
    """Checksums by attribute path: of `values`, of container `sizes`, and of random `generators`."""
    summary: dict[str, dict[str, int]] = {"values": {}, "sizes": {}, "generators": {}}
    seen: set[int] = set()
    pending = deque(roots.items())
    for _ in range(_MAX_NODES):
        if not pending:
            break
        path, value = pending.popleft()
        if isinstance(value, _SCALARS):
            summary["values"][path] = checksum(value[:1000] if isinstance(value, (str, bytes)) else value)
            continue
        package = str(type(value).__module__).partition(".")[0]
        if id(value) in seen or isinstance(value, _OPAQUE) or package in _IGNORED_PACKAGES:
            continue
        seen.add(id(value))
        state = generator_state(value)
        if state is not None:
            summary["generators"][path] = state
        elif package in ("numpy", "torch") and hasattr(value, "dtype") and hasattr(value, "reshape"):
            summary["values"][path] = _array_checksum(value)
        else:
            if isinstance(value, (list, tuple, dict, set, deque)):
                summary["sizes"][path] = len(value)
            pending.extend(_members(path, value))
    return summary


def _array_checksum(array: Any) -> int:
    if is_tensor(array):
        if array.is_sparse or not array.is_contiguous():
            return 0
        return checksum(array.reshape(-1)[:: max(1, array.numel() // _ARRAY_SAMPLE)])
    if hasattr(array, "filename"):
        return 0  # a mapped file: reading it could be slow
    return checksum(array.flat[:: max(1, array.size // _ARRAY_SAMPLE)])


def _members(path: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(f"{path}[{key!r}]", value[key]) for key, _ in zip(list(value), range(_MAX_ITEMS))]
    if isinstance(value, (list, tuple)):
        return [(f"{path}[{number}]", item) for number, item in enumerate(value[:_MAX_ITEMS])]
    if isinstance(value, types.MethodType):
        return [(path, value.__self__)]
    if isinstance(value, types.FunctionType):
        return _names_used(path, value)
    members = [(f"{path}.{name}", item) for name, item in list(getattr(value, "__dict__", {}).items())]
    for kind in type(value).__mro__:
        for name, item in vars(kind).items():
            if isinstance(item, types.FunctionType):
                members += _names_used(path, item)
            elif not name.startswith("_") and _is_users(kind):
                members.append((f"{kind.__name__}.{name}", item))
    return members


def _is_users(kind: type) -> bool:
    return is_user_file(getattr(sys.modules.get(kind.__module__), "__file__", None) or "<built in>")


def _names_used(path: str, function: types.FunctionType) -> list[tuple[str, Any]]:
    """The globals and closure cells that one of the user's functions reads."""
    code = function.__code__
    if not is_user_file(code.co_filename):
        return []
    used = [(name, function.__globals__[name]) for name in _globals_of(code) if name in function.__globals__]
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            used.append((f"{path}.{name}", cell.cell_contents))
        except ValueError:
            continue  # not yet assigned
    return used


@functools.lru_cache(maxsize=1024)
def _globals_of(code: types.CodeType) -> list[str]:
    """Not `co_names`, which holds attribute names too: `self.epoch` does not read a global `epoch`."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]
    inner = [
        name for const in code.co_consts if isinstance(const, types.CodeType) for name in _globals_of(const)
    ]
    return list(dict.fromkeys(names + inner))
