"""Notices a picture and its mask that each get a geometric draw of their own."""

from __future__ import annotations

import re
import sys
from types import FrameType
from typing import Any, NamedTuple

from ..core.recorder import observer
from ..core.sites import site_of, stack
from ..libraries.torchvision import name_in_torchvision
from ..protocol.marks import is_user_file
from ..protocol.parts import Site, Unpaired
from ..values.kinds import is_image, is_tensor

_GEOMETRIC = re.compile(r"Random(\w*Crop|\w+Flip|Rotation|Affine|Perspective)$")


class _Draw(NamedTuple):
    sample: FrameType  # of the `__getitem__` that made it
    size: tuple[int, ...]
    is_a_mask: bool
    generator: bytes
    site: Site


class Pairing:
    """Of one fetch."""

    def __init__(self) -> None:
        self.unpaired: Unpaired | None = None
        self._last: dict[str, _Draw] = {}  # by the step's name

    @observer
    def before(self, step: Any, given: tuple[Any, ...]) -> None:
        name = name_in_torchvision(step)
        if (
            self.unpaired
            or len(given) != 1
            or not _GEOMETRIC.match(name)
            or getattr(step, "p", 0.5) in (0, 1)
        ):
            return
        frames = [one for one in stack() if is_user_file(one.f_code.co_filename)]
        sample = next((one for one in frames if one.f_code.co_name == "__getitem__"), None)
        if sample is None or (form := _form_of(given[0])) is None:
            return
        generator = bytes(sys.modules["torch"].get_rng_state().tolist())
        last, now = self._last.get(name), _Draw(sample, *form, generator, site_of(frames[0]))
        self._last[name] = now
        is_a_pair = (
            last and last.sample is sample and last.size == now.size and last.is_a_mask != now.is_a_mask
        )
        if last and is_a_pair and last.generator != generator:
            self.unpaired = Unpaired(step=name, calls=[last.site, now.site])


def _form_of(picture: Any) -> tuple[tuple[int, ...], bool] | None:
    """Returns its height and width, and whether it has only one channel."""
    if is_image(picture):
        return (picture.height, picture.width), len(picture.getbands()) == 1
    if is_tensor(picture) and picture.ndim in (2, 3):
        return tuple(picture.shape[-2:]), picture.ndim == 2 or len(picture) == 1
    return None
