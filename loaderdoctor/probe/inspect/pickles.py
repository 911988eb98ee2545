"""Sizes what a spawned worker would be sent, attribute by attribute, without copying it.

ForkingPickler is never used: it moves tensors to shared memory, and so reports next to nothing.
"""

from __future__ import annotations

import itertools
import pickle
import sys
import types
from typing import Any

from ..protocol.parts import PicklePart, PickleSize, Unpicklable
from ..values import graph

_SAMPLED_ABOVE = 2000
_SAMPLE = 500
_DESCEND_ITEMS = 64
_MAX_DEPTH = 10
_MAX_PARTS = 4000
_LARGE_TEXT = 1 << 16
_KEPT_PARTS = 20
_BY_NAME = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)


class _Sink:
    """Apart from its pickler: a circle of references would keep all that was pickled alive."""

    written = 0.0

    def write(self, data: Any) -> None:
        self.written += memoryview(data).nbytes


class _Sizer(pickle.Pickler):
    """Pickles into a counter. Large objects are counted by size or by a sample, and left out."""

    def __init__(self, counted: dict[Any, Any]) -> None:
        self.copied = self.shared = 0.0
        self.estimated = False
        self._counted = counted  # holds the objects, so that no id is reused
        self._sink = _Sink()
        super().__init__(self._sink, protocol=5)

    def dump(self, value: Any) -> None:
        self._sink.written = 0
        super().dump(value)
        self.copied += self._sink.written

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if kind in (int, float, bool, type(None)):
            return None
        if id(value) in self._counted:
            return 0
        if not self._count(value, kind):
            return None
        self._counted[id(value)] = value
        return 0

    def _count(self, value: Any, kind: type) -> bool:
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if kind in (str, bytes, bytearray) and len(value) > _LARGE_TEXT:
            self.copied += len(value)
        elif kind in (list, tuple, set, frozenset, dict) and len(value) > _SAMPLED_ABOVE:
            items = value.items() if kind is dict else value
            self._sample(list(itertools.islice(items, 0, None, len(value) // _SAMPLE)), len(value))
        elif numpy and isinstance(value, numpy.ndarray):
            if not value.dtype.hasobject:
                self.copied += value.nbytes
            elif value.size:
                self._sample(value.flat[:: max(1, value.size // _SAMPLE)].tolist(), value.size)
        elif torch and isinstance(value, torch.Tensor) and value.layout == torch.strided:
            storage = value.untyped_storage()
            if ("storage", storage.data_ptr()) not in self._counted:
                self._counted["storage", storage.data_ptr()] = storage
                self.shared += storage.nbytes()
        else:
            # Locks, queues and shared arrays can be sent only while a child is being started.
            return str(kind.__module__).startswith("multiprocessing.")
        return True

    def _sample(self, items: list[Any], total: int) -> None:
        """Scale up the second half alone: what all items share has been paid for by the first."""
        inner = _Sizer(self._counted)
        first, second = items[::2], items[1::2]
        inner.dump(first)
        copied, shared = inner.copied, inner.shared
        inner.dump(second)
        scale = (total - len(first)) / max(1, len(second))
        self.copied += copied + (inner.copied - copied) * scale
        self.shared += shared + (inner.shared - shared) * scale
        self.estimated |= inner.estimated or len(items) < total


def _members(path: str, value: Any) -> list[tuple[str, Any]] | None:
    """The named parts that pickle would write for `value`, or None if it is best sized whole."""
    if type(value) in (list, tuple):
        plain = all(type(item) in (int, float, str) for item in value[:_DESCEND_ITEMS])
        few = len(value) <= _DESCEND_ITEMS and not plain
        return [(f"{path}[{number}]", item) for number, item in enumerate(value)] if few else None
    if type(value) is dict:
        few = len(value) <= _DESCEND_ITEMS and all(type(key) in (str, int) for key in value)
        return [(f"{path}[{key!r}]", item) for key, item in value.items()] if few else None
    package = str(type(value).__module__).partition(".")[0]
    if isinstance(value, _BY_NAME) or package in ("builtins", "numpy", "pandas", "multiprocessing"):
        return None
    if graph.declares(value, "untyped_storage"):
        return None
    try:
        reduced = value.__reduce_ex__(5)  # respects __getstate__
    except Exception:
        return None
    if isinstance(reduced, str) or len(reduced) < 3 or type(reduced[2]) is not dict or any(reduced[3:]):
        return None
    return [(path, _Whole(reduced[:2])), *((f"{path}.{name}", item) for name, item in reduced[2].items())]


class _Whole(tuple):  # type: ignore[type-arg]
    """An object's class and constructor arguments, which are not taken apart."""


def measure_pickle(roots: dict[str, Any]) -> PickleSize:
    counted: dict[Any, Any] = {}
    visited: dict[int, Any] = {}
    parts: list[PicklePart] = []
    unpicklable: list[Unpicklable] = []
    sizer = _Sizer(counted)
    pending = [(path, value, 0) for path, value in reversed(list(roots.items()))]
    while pending:
        path, value, depth = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        whole = isinstance(value, _Whole)
        members = None if whole or depth >= _MAX_DEPTH or len(parts) > _MAX_PARTS else _members(path, value)
        if members is not None:
            counted[id(value)] = value  # a part that points back at its owner must not count it again
            pending += [(name, item, depth + 1) for name, item in reversed(members)]
            continue
        sizer.copied = sizer.shared = 0
        sizer.estimated = False
        try:
            sizer.dump(tuple(value) if whole else value)
        except Exception as error:
            unpicklable.append({"path": path, "reason": f"{type(error).__name__}: {error}"[:200]})
            sizer = _Sizer(counted)
            continue
        copied, shared = round(sizer.copied), round(sizer.shared)
        parts.append({"path": path, "copied": copied, "shared": shared, "estimated": sizer.estimated})
    parts.sort(key=lambda part: -part["copied"] - part["shared"])
    return {
        "copied": sum(part["copied"] for part in parts),
        "shared": sum(part["shared"] for part in parts),
        "estimated": any(part["estimated"] for part in parts),
        "parts": parts[:_KEPT_PARTS],
        "unpicklable": unpicklable[:_KEPT_PARTS],
    }
