"""A cheap summary of a dataset's object graph, to see which attributes change and when."""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, get_args

from ..libraries.albumentations import idle_generators
from ..protocol.parts import Changes, Section, Summary
from ..values import graph
from ..values.fingerprint import checksum
from ..values.kinds import is_tensor
from .randomness import generator_origin, generator_state

_ARRAY_SAMPLE, _THOROUGH_SAMPLE = 256, 4_000_000


def summarise(dataset: Any, collate_fn: Any) -> Summary:
    return summarise_all(graph.roots_of(dataset, collate_fn))


def changed(before: Summary, after: Summary) -> Changes:
    return {
        section: [path for path, value in paths.items() if before[section].get(path, value) != value]
        for section, paths in after.items()
    }


def changed_paths(before: Summary, after: Summary) -> list[str]:
    return sorted({path for paths in changed(before, after).values() for path in paths})


def summarise_all(
    roots: dict[str, Any], thorough: bool = False, is_leaf: Callable[[Any], bool] | None = None
) -> Summary:
    """Checksums by attribute path: of `values`, container `sizes`, `generators` and their `origins`."""
    summary: Summary = {section: {} for section in get_args(Section)}
    idle: set[int] = set()
    for path, value in graph.walk(roots, is_leaf):
        package = graph.package_of(value)
        if package == "albumentations":
            idle.update(map(id, idle_generators(value)))
        elif isinstance(value, graph.SCALARS):
            summary["values"][path] = checksum(value[:1000] if isinstance(value, (str, bytes)) else value)
        elif id(value) not in idle and (state := generator_state(value)) is not None:
            summary["generators"][path] = state
            if (origin := generator_origin(value)) is not None:
                summary["origins"][path] = origin
        elif package in ("numpy", "torch") and hasattr(value, "dtype") and hasattr(value, "reshape"):
            summary["values"][path] = _array_checksum(value, _THOROUGH_SAMPLE if thorough else _ARRAY_SAMPLE)
        elif isinstance(value, list):
            summary["sizes"][path] = len(value)
            if any(item is None for item in value[-8:]):  # a cache may be a list that starts as Nones
                step = max(1, len(value) // 100_000)
                summary["caches"][path] = step * sum(item is not None for item in value[::step])
        elif isinstance(value, (tuple, dict, set, deque)):
            summary["sizes"][path] = len(value)
            if isinstance(value, dict):
                summary["caches"][path] = len(value)
        elif hasattr(type(value), "cache_info"):
            summary["caches"][path] = value.cache_info().currsize
    return summary


def _array_checksum(array: Any, cells: int) -> int:
    if is_tensor(array):
        if array.is_sparse or not array.is_contiguous():
            return 0
        return checksum(array.reshape(-1)[:: max(1, array.numel() // cells)])
    if hasattr(array, "filename"):
        return 0  # a mapped file: reading it could be slow
    return checksum(array.flat[:: max(1, array.size // cells)])
