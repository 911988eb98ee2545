"""Describes each field of a batch for a rehearsal. Unlike a fingerprint, it sees all of one or says so."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import io
import math
import pickle
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from ..protocol.parts import UNSEEN, Field
from .fingerprint import SCALARS, checksum
from .graph import declares
from .kinds import is_tensor

_MOST_NAMED, _MOST_ITEMS, _MOST_DEPTH = 64, 12, 8
_MOST_BYTES = 1 << 28
_PIECE, _STRIDE = 1 << 15, 7919  # Pieces of that many values stay in the CPU's cache.
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, weakref.ref)


def fields_of(value: Any, name: str = "batch") -> list[Field]:
    found = [
        _field(path, leaf, number < _MOST_NAMED) for number, (path, leaf) in enumerate(_leaves(value, name))
    ]
    fields, rest = found[:_MOST_NAMED], found[_MOST_NAMED:]
    if rest:
        kind = UNSEEN if any(one[1] == UNSEEN for one in rest) else ""
        fields.append((f"the rest of the {name}", kind, [len(rest)], checksum(repr(rest)), None, None))
    return fields


def _leaves(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    members = None
    if not isinstance(value, SCALARS) and depth < _MOST_DEPTH:
        with contextlib.suppress(Exception):  # it is then compared by its pickle
            members = _members(value)
    if members is None:
        yield path, value
    for name, member in members or ():
        yield from _leaves(member, path + name, depth + 1)


def _members(value: Any) -> list[tuple[str, Any]] | None:
    """Returns None for what is one field."""
    if isinstance(value, _CODE):
        return [("", getattr(value, "__name__", ""))]
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", member) for key, member in value.items()]
    if isinstance(value, (list, tuple, deque)):
        if len(value) > _MOST_ITEMS and all(isinstance(item, SCALARS) for item in value):
            return None
        return [(f"[{number}]", member) for number, member in enumerate(value)]
    if isinstance(value, (set, frozenset)):
        return [("", repr(sorted(repr(fields_of(item)) for item in value)))]
    if is_tensor(value):
        if value.is_nested:
            return _members(value.unbind())
        return [("", value.dequantize())] if value.is_quantized else None
    if declares(value, "tocoo"):  # a sparse matrix of SciPy's
        cells = value.tocsr().sorted_indices().tocoo()
        return [(".shape", repr(value.shape)), (".row", cells.row), (".col", cells.col), ("", cells.data)]
    if declares(value, "to_pylist"):  # Arrow's arrays and tables
        return [("", value.to_pylist())]
    if declares(value, "to_numpy"):  # data frames
        labels = [(".columns", repr(list(value.columns)))] if declares(value, "columns") else []
        return [("", value.to_numpy()), *labels]
    if declares(value, "getpalette"):  # Pillow's images
        return [("", value.tobytes()), (".form", repr((value.mode, value.size, value.getpalette())))]
    if declares(value, "filled") and declares(value, "mask"):
        return [("", value.filled()), (".mask", value.mask)]
    if _is_array(value):
        return [("", value.tolist())] if getattr(value.dtype, "hasobject", False) else None
    slots = getattr(type(value), "__slots__", ())
    if not set(vars(copyreg)["_slotnames"](type(value))) <= set(slots):
        return None
    attributes = {**getattr(value, "__dict__", {}), **{name: getattr(value, name, None) for name in slots}}
    return [(f".{name}", member) for name, member in attributes.items()] or None


def _is_array(value: Any) -> bool:
    return is_tensor(value) or (declares(value, "dtype") and declares(value, "__array__"))


def _field(path: str, leaf: Any, is_named: bool) -> Field:
    path = path if len(path) <= 200 else f"{path[:180]}...{checksum(path):x}"
    leaf, is_array = list(leaf) if isinstance(leaf, (tuple, deque)) else leaf, _is_array(leaf)
    shape = list(map(int, leaf.shape)) if is_array and not getattr(leaf, "is_nested", False) else []
    try:
        if is_array and not is_tensor(leaf) and getattr(leaf, "nbytes", 0) > _MOST_BYTES:
            return path, UNSEEN, shape, 0, None, None  # as a mapped file may be
        content = checksum(leaf if is_array or isinstance(leaf, SCALARS) else _pickled(leaf))
    except Exception:
        return path, UNSEEN, shape, 0, None, None
    kind = str(leaf.dtype) if is_array else type(leaf).__name__
    has_figures = is_named and (is_array or isinstance(leaf, (int, float, list))) and "complex" not in kind
    sketch, span = _figures(leaf, "float" in kind) if has_figures else (None, None)
    return path, kind, shape, content, sketch, span


class _ByContent(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        """A tensor's own pickle holds the address of its storage."""
        return repr(fields_of(value)) if _is_array(value) and not isinstance(value, type) else None


def _pickled(value: Any) -> bytes:
    sink = io.BytesIO()
    pickler = _ByContent(sink, 4)
    pickler.fast = True  # or equal values would differ by which of their parts are one object
    pickler.dump(value)
    return sink.getvalue()


def _figures(leaf: Any, is_float: bool) -> tuple[list[float] | None, list[float] | None]:
    """Returns a projection and a norm, which bear rounding, and the least, mean and greatest value."""
    torch = sys.modules.get("torch")
    if type(leaf) is int:
        return None, [leaf] * 3 if abs(leaf) < 2**64 else None
    if torch is None:
        return None, None
    try:
        tensor = leaf.detach() if is_tensor(leaf) else torch.tensor(getattr(leaf, "copy", lambda: leaf)())
        pieces = tensor.cpu().flatten().split(_PIECE)
        lows, sums, highs, projections, squares = zip(
            *(_of_a_piece(piece.double(), number, is_float) for number, piece in enumerate(pieces))
        )
    except (TypeError, ValueError, RuntimeError, OverflowError, IndexError):
        return None, None
    span = [min(lows), sum(sums) / tensor.numel(), max(highs)]
    return [sum(projections), math.sqrt(sum(squares))] if is_float else None, span


def _of_a_piece(values: Any, number: int, is_float: bool) -> tuple[float, float, float, float, float]:
    is_finite = math.isfinite(total := float(values.sum()))
    finite = values if is_finite else values.nan_to_num(0, 0, 0)
    low, high = map(float, finite.aminmax())
    total = total if is_finite else float(finite.sum())
    if not is_float:
        return low, total, high, 0, 0
    # Squeezed, so that one large column does not drown the others. No finite value gets past 710.
    squeezed = values.abs().log1p_().copysign_(values)
    marked, finite = squeezed, squeezed
    if not is_finite:
        marked, finite = squeezed.nan_to_num(720.0, 730.0, -740.0), squeezed.nan_to_num(0, 0, 0)
    first = number * _STRIDE % _PIECE  # Each piece has other weights, so that a swap of two shows.
    return low, total, high, float(marked @ _weights()[first : first + len(marked)]), float(finite @ finite)


@functools.cache
def _weights() -> Any:
    torch = sys.modules["torch"]
    generator = torch.Generator().manual_seed(0)
    return torch.rand(2 * _PIECE, dtype=torch.float64, generator=generator, device="cpu") * 2 - 1
