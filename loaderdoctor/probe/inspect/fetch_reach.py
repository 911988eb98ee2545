"""Which of the script's objects and names a loader's fetches depend on."""

from __future__ import annotations

import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..protocol.marks import is_user_file
from . import graph

_ENTRIES = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward")
_ABSTRACT = ("torch.utils.data.dataset", "torch.utils.data.sampler", "torch.nn.modules.module", "collections")
_BY_ANY_NAME = {"getattr", "vars", "__dict__"}


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _users_function(value: Any) -> types.FunctionType | None:
    """Also the one behind a property or a decorator."""
    for name in ("fget", "__func__", "__wrapped__"):
        if isinstance(value, (property, classmethod, staticmethod, types.FunctionType)):
            value = getattr(value, name, value)
    is_function = isinstance(value, types.FunctionType)
    return value if is_function and is_user_file(value.__code__.co_filename) else None


def _is_a_stage(value: Any) -> bool:
    """A library's dataset, transform or sampler, any of whose attributes may count."""
    bases = [kind for kind in type(value).__mro__ if not graph.is_users(kind)]
    if graph.is_users(type(value)):  # torch's own bases only declare the methods
        bases = [kind for kind in bases if not kind.__module__.startswith(_ABSTRACT)]
    is_plain = type(value).__module__ == "builtins" or issubclass(type(value), Mapping)
    return not is_plain and any(name in vars(kind) for kind in bases for name in _ENTRIES)


def _has_an_entry(kind: type) -> bool:
    return any(name in vars(base) for base in kind.__mro__ for name in _ENTRIES)


class FetchReach:
    def __init__(self, roots: dict[str, Any]) -> None:
        found = [(path, value) for path, value in graph.walk(roots) if not isinstance(value, graph.SCALARS)]
        self._kinds = {kind for _, value in found for kind in type(value).__mro__ if graph.is_users(kind)}
        self._functions: set[types.FunctionType] = set()
        self.names = set(_ENTRIES)  # of attributes and globals
        self._keys: set[object] = set()
        for _, value in found:
            if _is_a_stage(value):
                self.names.update(getattr(value, "__dict__", ()))
        while True:
            used = [value for path, value in found if path in roots or _last_name(path) in self.names]
            methods = (one for kind in self._kinds for name, one in vars(kind).items() if name in self.names)
            new = set(filter(None, map(_users_function, (*used, *methods)))) - self._functions
            if not new:
                break
            self._functions |= new
            for code in (code for function in new for code in _codes(function.__code__)):
                self.names.update(code.co_names, code.co_freevars)
                self._keys.update(one for one in code.co_consts if isinstance(one, str))
        self._found = found
        self._held = {id(value): value for value in used if not is_shared(value)}

    def unread_paths(self) -> list[str]:
        """Attributes of the user's own objects that no fetch mentions."""
        own = (
            one for one in self._found if graph.is_users(type(one[1])) or "Namespace" in type(one[1]).__name__
        )
        names = ((path, name) for path, value in own for name in getattr(value, "__dict__", ()))
        unread = [
            f"{path}.{name}" for path, name in names if name not in self.names and name not in self._keys
        ]
        return [] if self.names & _BY_ANY_NAME else unread

    def holds(self, value: Any) -> bool:
        return id(value) in self._held

    def reads_attribute(self, holder: Any, name: str) -> bool:
        if isinstance(holder, (type, types.ModuleType)):
            is_held = holder in self._kinds or any(
                holder is function.__globals__.get(used)
                for function in self._functions
                for used in graph.globals_of(function.__code__)
            )
            return is_held and name in self.names and graph.is_users(holder)
        return self.holds(holder) and name in self.names

    def has_attribute(self, name: str) -> bool:
        """For a holder that the source does not give away."""
        stages = (value for value in self._held.values() if _has_an_entry(type(value)))
        tables = (table for one in stages for table in (getattr(one, "__dict__", ()), vars(type(one))))
        return name in self.names and any(name in table for table in tables)

    def reads_item(self, holder: Any, key: object) -> bool:
        """A dictionary of options is shared with the loop, so there the key must match."""
        return self.holds(holder) and (not isinstance(key, str) or key in self._keys)

    def reads_global(self, table: dict[str, Any], name: str) -> bool:
        return any(
            function.__globals__ is table and name in graph.globals_of(function.__code__)
            for function in self._functions
        )

    def reads_local(self, file: str, name: str) -> bool:
        codes = (function.__code__ for function in self._functions)
        return any(code.co_filename == file and name in code.co_freevars for code in codes)


def _last_name(path: str) -> str:
    return re.sub(r"(\[[^\]]*\])+$", "", path).rpartition(".")[2]


def is_shared(value: Any) -> bool:
    """With the workers, on purpose."""
    is_tensor = graph.package_of(value) == "torch" and hasattr(type(value), "is_shared")
    return graph.package_of(value) == "multiprocessing" or (is_tensor and bool(value.is_shared()))
