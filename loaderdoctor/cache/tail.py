"""The last steps of a transform, as moves of a whole batch's bytes and one table of their final values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from loaderdoctor.cache.delivery import Finish, finished
from loaderdoctor.cache.draws import FRACTION, drawn_at_once, torchs_position
from loaderdoctor.cache.pictures import Layout, Pixels, layout_of, picture_like, through
from loaderdoctor.cache.wrappers import Step
from loaderdoctor.probe.inspect.randomness import rewound
from loaderdoctor.probe.libraries.torchvision import (
    CROP,
    FLIPS,
    is_second_version,
    name_in_torchvision,
    padding_of,
)

Draws = np.ndarray[Any, np.dtype[np.float64]]  # a row for each sample
_TESTED_PICTURES = 4
_tested: set[object] = set()


class Unfit(Exception):
    """Its text says why the user's own steps must run."""


class Tail:
    """It is made for each batch, so that a step whose settings have changed takes effect at once."""

    def __init__(self, steps: Sequence[Step], example: Any) -> None:
        layout = layout_of(example)
        if layout is None:
            raise Unfit("Its pictures do not have one byte for each value.")
        self.layout: Layout = layout
        self._moves: list[_Flip | _Crop] = []
        pointwise, sides = [], layout.shape[:2]
        for step in steps:
            if name_in_torchvision(step) in (CROP, *FLIPS):
                self._moves.append((_Crop if name_in_torchvision(step) == CROP else _Flip)(step, sides))
                sides = self._moves[-1].sides
            else:
                pointwise.append(step)
        self.limits = [limit for move in self._moves for limit in move.limits]  # of one sample's draws
        self.finish = self._table_by(pointwise, example)
        self._test(steps, example)

    def moved(self, pictures: Sequence[bytes], draws: Draws) -> Pixels:
        """Returns the samples, channels, rows and columns."""
        pixels = (
            np.frombuffer(b"".join(pictures), np.uint8).reshape(-1, *self.layout.shape).transpose(0, 3, 1, 2)
        )
        for move in self._moves:
            own, draws = np.hsplit(draws, [len(move.limits)])
            pixels = move(pixels, own)
        return np.require(pixels, requirements=["C", "W"])

    def _table_by(self, pointwise: list[Step], example: Any) -> Finish:
        """The user's own steps make it, from every value that a byte can have."""
        channels = self.layout.shape[2]
        ramp = np.arange(256, dtype=np.uint8).reshape(1, 256, 1).repeat(channels, 2)
        table = through(pointwise, picture_like(example, ramp))
        if not isinstance(table, torch.Tensor) or table.shape != (channels, 1, 256):
            raise Unfit("Its last steps do not give a tensor of the picture's shape.")
        return Finish.by(table.as_subclass(torch.Tensor)[:, 0])

    def _test(self, steps: Sequence[Step], example: Any) -> None:
        """Another version of torch or torchvision may draw or crop in another way."""
        if (key := (self.layout.kind, *map(type, steps))) in _tested:
            return
        noise = np.random.default_rng(0).integers(0, 256, (_TESTED_PICTURES, *self.layout.shape), np.uint8)
        with rewound():
            theirs = [through(steps, picture_like(example, one)) for one in noise]
            position = torchs_position()
        with rewound():
            draws = drawn_at_once(self.limits, len(noise))
            ours = finished(self.moved([one.tobytes() for one in noise], draws), self.finish)
            is_same = torchs_position() == position and all(map(torch.equal, ours, theirs))
        if not is_same or ours.dtype != theirs[0].dtype:
            raise Unfit("On test pictures, it gave another result than your own steps.")
        _tested.add(key)


class _Flip:
    limits = (FRACTION,)

    def __init__(self, step: Any, sides: tuple[int, ...]) -> None:
        self.sides, self._axis = sides, FLIPS[name_in_torchvision(step)]
        self._chance = float(np.float32(step.p))  # torch rounds it to the type of the draw.

    def __call__(self, pixels: Pixels, draws: Draws) -> Pixels:
        pixels, is_flipped = np.require(pixels, requirements=["C", "W"]), draws[:, 0] < self._chance
        pixels[is_flipped] = np.flip(pixels[is_flipped], self._axis)
        return pixels


class _Crop:
    def __init__(self, step: Any, sides: tuple[int, ...]) -> None:
        self.sides, self._fill, self._mode = tuple(step.size), step.fill, step.padding_mode
        borders = padding_of(step)
        if is_second_version(step):
            left, right, top, bottom = borders
        else:
            left, top, right, bottom = borders * (4 // len(borders))
        self._borders = (0, 0), (0, 0), (top, bottom), (left, right)
        spare = [top + sides[0] + bottom - self.sides[0], left + sides[1] + right - self.sides[1]]
        if min(spare) < 0:
            raise Unfit("A picture is smaller than its crop.")
        # Version 1 also draws for a side that has no room, if the other has some.
        self._axes = [axis for axis in (0, 1) if spare[axis] or (any(spare) and not is_second_version(step))]
        self.limits = tuple(spare[axis] + 1 for axis in self._axes)

    def __call__(self, pixels: Pixels, draws: Draws) -> Pixels:
        fill = {"constant_values": self._fill} if self._mode == "constant" else {}
        padded = np.pad(pixels, self._borders, self._mode, **fill)
        corners = np.zeros((2, len(pixels)), np.intp)
        corners[self._axes] = draws.T
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.sides, (2, 3))
        return windows[np.arange(len(pixels)), :, corners[0], corners[1]]
