"""Turns values into bytes and back, with arrays laid out in memory as they were."""

import functools
import hashlib
import importlib
import io
import pickle
from typing import Any

import numpy as np
import torch

from loaderdoctor.cache.arena import KEY_BYTES

_NOT_IN_NUMPY = ("bfloat", "float8", "float4", "complex32")
_OF_THAT_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch's own pickling takes far longer than most samples do."""
        if isinstance(value, torch.Tensor) and _is_plain(value):
            return _reduced_tensor(value)
        if type(value).__module__.startswith("PIL.") and getattr(value, "mode", "") in ("P", "PA"):
            # Pillow's own pickle drops the palette's alpha.
            mode = value.palette.mode if value.palette else "RGB"
            return _with_a_palette, (
                value.mode,
                value.size,
                value.tobytes(),
                value.getpalette(mode),
                mode,
                value.info,
            )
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
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized
    is_its_own_data = type(tensor) is torch.Tensor or type(tensor).__module__.startswith(
        ("torchvision.", "monai.")
    )
    return bool(is_dense and is_its_own_data and tensor.is_cpu and not tensor.requires_grad)


def as_bits(tensor: Any) -> Any:
    """Returns it as whole numbers of the same size, which NumPy has for every dtype."""
    return tensor.view(_OF_THAT_SIZE[tensor.element_size()])


def _reduced_tensor(tensor: Any) -> tuple[Any, ...]:
    """Only its own numbers are kept. torch would pickle the whole picture that a crop is a view of."""
    numbers = tensor.as_subclass(torch.Tensor).resolve_conj().resolve_neg()
    if not _is_in_numpy(numbers.dtype):
        numbers = as_bits(numbers)
    if type(tensor) is torch.Tensor and numbers.dtype == tensor.dtype and not vars(tensor):
        return torch.from_numpy, (numbers.numpy(),)
    return _tensor, (numbers.numpy(), tensor.dtype, type(tensor), vars(tensor))


def _tensor(numbers: Any, dtype: Any, kind: type, attributes: dict[str, Any]) -> Any:
    tensor = torch.from_numpy(numbers).view(dtype).as_subclass(kind)
    vars(tensor).update(attributes)
    return tensor


def _with_a_palette(
    mode: str, size: tuple[int, int], pixels: bytes, palette: Any, its_mode: str, info: Any
) -> Any:
    image = importlib.import_module("PIL.Image").frombytes(mode, size, pixels)
    image.putpalette(palette, its_mode)
    image.info = info
    return image


def _array(content: bytearray, dtype: str, shape: tuple[int, ...], axes: list[int]) -> Any:
    return np.ndarray(shape, dtype, content).transpose(axes)


def pack(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file, 5).dump(value)
    return file.getvalue()


def key_of(value: Any) -> bytes:
    return hashlib.sha256(pack(value)).digest()[:KEY_BYTES]
