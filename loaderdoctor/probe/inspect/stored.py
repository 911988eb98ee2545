"""Finds the lists, dicts and arrays in which a dataset keeps its items, and an index's place in them."""

from __future__ import annotations

import bisect
import itertools
import os
import sys
from typing import Any

from ..values import cells, graph

_MOST_NODES, _MOST_STORES = 300, 24
FEWEST_ITEMS = 16


def as_index(index: Any) -> int | None:
    if isinstance(index, int):
        return index
    is_one_number = hasattr(type(index), "dtype") and getattr(index, "ndim", None) == 0
    return int(index) if is_one_number and cells.dtype_name(index).startswith(("int", "uint")) else None


def innermost(dataset: Any, index: int) -> tuple[Any, int]:
    """Through torch's Subset and ConcatDataset."""
    data = sys.modules["torch.utils.data"]
    while True:
        method = getattr(type(dataset), "__getitem__", None)
        if method is data.Subset.__getitem__ and (inner := as_index(dataset.indices[index])) is not None:
            dataset, index = dataset.dataset, inner
        elif method is data.ConcatDataset.__getitem__ and index >= 0:
            part = bisect.bisect_right(dataset.cumulative_sizes, index)
            dataset, index = dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part]
        else:
            return dataset, index


def length(store: Any) -> int:
    """0 for anything else. A subclass's own methods are never called."""
    for kind in (list, tuple, dict, set):
        if issubclass(type(store), kind):
            return int(kind.__len__(store))
    is_objects = graph.package_of(store) == "numpy" and getattr(store, "dtype", None) == "O"
    return int(store.shape[0]) if (is_objects or cells.is_readable(store)) and store.ndim else 0


def item(store: Any, key: Any) -> Any:
    """None where there is none."""
    if isinstance(store, dict):
        return dict.get(store, key)
    if isinstance(store, set):
        return key in store
    if not isinstance(key, int) or not 0 <= key < length(store):
        return None
    if isinstance(store, list):
        return list.__getitem__(store, key)
    if isinstance(store, tuple):
        return tuple.__getitem__(store, key)
    return cells.plain(store)[key]


def stores(dataset: Any, sizes: set[int]) -> dict[str, Any]:
    """By path: those of any of these sizes, other large ones, and all sets and dicts, which may fill."""
    a_dataset = sys.modules["torch.utils.data"].Dataset

    def is_large(value: Any) -> bool:
        count = length(value)
        holds_datasets = isinstance(value, (list, tuple)) and isinstance(item(value, 0), a_dataset)
        return (count >= FEWEST_ITEMS or count in sizes) and not holds_datasets

    walk = graph.walk({type(dataset).__name__: dataset}, lambda one: is_large(one) or cells.is_readable(one))
    nodes = list(itertools.islice(walk, _MOST_NODES))
    large = {path: value for path, value in nodes if is_large(value)}
    small = {path: value for path, value in nodes if isinstance(value, (set, dict))}
    return dict(itertools.islice({**large, **small}.items(), _MOST_STORES))


def name_of(listings: list[Any], index: int) -> str:
    """The file that a dataset lists at that index, as `paths` and ImageFolder's `samples` do."""
    for listing in listings:
        entry = item(listing, index)
        for part in entry[:2] if isinstance(entry, tuple) else [entry]:
            is_file = (
                isinstance(part, str) and " " not in part[-6:] and os.path.splitext(part)[1][1:].isalnum()
            )
            if is_file or isinstance(part, os.PathLike):
                return os.path.basename(str(part).partition("?")[0])[-200:]  # a query may hold a token
    return ""
