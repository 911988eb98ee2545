"""Reads a few values of an array. So few that torch starts no threads, which would make a fork unsafe."""

from __future__ import annotations

import math
import sys
from typing import Any

from .kinds import is_ndarray, is_tensor

_STRIDE = 2_654_435_761  # a prime, so the places fall on no row, column or channel more than another


def is_readable(value: Any) -> bool:
    """A plain array of real numbers in this process's memory."""
    if is_tensor(value):
        is_plain = value.layout == sys.modules["torch"].strided and not value.is_nested
        return is_plain and value.device.type == "cpu" and not (value.is_quantized or value.is_complex())
    return is_ndarray(value) and value.dtype.kind in "biuf"


def count(array: Any) -> int:
    return math.prod(array.shape)


def item_size(array: Any) -> int:
    return int(array.element_size() if is_tensor(array) else array.itemsize)


def dtype_name(array: Any) -> str:
    return str(array.dtype).rpartition(".")[2]


def plain(array: Any) -> Any:
    """Without a subclass's own indexing, and outside autograd."""
    if is_tensor(array):
        return array.detach().as_subclass(sys.modules["torch"].Tensor)
    return sys.modules["numpy"].asarray(array)


def spread(array: Any, most: int) -> list[Any]:
    """Values from all over the array, and from the same places in any array of its size."""
    total, array = count(array), plain(array)
    if total <= most:
        return list(array.reshape(-1).tolist())
    if not is_tensor(array):
        return list(array.flat[sys.modules["numpy"].arange(most, dtype="int64") * _STRIDE % total].tolist())
    places, at = sys.modules["torch"].arange(most, device="cpu") * _STRIDE % total, []
    for size in reversed(array.shape):
        at.append(places % size)
        places = places // size
    return list(array[tuple(reversed(at))].tolist())
