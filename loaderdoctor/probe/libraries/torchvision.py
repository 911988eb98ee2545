"""Which of torchvision's steps the helpers can do without. The survey judges by the same lists."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from ..values.kinds import is_image

CHANNELS = {"L": 1, "RGB": 3}  # by Pillow's mode
CROP = "RandomCrop"
FLIPS = {"RandomHorizontalFlip": -1, "RandomVerticalFlip": -2}  # with the axis that each reverses
# Each value of their result follows from one byte and its channel.
_POINTWISE = (
    *("ToTensor", "PILToTensor", "ToImage", "ToPureTensor"),
    *("ToDtype", "ConvertImageDtype", "Normalize"),
)
_MOST_CHANNELS = 4
_TIMMS_CROP = ("timm.data.transforms", "RandomResizedCropAndInterpolation")  # It calls torchvision's.


def is_composed(transform: Any) -> bool:
    return type(transform).__name__ == "Compose" and type(transform).__module__.startswith("torchvision.")


def name_in_torchvision(step: Any) -> str:
    """It is empty for a subclass, and for a step with hooks, either of which may do anything."""
    is_hooked = getattr(step, "_forward_hooks", None) or getattr(step, "_forward_pre_hooks", None)
    is_its_own = type(step).__module__.startswith("torchvision.transforms.")
    return type(step).__name__ if is_its_own and not is_hooked else ""


def is_second_version(step: Any) -> bool:
    return ".v2." in type(step).__module__


def only_crops_first(step: Any) -> bool:
    """Such a step reads nothing of a Pillow image but its size and one crop."""
    is_timms = (type(step).__module__, type(step).__name__) == _TIMMS_CROP
    return is_timms or name_in_torchvision(step) == "RandomResizedCrop"


def start_of_the_tail(steps: Sequence[Any]) -> int:
    """The tail is the last steps that only move a picture's bytes, or give each a new value."""
    torch, start = sys.modules["torch"], len(steps)
    while start and _fits_a_tail(steps[start - 1]):
        start -= 1
    names = [name_in_torchvision(step) for step in steps]
    pointwise = [place for place in range(start, len(steps)) if names[place] in _POINTWISE]
    # A crop's border would get a new value too, and doubles are drawn from two words.
    if not pointwise or CROP in names[pointwise[0] :] or torch.get_default_dtype() != torch.float32:
        return len(steps)
    return start


def padding_of(crop: Any) -> list[int]:
    return [crop.padding] if isinstance(crop.padding, int) else list(crop.padding or ())


def _fits_a_tail(step: Any) -> bool:
    name = name_in_torchvision(step)
    if name != CROP:
        return name in FLIPS or name in _POINTWISE
    # A crop without a border may be from a far larger picture, and Pillow then copies less.
    sides = padding_of(step)
    has_a_border = any(sides) and min(sides) >= 0 and type(step.fill) is int and 0 <= step.fill < 256
    return has_a_border and not step.pad_if_needed


def is_a_picture(value: Any) -> bool:
    """Whether it is a Pillow image, an array or a tensor, with one byte for each value."""
    if is_image(value):
        return value.mode in CHANNELS and min(value.size) > 0
    kind, package = type(value).__name__, type(value).__module__.partition(".")[0]
    if (package, kind) == ("numpy", "ndarray"):
        is_shaped = value.ndim == 2 or (value.ndim == 3 and value.shape[2] <= _MOST_CHANNELS)
        return bool(value.dtype == "uint8" and is_shaped and value.size)
    if (package, kind) in (("torch", "Tensor"), ("torchvision", "Image")):
        is_shaped = value.ndim == 3 and value.shape[0] <= _MOST_CHANNELS and value.numel() > 0
        return bool(str(value.dtype) == "torch.uint8" and is_shaped and value.device.type == "cpu")
    return False
