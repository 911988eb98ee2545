"""Collates pictures as bytes, which get their final values only in the process that uses them."""

import collections
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from loaderdoctor.cache.packing import as_bits

_AT_A_TIME = 1 << 15  # values, so that NumPy's copy of them as indices stays in the CPU's cache
# New memory costs more than filling it does, so that of batches which the script has let go is used again.
_spare: collections.deque[np.ndarray[Any, Any]] = collections.deque(maxlen=2)


class Finish(NamedTuple):
    table: np.ndarray[Any, Any]  # for each channel and byte, the bits of the final value
    dtype: torch.dtype

    @classmethod
    def by(cls, table: torch.Tensor) -> "Finish":
        return cls(as_bits(table.contiguous()).numpy(), table.dtype)


class Unfinished(np.ndarray[Any, Any]):
    """The first picture of a batch. torch's default collate function goes by its type, and so comes here."""

    batch: np.ndarray[Any, Any]
    finish: Finish
    travels: bool  # The batch goes from a worker straight to the loop's process.


def for_the_default_collate(batch: np.ndarray[Any, Any], finish: Finish, travels: bool) -> list[Any]:
    """Returns what to put in each sample's field."""
    first = batch[0].view(Unfinished)
    first.batch, first.finish, first.travels = batch, finish, travels
    return [first, *batch[1:]]


class _Travelling(NamedTuple):
    pixels: torch.Tensor
    finish: Finish

    def __reduce__(self) -> tuple[Any, ...]:
        return finished, (self.pixels, self.finish)


def _collated(pictures: Sequence[Unfinished], **_: object) -> object:
    first = pictures[0]
    return (
        _Travelling(torch.from_numpy(first.batch), first.finish)
        if first.travels
        else finished(first.batch, first.finish)
    )


default_collate_fn_map[Unfinished] = _collated


def finished(batch: Any, finish: Finish) -> torch.Tensor:
    pixels = np.asarray(batch)
    values, count = _buffer(pixels.shape, finish.table.dtype), max(1, _AT_A_TIME // pixels[0, 0].size)
    for first in range(0, len(pixels), count):
        for channel, row in enumerate(finish.table):
            some = slice(first, first + count), channel
            row.take(pixels[some], out=values[some], mode="wrap")
    return torch.from_numpy(values).view(finish.dtype)


def _buffer(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Every view of a tensor holds the array that it was made from, so the last of them frees the memory."""
    size = int(np.prod(shape)) * dtype.itemsize
    try:
        memory = _spare.pop()
    except IndexError:
        memory = np.empty(0, np.uint8)
    if len(memory) != size:
        # Some of torch's kernels round in another way on memory that is not aligned as its own is.
        memory = torch.empty(size, dtype=torch.uint8, device="cpu").numpy()
    array = memory.view(dtype).reshape(shape)
    weakref.finalize(array, _spare.append, memory).atexit = False
    return array
