"""Turns a sample of any type into checksums, one for each of its fields.

Results store these checksums, so the walk and the sums must stay as they are.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from ..protocol.parts import Checksums
from .graph import declares
from .kinds import is_tensor

_MAX_FIELDS, _MAX_NAMED = 12, 64
_MAX_DEPTH = 8
_WHOLE_BYTES = 1 << 28
SCALARS = (str, bytes, bytearray, int, float, complex, bool, type(None))


def leaves(value: Any) -> Iterator[Any]:
    return (leaf for _, leaf in _named_leaves(value, "", 0))


def named_leaves(batch: Any) -> Iterator[tuple[str, Any]]:
    return _named_leaves(batch, "batch", 0)


def _named_leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (type, ModuleType)):  # code, not data, though a class may have a `dtype`
        yield path, value.__name__
    elif isinstance(value, SCALARS) or _is_array(value) or depth >= _MAX_DEPTH:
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
        if all(isinstance(item, SCALARS) for item in value) and len(value) > _MAX_FIELDS:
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


def devices(batch: Any) -> list[str]:
    return sorted({str(leaf.device) for leaf in leaves(batch) if is_tensor(leaf)})
