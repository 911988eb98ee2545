"""Says what kind of thing a value is, and whether two values are equal."""

from __future__ import annotations

import enum
import functools
import itertools
import os
import sys
import types
from typing import Any

from ..inspect.pickles import measure_pickle
from ..protocol.survey import Value, ValueKind
from ..values import graph
from ..values.fingerprint import checksum
from ..values.kinds import is_a_step, is_array, is_image, is_mapped, is_table, is_tensor
from ..values.naming import is_code
from ..values.sizes import own_bytes

_PLAIN = (*graph.SCALARS, complex, os.PathLike, enum.Enum)
_HOLDERS = (list, tuple, set, frozenset, dict)
_ITEMS, _CELLS, _DEPTH = 64, 100_000, 4
_MANY = 10_000


def _some(holder: Any, count: int = _ITEMS) -> list[Any]:
    if isinstance(holder, (list, tuple)):
        return list(holder[:: len(holder) // count + 1])
    return list(itertools.islice(holder.items() if isinstance(holder, dict) else holder, count))


def kind_of(value: Any, depth: int = 0) -> ValueKind:
    is_number = graph.package_of(value) == "numpy" and type(value).__name__ != "void" and not is_array(value)
    if (
        isinstance(value, _PLAIN)
        or (is_number and hasattr(value, "dtype"))
        or type(value).__name__ == "dtype"
    ):
        return "plain"
    if is_code(value) or isinstance(value, types.MethodType) or type(value).__name__ == "ufunc":
        return "code"
    if isinstance(value, _HOLDERS):
        kinds = {kind_of(item, depth + 1) for item in _some(value, 16)} if depth < _DEPTH else set()
        if not kinds <= {"plain", "data"}:
            return "other"
        return "plain" if isinstance(value, (tuple, frozenset)) and "data" not in kinds else "data"
    if is_image(value):
        return "data" if getattr(value, "fp", None) is None else "other"  # it has not been read yet
    if is_mapped(value):
        return "handle"
    if is_array(value) or is_table(value):
        return "data"
    if hasattr(type(value), "__exit__") or hasattr(type(value), "close") or graph.package_of(value) == "zarr":
        return "handle"
    return "step" if is_a_step(value) else "other"


def digest(value: Any, depth: int = 0) -> int:
    """Of a large value, only of a spread of its parts."""
    if is_array(value) and not is_mapped(value):
        return hash((tuple(value.shape), str(value.dtype), checksum(_spread(value))))
    if is_image(value) and kind_of(value) == "data":
        return hash((value.size, value.mode, value.tobytes()))
    if is_table(value):
        rows = value.take(range(0, len(value), len(value) // _ITEMS + 1))
        return hash((value.shape, repr(rows.to_numpy().tolist())))
    if isinstance(value, _HOLDERS):
        items = _some(value) if depth < _DEPTH else []
        return hash((len(value), *(digest(item, depth + 1) for item in items)))
    kind = kind_of(value)
    if kind == "plain":
        return hash((type(value), value if isinstance(value, (str, bytes)) else repr(value)))
    if kind == "step" and depth < _DEPTH and not isinstance(value, functools.partial):
        return digest(getattr(value, "__dict__", {}), depth + 1)
    return hash(type(value))


def _spread(array: Any) -> Any:
    if is_tensor(array) and array.layout != sys.modules["torch"].strided:
        return array
    while (cells := array.numel() if is_tensor(array) else array.size) > _CELLS:
        longest = max(range(array.ndim), key=array.shape.__getitem__)
        array = array[(slice(None),) * longest + (slice(None, None, min(8, cells // _CELLS + 1)),)]
    return array


def size_of(value: Any, depth: int = 0) -> int:
    """About what keeping it would take."""
    if is_table(value):
        return _size_as_arrays(value)
    if isinstance(value, _HOLDERS) and depth < _DEPTH:
        items = _some(value)
        return 8 * len(value) + sum(size_of(item, depth + 1) for item in items) * len(value) // max(
            1, len(items)
        )
    if kind_of(value) == "step" and depth < _DEPTH:
        return size_of(getattr(value, "__dict__", {}), depth + 1)
    return own_bytes(value) or 8


def _size_as_arrays(table: Any) -> int:
    """`to_numpy` makes a Python object for each cell of a column that is kept in Arrow, as text is."""
    rows = table.iloc[:: len(table) // _ITEMS + 1]
    columns = [column for _, column in rows.items()] if rows.ndim == 2 else [rows]
    made = (one.to_numpy() for one in columns if graph.package_of(one.dtype) != "numpy")
    objects = sum(sys.getsizeof(cell) for array in made if array.dtype.hasobject for cell in array)
    return 8 * int(table.size) + objects * len(table) // max(1, len(rows))


def pickled_size(value: Any) -> int | None:
    if isinstance(value, types.MethodType):
        return 0
    found = measure_pickle({"": value})
    return None if found["unpicklable"] else found["copied"] + found["shared"]


def describe(value: Any) -> Value:
    found = Value(
        kind=kind_of(value),
        type=f"{graph.package_of(value)}.{type(value).__name__}",
        dtype=str(value.dtype) if is_array(value) or type(value).__name__ == "Series" else "",
        length=len(value) if isinstance(value, _HOLDERS) or is_table(value) else 0,
        size=size_of(value),
        widest=0,
        counts_rows=False,
    )
    if is_table(value) and value.ndim == 2:
        kinds = set(value.dtypes)
        are_numbers = all(getattr(one, "kind", "O") in "iuf" for one in kinds)
        found["dtype"] = "mixed numbers" if are_numbers and len(kinds) > 1 else ""
    if is_table(value) and hasattr(value, "index"):
        found["counts_rows"] = bool(value.index.equals(sys.modules["pandas"].RangeIndex(len(value))))
    if type(value) is list and len(value) >= _MANY and set(map(type, value)) == {str}:
        # An array of bytes drops a last NUL, and a lone surrogate has no UTF-8.
        text = "".join(value)
        if "\0" not in text and (text.isascii() or text.encode(errors="replace").decode() == text):
            found["dtype"] = "str"
            found["widest"] = max(map(len, value if text.isascii() else map(str.encode, value)))
    return found
