"""Turns a sample of any type into checksums, one for each of its fields."""

from __future__ import annotations

import functools
import sys
import zlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from ..protocol.parts import Checksums, Field
from .graph import declares

_MAX_FIELDS, _MAX_NAMED = 12, 64
_MAX_DEPTH = 8
_WHOLE_BYTES = 1 << 28
_SCALARS = (str, bytes, bytearray, int, float, complex, bool, type(None))


def leaves(value: Any) -> Iterator[Any]:
    return (leaf for _, leaf in _named_leaves(value, "", 0))


def named_leaves(batch: Any) -> Iterator[tuple[str, Any]]:
    return _named_leaves(batch, "batch", 0)


def _named_leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (type, ModuleType)):  # code, not data, though a class may have a `dtype`
        yield path, value.__name__
    elif isinstance(value, _SCALARS) or _is_array(value) or depth >= _MAX_DEPTH:
        yield path, value
    else:
        for name, member in _members(value):
            yield from _named_leaves(member, path + name, depth + 1)


def _is_array(value: Any) -> bool:
    return declares(value, "dtype") and not isinstance(value, Mapping)


def _members(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", member) for key, member in value.items()]
    if isinstance(value, (list, tuple)):
        if all(isinstance(item, _SCALARS) for item in value) and len(value) > _MAX_FIELDS:
            return [("", repr(value))]
        return [(f"[{number}]", member) for number, member in enumerate(value)]
    if isinstance(value, (set, frozenset)):
        return [("", repr(sorted(map(repr, value))))]
    if declares(value, "tobytes"):  # images
        return [("", value.tobytes())]
    if declares(value, "to_numpy"):  # data frames
        return [("", value.to_numpy())]
    slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    attributes = {**getattr(value, "__dict__", {}), **slots}
    return [(f".{name}", member) for name, member in attributes.items()] or [("", _text(value))]


def _text(value: Any) -> str:
    text = repr(value)
    return type(value).__name__ if " at 0x" in text else text


def _content(leaf: Any) -> Any:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(leaf, torch.Tensor):
        import ctypes

        dense = (leaf if leaf.layout == torch.strided else leaf.to_dense()).detach().cpu().contiguous()
        return ctypes.string_at(dense.data_ptr(), dense.numel() * dense.element_size())
    if numpy and hasattr(leaf, "dtype"):
        if getattr(leaf, "nbytes", 0) > _WHOLE_BYTES:  # a mapped file or an HDF5 array, passed to a task
            return repr((leaf.shape, numpy.asarray(leaf[(slice(4),) * len(leaf.shape)]).tolist())).encode()
        array = numpy.asarray(leaf)
        return repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    if isinstance(leaf, (bytes, bytearray)):
        return leaf
    return (leaf if isinstance(leaf, str) else _text(leaf)).encode(errors="replace")


def checksum(leaf: Any) -> int:
    content = _content(leaf)
    return zlib.crc32(content) << 32 | zlib.adler32(content)


def fingerprint(sample: Any) -> Checksums:
    sums = [checksum(leaf) for leaf in leaves(sample)]
    if len(sums) > _MAX_FIELDS:
        sums[_MAX_FIELDS - 1 :] = [checksum(repr(sums[_MAX_FIELDS - 1 :]))]
    return sums


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def devices(batch: Any) -> list[str]:
    return sorted({str(leaf.device) for leaf in leaves(batch) if is_tensor(leaf)})


def byte_size(batch: Any) -> int:
    return sum(leaf.numel() * leaf.element_size() for leaf in leaves(batch) if is_tensor(leaf))


def fields_of(value: Any, name: str = "batch") -> list[Field]:
    found = list(_named_leaves(value, name, 0))
    fields: list[Field] = [
        (path[:200], _type_of(leaf), _shape_of(leaf), checksum(leaf), _projection(leaf))
        for path, leaf in found[:_MAX_NAMED]
    ]
    if rest := [(path, _type_of(leaf), _shape_of(leaf), checksum(leaf)) for path, leaf in found[_MAX_NAMED:]]:
        fields.append((f"the rest of the {name}", "", [len(rest)], checksum(repr(rest)), None))
    return fields


def _type_of(leaf: Any) -> str:
    return str(getattr(leaf, "dtype", type(leaf).__name__))


def _shape_of(leaf: Any) -> list[int]:
    return [] if getattr(leaf, "is_nested", False) else list(map(int, getattr(leaf, "shape", ())))


def _projection(leaf: Any) -> list[float] | None:
    """Of a floating-point field, with its norm. Unlike a checksum, they bear rounding."""
    torch = sys.modules.get("torch")
    if torch is None or (not isinstance(leaf, float) and "float" not in str(getattr(leaf, "dtype", ""))):
        return None
    try:
        tensor = (
            leaf.detach()
            if isinstance(leaf, torch.Tensor)
            else torch.tensor(leaf.copy() if hasattr(leaf, "copy") else leaf)
        )
        # Squeezed, so that one large column does not drown the others. No finite value gets past 711.
        values = tensor.cpu().double().flatten().asinh().nan_to_num(720.0, 730.0, -740.0)
    except (TypeError, ValueError, RuntimeError):
        return None
    return [float((values * _weights(len(values))).sum()), float(values[values.abs() < 720].norm())]


@functools.lru_cache(maxsize=8)
def _weights(count: int) -> Any:
    torch = sys.modules["torch"]
    return (
        torch.rand(count, dtype=torch.float64, generator=torch.Generator().manual_seed(0), device="cpu") * 2
        - 1
    )
