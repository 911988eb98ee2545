"""Checks for two ways in which PyTorch Geometric hands over other data than the script asks for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from ..values import graph
from ..values.kinds import is_tensor

_GRAPHS_SEEN = 16


def wrongly_shifted(batch: Any) -> Iterator[tuple[str, int, int, int]]:
    """Names whose values were moved as node numbers and cannot be any: value, new value and node count."""
    if graph.package_of(batch) not in ("abc", "torch_geometric") or type(batch).__name__ != "DataBatch":
        return
    starts = getattr(batch, "ptr", None)
    if starts is None or starts.device.type != "cpu":
        return
    starts = starts.tolist()
    for name, added in batch._inc_dict.items():
        if not is_tensor(added) or added.tolist() != starts[:-1] or not is_tensor(batch[name]):
            continue
        ends, axis = batch._slice_dict[name].tolist(), batch.__cat_dim__(name, batch[name]) or 0
        for number in range(1, min(len(added), _GRAPHS_SEEN)):
            values = batch[name].narrow(axis, ends[number], ends[number + 1] - ends[number])
            nodes = starts[number + 1] - starts[number]
            if values.numel() and (became := int(values.max())) - starts[number] >= nodes:
                yield name, became - starts[number], became, nodes


def stale_steps(roots: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Arguments that differ from those of a dataset's processed files: name, as stored, and as given now."""
    library = sys.modules.get("torch_geometric.data.dataset")
    if library is None or not hasattr(library, "_repr"):
        return
    for _, dataset in graph.walk(roots):
        for name in ("pre_transform", "pre_filter") if issubclass(type(dataset), library.Dataset) else ():
            if not vars(dataset).get("root") or name not in vars(dataset):
                continue
            file, given = (
                os.path.join(dataset.processed_dir, f"{name}.pt"),
                library._repr(vars(dataset)[name]),
            )
            if os.path.isfile(file) and (stored := sys.modules["torch"].load(file)) != given:
                yield name, str(stored)[:200], given[:200]
