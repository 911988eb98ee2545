"""Tells a pipeline of albumentations that only seems to be random."""

from __future__ import annotations

from typing import Any

from ..values.graph import package_of

_FIXED = (
    *("Resize", "LongestMaxSize", "SmallestMaxSize", "CenterCrop", "Crop", "Pad", "PadIfNeeded"),
    *("Normalize", "ToFloat", "FromFloat", "ToGray", "ToRGB", "ToTensorV2", "ToTensor3D", "NoOp"),
)


def idle_generators(value: Any) -> list[Any]:
    """Each step draws to see whether it runs, even with `p=1`. In validation no such draw has any effect."""
    if package_of(value) != "albumentations" or type(value).__name__ != "Compose":
        return []
    parts = [value, *value.transforms]
    if not all(map(_is_fixed, parts[1:])) or any(part.p != 1 for part in parts):
        return []
    return [vars(part).get(name) for part in parts for name in ("random_generator", "py_random")]


def _is_fixed(step: Any) -> bool:
    if package_of(step) != "albumentations" or type(step).__name__ not in _FIXED:
        return False
    own = vars(step)
    has_a_choice = isinstance(own.get("max_size"), (list, tuple)) and len(own["max_size"]) > 1
    return not has_a_choice and "random" not in str(own.get("position")).lower()
