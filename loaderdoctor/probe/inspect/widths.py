"""Finds the arrays of a batch that take more bytes than their values need."""

from __future__ import annotations

import math
from typing import Any

from ..protocol.samples import Holds, Width
from ..values import cells
from ..values.kinds import is_tensor

_SMALLEST_BYTES = 1 << 16
_VALUES = 1024
_FEWEST_LEVELS = 12
_CLASSES, _CHECKED_LABELS = range(8, 1 << 17), 4
_INDEX_BYTES = 8


def too_wide(arrays: list[tuple[str, Any]]) -> list[Width]:
    found = []
    for path, array in arrays:
        size = cells.count(array) * cells.item_size(array)
        if size >= _SMALLEST_BYTES and (narrow := _narrowest(cells.plain(array))):
            found.append(
                Width(path=path, dtype=cells.dtype_name(array), holds=narrow[0], size=size, needed=narrow[1])
            )
    return found


def dragged(arrays: list[tuple[str, Any]]) -> list[Width]:
    """torch sends a tensor's whole storage. One that is in shared memory already is not copied again."""
    stores: dict[int, Width] = {}
    for path, array in arrays:
        if is_tensor(array) and not array.is_shared():
            storage = array.untyped_storage()
            whole = Width(
                path=path, dtype=cells.dtype_name(array), holds="view", size=storage.nbytes(), needed=0
            )
            stores.setdefault(storage.data_ptr(), whole)["needed"] += array.numel() * array.element_size()
    return [one for one in stores.values() if one["size"] >= max(_SMALLEST_BYTES, 2 * one["needed"])]


def holds_only_bytes(array: Any) -> bool:
    """Of a store, which may still be mostly empty."""
    if type(array).__name__ == "memmap" or not cells.is_readable(array) or cells.item_size(array) == 1:
        return False
    values = set(cells.spread(array, _VALUES))
    are_whole = len(values) >= _FEWEST_LEVELS and all(0 <= one <= 255 and one % 1 == 0 for one in values)
    return are_whole or ("float" in cells.dtype_name(array) and _has_byte_levels(cells.plain(array)))


def _narrowest(array: Any) -> tuple[Holds, int] | None:
    total, values = cells.count(array), set(cells.spread(array, _VALUES))
    if values <= {0, 1} and (classes := _one_hot_classes(array)):
        needed = total // classes * _INDEX_BYTES
        if 2 * needed <= total * cells.item_size(array):
            return "one-hot", needed
    if cells.item_size(array) == 1:
        return None
    if len(values) > 1 and all(map(math.isfinite, values)):
        low, high = min(values), max(values)
        if values == {0, 1}:
            return "flags", total
        is_float = "float" in cells.dtype_name(array)
        if is_float and array.ndim >= 3 and _has_byte_levels(array):
            return "pixels", total
        if (0 <= low <= high <= 255 or -128 <= low <= high <= 127) and all(one % 1 == 0 for one in values):
            return "small integers", total
    return ("doubles", 4 * total) if cells.dtype_name(array) == "float64" else None


def _has_byte_levels(array: Any) -> bool:
    """Whether the values lie on at most 256 even steps. Each channel may be normalised in its own way."""
    channel = array[tuple(0 if size <= 4 and axis else slice(None) for axis, size in enumerate(array.shape))]
    levels = sorted(set(cells.spread(channel, _VALUES)))
    if not _FEWEST_LEVELS <= len(levels) <= 256 or not all(map(math.isfinite, levels)):
        return False
    span = levels[-1] - levels[0]
    steps = round(span / min(high - low for low, high in zip(levels, levels[1:])))
    places = ((level - levels[0]) / span * steps for level in levels)
    return steps <= 255 and all(abs(place - round(place)) < 0.05 for place in places)


def _one_hot_classes(array: Any) -> int | None:
    for axis in dict.fromkeys((array.ndim - 1, 1) if array.ndim > 1 else ()):
        classes = int(array.shape[axis])
        if classes in _CLASSES and all(
            _is_one_hot(array, axis, number / _CHECKED_LABELS) for number in range(_CHECKED_LABELS)
        ):
            return classes
    return None


def _is_one_hot(array: Any, axis: int, where: float) -> bool:
    at = tuple(slice(None) if one == axis else int(where * size) for one, size in enumerate(array.shape))
    label = array[at].tolist()
    return bool(label.count(0) == len(label) - 1 and 1 in label)
