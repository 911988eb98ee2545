"""Measures the padding in a batch: one value that fills each row from its real end to the edge."""

from __future__ import annotations

import itertools
import sys
from collections import Counter
from typing import Any

from ..protocol.samples import Padding
from ..script import script_text
from ..values import cells

_SHORTEST_AXIS = 16
_MOST_ROWS, _MOST_CELLS, _GLANCED_CELLS = 64, 16_384, 256
_MOST_STRAYS = 0.1  # of the real positions that hold the padding's value, and of the rows that do not fit
_STATIC_LIBRARIES = ("torch_xla", "jax")


def padded(arrays: list[tuple[str, Any]], samples: int | None) -> tuple[list[Padding], int]:
    """With the number of cells in the batch. Masks are left out of both: sparse labels look just like one."""
    glances = [(path, array, cells.spread(array, _GLANCED_CELLS)) for path, array in arrays if array.ndim > 1]
    data = [one for one in glances if not set(one[2]) <= {0, 1}]
    data = data or [one for one in glances if "attention_mask" in one[0]]
    found = (
        _padding_of(path, cells.plain(array), samples)
        for path, array, values in data
        if len(set(_comparable(values))) <= 0.8 * len(values)  # or too few repeat
    )
    return list(filter(None, found)), sum(cells.count(array) for _, array, _ in data)


def _comparable(values: list[Any]) -> list[Any]:
    total = sum(values)
    return values if total == total else [one if one == one else None for one in values]  # NaN pads too


def _padding_of(path: str, array: Any, samples: int | None) -> Padding | None:
    is_time_first = array.shape[0] != samples and array.shape[1] == samples
    across = int(is_time_first)
    for along in dict.fromkeys((1 - across, array.ndim - 1)):
        width = int(array.shape[along])
        if along == across or width < _SHORTEST_AXIS:
            continue
        step = -(-min(_MOST_ROWS, array.shape[across]) * width // _MOST_CELLS)
        rows = _rows(array, across, along, step)
        if lengths := _lengths([row[::-1] for row in rows]) or _lengths(rows):
            lengths = [min(width, length * step) for length in lengths]
            return Padding(
                path=path, cells=cells.count(array), width=width, lengths=lengths, is_exact=step == 1
            )
    return None


def _rows(array: Any, across: int, along: int, step: int) -> list[list[Any]]:
    """Where a position holds many features, two of them stand for it."""
    planes = []
    for where in (1 / 3, 2 / 3) if array.ndim > 2 else (0,):
        at: list[Any] = [int(where * size) for size in array.shape]
        at[across], at[along] = slice(_MOST_ROWS), slice(None, None, step)
        plane = array[tuple(at)]
        planes.append(list(map(_comparable, (plane.T if along < across else plane).tolist())))
    return planes[0] if len(planes) == 1 else [list(zip(*pair)) for pair in zip(*planes)]


def _lengths(rows: list[list[Any]]) -> list[int] | None:
    """Of rows that open with their padding. In sparse data its value is common in the rest of a row too."""
    runs = [(value, len(list(run))) for row in rows for value, run in [next(itertools.groupby(row))]]
    filled: Counter[Any] = Counter()
    for value, length in runs:
        filled[value] += length
    filler, most = filled.most_common(1)[0]
    if most <= len(rows):
        return None
    lengths, misfits = [], 0
    for row, (value, length) in zip(rows, runs):
        run = length if value == filler else 0
        lengths.append(len(row) - run)
        misfits += not lengths[-1] or row.count(filler) - run > 1 + _MOST_STRAYS * lengths[-1]
    return lengths if misfits <= _MOST_STRAYS * len(rows) else None


def why_it_may_be_meant() -> tuple[str | None, str | None]:
    """What in this process wants fixed shapes, and what lets its model skip padding."""
    modules = sys.modules
    graph = getattr(modules.get("torch.cuda.graphs"), "graph", None)
    signs = {
        "torch.compile": getattr(modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0),
        "CUDA graphs": getattr(graph, "default_capture_stream", None) is not None,
        **{name: name in modules for name in _STATIC_LIBRARIES},
    }
    skips = "flash_attn" if "flash_attn" in modules else None
    if script_text.mentions("pack_padded_sequence"):
        skips = "pack_padded_sequence"
    return next((name for name, is_there in signs.items() if is_there), None), skips
