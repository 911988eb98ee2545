"""Pins the generators that a library's transforms keep for themselves, as MONAI's and albumentations' do.

A batch then has the same values in whichever worker it is made, and no control run is needed. The user's own
generators are left alone, since a fetch may seed those in place, which pinning would hide.
"""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

from ..inspect.randomness import generator_state
from ..libraries.albumentations import idle_generators
from ..values import graph


def _generators_of(owner: Any) -> list[Any]:
    numpy = sys.modules.get("numpy.random")
    kinds = (random.Random, *((numpy.RandomState, numpy.Generator) if numpy else ()))
    is_a_librarys = not graph.is_users(type(owner)) and type(owner).__dictoffset__ != 0 and callable(owner)
    return [one for one in vars(owner).values() if type(one) in kinds] if is_a_librarys else []


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state(legacy=False) if hasattr(generator, "seed") else generator.bit_generator.state


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "seed"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def _seed(generator: Any, seed: int) -> None:
    if hasattr(generator, "seed"):
        generator.seed(seed % 2**32)
    else:
        generator.bit_generator.state = type(generator.bit_generator)(seed).state


class LibraryGenerators:
    def __init__(self, roots: dict[str, Any]) -> None:
        self._owners = [value for _, value in graph.walk(roots) if _generators_of(value)]
        self.have_drawn = False

    @contextlib.contextmanager
    def pinned(self, seed: int) -> Iterator[None]:
        """One that was drawn from then stands one draw further, so that copies in two workers still show."""
        idle = {id(one) for owner in self._owners for one in idle_generators(owner)}
        found = {id(one): one for owner in self._owners for one in _generators_of(owner)}
        generators = [one for one in found.values() if id(one) not in idle]
        saved = [_state(one) for one in generators]
        for one in generators:
            _seed(one, seed)
        seeded = list(map(generator_state, generators))
        try:
            yield
        finally:
            for one, state, before in zip(generators, saved, seeded):
                has_drawn = generator_state(one) != before
                _set_state(one, state)
                if has_drawn:
                    self.have_drawn = True
                    one.random()
