"""Finds attributes that hold many Python objects. Reading one writes its reference count, and so its page."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from ..protocol.parts import Heap
from ..values import graph

_MANY = 20_000
_SAMPLE = 2048
_KEPT = 8


def _items(value: Any) -> tuple[int, list[Any]] | None:
    """How many objects it holds, and an even sample of them."""
    if graph.package_of(value) == "numpy" and getattr(getattr(value, "dtype", None), "hasobject", False):
        count, items = value.size, value.flat
    elif isinstance(value, (list, tuple, set, dict)):
        count, items = len(value), value.values() if isinstance(value, dict) else value
    else:
        return None
    return (count, list(itertools.islice(items, 0, None, count // _SAMPLE))) if count >= _MANY else None


def _bytes(value: Any, seen: set[int], depth: int = 0) -> int:
    if id(value) in seen or depth > 4:
        return 0
    seen.add(id(value))
    if graph.declares(value, "dtype"):
        return 128  # the header; reading leaves the numbers shared
    members = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    members = members or getattr(value, "__dict__", {}).values()
    return sys.getsizeof(value) + sum(_bytes(member, seen, depth + 1) for member in members)


def _columns(path: str, value: Any) -> list[tuple[str, Any]]:
    if graph.package_of(value) != "pandas" or not hasattr(value, "to_numpy"):
        return [(path, value)]
    series = (
        [(f"{path}[{name!r}]", one) for name, one in value.items()] if value.ndim == 2 else [(path, value)]
    )
    in_python = [
        pair
        for pair in series
        if pair[1].dtype == object or getattr(pair[1].dtype, "storage", "") == "python"
    ]
    return [(name, one.to_numpy()) for name, one in in_python]


def find_heaps(roots: dict[str, Any]) -> list[Heap]:
    heaps: list[Heap] = []
    for path, value in (pair for found in graph.walk(roots) for pair in _columns(*found)):
        if found := _items(value):
            count, sample = found
            seen: set[int] = set()
            size = round(sum(_bytes(item, seen) for item in sample) * count / len(sample))
            heaps.append(
                {"path": path, "objects": count, "size": size, "addresses": sorted(set(map(id, sample)))}
            )
    return sorted(heaps, key=lambda heap: -heap["size"])[:_KEPT]
