"""Tells the types that hold data apart, without importing their libraries."""

from __future__ import annotations

import sys
from typing import Any

_TOKENIZERS = (("tokenizers", "Tokenizer"), ("tiktoken", "Encoding"))


def is_a(value: Any, kinds: Any) -> bool:
    """Unlike isinstance, it does not ask the object for its class."""
    return issubclass(type(value), kinds)


def is_of(value: Any, module: str, name: str) -> bool:
    return is_a(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(value: Any) -> bool:
    return is_of(value, "torch", "Tensor")


def is_ndarray(value: Any) -> bool:
    return is_of(value, "numpy", "ndarray")


def is_array(value: Any) -> bool:
    return is_tensor(value) or is_ndarray(value)


def is_mapped(value: Any) -> bool:
    return is_of(value, "numpy", "memmap")


def is_image(value: Any) -> bool:
    return is_of(value, "PIL.Image", "Image")


def is_table(value: Any) -> bool:
    return is_of(value, "pandas", "DataFrame") or is_of(value, "pandas", "Series")


def is_a_step(value: Any) -> bool:
    """Whether it does work for a sample, and is no data itself. A tokenizer need not be callable."""
    return callable(value) or any(is_of(value, *kind) for kind in _TOKENIZERS)
