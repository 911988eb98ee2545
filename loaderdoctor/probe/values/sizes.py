"""How many bytes of data a value holds in memory. It reads no file, and runs none of the user's code."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from typing import Any

from . import graph
from .fingerprint import leaves
from .kinds import is_image, is_mapped, is_table, is_tensor

_ITEMS_SEEN, _KEYS_SEEN, _MAX_DEPTH = 8, 32, 3
_A_NUMBER = 8
_BYTES_A_BAND = {"I": 4, "F": 4, "I;16": 2}


def plain_tensors() -> Any:
    """Outside this context, a subclass of Tensor would run its own code at each question."""
    return getattr(sys.modules.get("torch._C"), "DisableTorchFunction", contextlib.nullcontext)()


def own_bytes(value: Any) -> int | None:
    """Returns None for a container, and for a type that is not known."""
    package, name = graph.package_of(value), type(value).__name__
    if isinstance(value, (str, bytes, bytearray)):
        return len(value)
    if isinstance(value, (int, float)):
        return _A_NUMBER
    if is_tensor(value):
        with plain_tensors():
            return int(value.numel() * value.element_size())
    if is_table(value):
        return int(math.prod(value.shape) * _A_NUMBER)
    if is_image(value):
        return int(value.width * value.height * len(value.getbands()) * _BYTES_A_BAND.get(value.mode, 1))
    if package == "av" and name == "VideoFrame":
        return int(3 * value.width * value.height)
    is_of_arrow = package == "pyarrow" and name in ("Table", "RecordBatch", "ChunkedArray")
    return int(value.nbytes) if is_of_arrow or (package == "numpy" and hasattr(value, "nbytes")) else None


def data_bytes(value: Any, depth: int = 0) -> int:
    """An estimate. What only stands for data on a disk, as an open file or a mapped array does, has none."""
    if is_mapped(value):
        return 0
    if (size := own_bytes(value)) is not None:
        return size
    if depth >= _MAX_DEPTH:
        return 0
    if isinstance(value, dict):
        count, items = dict.__len__(value), list(itertools.islice(dict.values(value), _KEYS_SEEN))
    elif isinstance(value, (list, tuple)):
        base: Any = list if isinstance(value, list) else tuple  # A subclass may load items as they are read.
        count, items = base.__len__(value), base.__getitem__(value, slice(_ITEMS_SEEN))
    else:
        return 0
    return sum(data_bytes(item, depth + 1) for item in items) * count // max(1, len(items))


def byte_size(batch: Any) -> int:
    """Returns the bytes of all its tensors, which is what goes through shared memory."""
    return sum(own_bytes(leaf) or 0 for leaf in leaves(batch) if is_tensor(leaf))
