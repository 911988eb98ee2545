"""Turns values into bytes and back, with arrays laid out in memory as they were."""

import functools
import hashlib
import io
import pickle
from typing import Any

import numpy as np
import torch

from loaderdoctor.cache.arena import KEY_BYTES

_NOT_IN_NUMPY = ("bfloat", "float8", "float4", "complex32", "qint", "quint")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch's own pickling takes far longer than most samples do."""
        if type(value) is torch.Tensor and _is_plain(value):
            return torch.from_numpy, (value.resolve_conj().resolve_neg().numpy(),)
        if type(value) is np.ndarray and value.size and value.dtype.kind in "biufc":
            # A sum over another layout adds in another order, and so may round differently.
            axes = sorted(range(value.ndim), key=lambda axis: -abs(value.strides[axis]))
            stored = value.transpose(axes)
            back = sorted(range(value.ndim), key=axes.__getitem__)
            return _array, (bytearray(stored.tobytes()), value.dtype.str, stored.shape, back)
        return NotImplemented


@functools.cache
def _is_in_numpy(dtype: object) -> bool:
    return not any(name in str(dtype) for name in _NOT_IN_NUMPY)


def _is_plain(tensor: Any) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    has_a_twin = _is_in_numpy(tensor.dtype)
    return bool(is_dense and has_a_twin and tensor.is_cpu and not tensor.requires_grad and not vars(tensor))


def _array(content: bytearray, dtype: str, shape: tuple[int, ...], axes: list[int]) -> Any:
    return np.ndarray(shape, dtype, content).transpose(axes)


def pack(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file, 5).dump(value)
    return file.getvalue()


def key_of(value: Any) -> bytes:
    return hashlib.sha256(pack(value)).digest()[:KEY_BYTES]
