"""Walks a dataset's object graph: attributes, items, and the globals that the user's functions read."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable

from ..protocol.marks import is_user_file

_MAX_NODES = 3000
_MAX_ITEMS = 32
SCALARS = (range, str, bytes, int, float, bool, type(None))
_OPAQUE = (type, types.ModuleType, types.BuiltinFunctionType)
# Their objects are shared between processes on purpose, or change without changing the data.
CLOSED_PACKAGES = ("multiprocessing", "threading", "_thread", "logging", "_io", "queue", "pandas")


def package_of(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def declares(value: Any, name: str) -> bool:
    """Unlike hasattr, it asks no `__getattr__`, which may raise KeyError or answer to every name."""
    return hasattr(type(value), name) or (type(value).__dictoffset__ != 0 and name in vars(value))


def roots_of(dataset: Any, collate_fn: Any) -> dict[str, Any]:
    return {type(dataset).__name__: dataset, "collate_fn": collate_fn}


def walk(roots: dict[str, Any], is_leaf: Callable[[Any], bool] | None = None) -> Iterator[tuple[str, Any]]:
    """Each object once, under its shortest path. It runs none of the user's code."""
    seen: set[int] = set()
    pending = deque(roots.items())
    for _ in range(_MAX_NODES):
        if not pending:
            return
        path, value = pending.popleft()
        if isinstance(value, SCALARS):
            yield path, value
        elif id(value) not in seen and not isinstance(value, _OPAQUE) and hasattr(value, "__class__"):
            seen.add(id(value))
            yield path, value
            if package_of(value) not in CLOSED_PACKAGES and not (is_leaf and is_leaf(value)):
                pending.extend(_members(path, value))


def _members(path: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(f"{path}[{key!r}]", item) for key, item in itertools.islice(dict.items(value), _MAX_ITEMS)]
    if isinstance(value, (list, tuple)):
        return [(f"{path}[{number}]", item) for number, item in enumerate(value[:_MAX_ITEMS])]
    if isinstance(value, types.MethodType):
        return [(path, value.__self__)]
    if isinstance(value, types.FunctionType):
        return names_used(path, value)
    if isinstance(value, functools.partial):
        return [(path, value.func), (f"{path}.args", value.args), (f"{path}.keywords", value.keywords)]
    members = [(f"{path}.{name}", item) for name, item in list(getattr(value, "__dict__", {}).items())]
    for kind in type(value).__mro__:
        for name, item in vars(kind).items():
            if isinstance(item, types.FunctionType):
                members += names_used(path, item)
            elif (not name.startswith("_") or hasattr(type(item), "cache_info")) and is_users(kind):
                members.append((f"{kind.__name__}.{name}", item))
    return members


def is_users(owner: Any) -> bool:
    module = sys.modules.get(owner.__module__) if isinstance(owner, type) else owner
    return is_user_file(getattr(module, "__dict__", {}).get("__file__") or "<built in>")


def names_in_use(roots: dict[str, Any]) -> set[str]:
    """Every name in the user's functions and methods within reach, apart from constructors."""
    functions = []
    for _, value in walk(roots):
        kinds = [kind for kind in type(value).__mro__ if is_users(kind)]
        functions += [
            value,
            *(item for kind in kinds for name, item in vars(kind).items() if name != "__init__"),
        ]
    codes = (function.__code__ for function in functions if isinstance(function, types.FunctionType))
    return {name for code in codes for name in code.co_names}


def names_used(path: str, function: types.FunctionType) -> list[tuple[str, Any]]:
    """The globals and closure cells that one of the user's functions reads."""
    code = function.__code__
    if not is_user_file(code.co_filename):
        return []
    used = [(name, function.__globals__[name]) for name in globals_of(code) if name in function.__globals__]
    for name, owner in list(used):  # as in `Config.scale`
        if isinstance(owner, (type, types.ModuleType)) and is_users(owner):
            used += [
                (f"{name}.{field}", vars(owner)[field]) for field in code.co_names if field in vars(owner)
            ]
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            used.append((f"{path}.{name}", cell.cell_contents))
        except ValueError:
            continue  # not yet assigned
    return used


@functools.lru_cache(maxsize=1024)
def globals_of(code: types.CodeType) -> list[str]:
    """Not `co_names`, which holds attribute names too: `self.epoch` does not read a global `epoch`."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]
    inner = [
        name for const in code.co_consts if isinstance(const, types.CodeType) for name in globals_of(const)
    ]
    return list(dict.fromkeys(names + inner))


def attribute_of(holder: Any, name: str) -> Any:
    """What is stored under that name. No property is called."""
    try:
        stored = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return None
    tables = (stored, stored.get("_modules"), stored.get("_parameters"), *map(vars, type(holder).__mro__))
    return next((table[name] for table in tables if hasattr(table, "keys") and name in table), None)
