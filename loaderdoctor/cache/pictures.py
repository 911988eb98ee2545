"""Pictures as plain bytes, which cost far less to keep and to crop than Pillow's own objects."""

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from loaderdoctor.cache.wrappers import Step
from loaderdoctor.probe.inspect.composed import run_through
from loaderdoctor.probe.libraries.torchvision import CHANNELS, is_a_picture, only_crops_first

Pixels = np.ndarray[Any, np.dtype[np.uint8]]


class Flat(NamedTuple):
    """A Pillow image."""

    mode: str
    size: tuple[int, int]
    pixels: bytes
    info: dict[str, Any]

    def crop(self, box: tuple[int, int, int, int]) -> Any:
        """Only the pixels in that box are unpacked."""
        (left, top, right, bottom), (width, height) = box, self.size
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            return self.crop((0, 0, width, height)).crop(box)
        row = width * CHANNELS[self.mode]
        pixels = memoryview(self.pixels)[top * row + left * CHANNELS[self.mode] :]
        image = _pillow().frombytes(self.mode, (right - left, bottom - top), pixels, "raw", self.mode, row)
        image.info = self.info
        return image


def _pillow() -> Any:
    """It is only asked for where the script has made one of its images."""
    return importlib.import_module("PIL.Image")


def flattened(value: Any) -> Any:
    is_plain = type(value).__module__ == "PIL.Image" and is_a_picture(value)
    return Flat(value.mode, value.size, value.tobytes(), value.info) if is_plain else value


def through(steps: Sequence[Step], value: Any) -> Any:
    """Returns the result of those steps, for a value that may have been flattened."""
    if type(value) is Flat:
        cropped = _cropped_by(steps[0], value) if steps and only_crops_first(steps[0]) else None
        steps, value = (steps, value.crop((0, 0, *value.size))) if cropped is None else (steps[1:], cropped)
    return run_through(steps, value)


def _cropped_by(step: Step, flat: Flat) -> Any:
    """The step gets an image with no pixels, and its crop is cut from the bytes. None if it took no crop."""
    boxes = []

    def crop(box: tuple[int, int, int, int]) -> Any:
        boxes.append(box)
        return flat.crop(box)

    blank = _pillow().new(flat.mode, flat.size, None)
    blank.crop = crop
    result = step(blank)
    return result if boxes else None


class Layout(NamedTuple):
    kind: object  # Steps treat all pictures of one kind alike.
    shape: tuple[int, ...]  # rows, columns and channels


def layout_of(picture: Any) -> Layout | None:
    """It is None for a value that has not one byte for each value of a picture."""
    if type(picture) is not Flat and not is_a_picture(picture):
        return None
    if type(picture) is np.ndarray:
        return Layout((np.ndarray, picture.shape[2:]), np.atleast_3d(picture).shape)
    if issubclass(type(picture), torch.Tensor):
        return Layout((type(picture), len(picture)), (*picture.shape[1:], len(picture)))
    mode, (width, height) = picture.mode, picture.size
    return Layout(mode, (height, width, CHANNELS[mode]))


def bytes_of(picture: Any) -> bytes:
    """They are a copy, since a dataset may fill the same array for its next sample."""
    if type(picture) is Flat:
        return picture.pixels
    is_a_tensor = issubclass(type(picture), torch.Tensor)
    return (picture.numpy().transpose(1, 2, 0) if is_a_tensor else picture).tobytes()  # type: ignore[no-any-return]


def picture_like(example: Any, pixels: Pixels) -> Any:
    """Returns those rows, columns and channels as a picture of the example's kind."""
    if isinstance(example, torch.Tensor):
        return torch.from_numpy(pixels.transpose(2, 0, 1).copy()).as_subclass(type(example))
    if isinstance(example, np.ndarray):
        return pixels.reshape(*pixels.shape[:2], *example.shape[2:]).copy()
    return _pillow().frombytes(example.mode, pixels.shape[1::-1], pixels.tobytes())
