"""Pins the global random generators in an audit, so that two runs can be compared sample by sample."""

from __future__ import annotations

import sys
from typing import Any

from .imports import ImportWatch
from .stand_ins import stand_in

_SEED = 20_250_101
_SEEDERS = {
    "random": ("seed", "setstate"),
    "numpy.random": ("seed", "set_state"),
    "torch": ("manual_seed", "set_rng_state"),
}

reseeds = 0  # how often the script itself has set a global generator


def seed_on_import(imports: ImportWatch) -> None:
    """Makes an unseeded script build the same dataset and split in each audit."""
    imports.after("random", lambda module: module.seed(_SEED))
    imports.after("numpy.random", lambda module: module.seed(_SEED))
    imports.after("torch", lambda module: module.default_generator.manual_seed(_SEED))
    for name in _SEEDERS:
        imports.after(name, _count_reseeds)


def _count_reseeds(module: Any) -> None:
    def counted(seeder: Any, *args: Any, **kwargs: Any) -> Any:
        global reseeds
        reseeds += 1
        return seeder(*args, **kwargs)

    for name in _SEEDERS[module.__name__]:
        seeder = getattr(module, name)
        setattr(module, name, stand_in(module.__name__, name, seeder, counted))


def seed_globals(seed: int) -> None:
    sys.modules["random"]._inst.seed(seed)
    sys.modules["torch"].default_generator.manual_seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].mtrand._rand.seed(seed % 2**32)


def global_states() -> list[int]:
    generators = [sys.modules["random"]._inst, sys.modules["torch"].default_generator]
    if "numpy.random" in sys.modules:
        generators.append(sys.modules["numpy.random"].mtrand._rand)
    return [generator_state(generator) or 0 for generator in generators]


def generator_state(value: Any) -> int | None:
    """A checksum of a random generator's state. None for any other object."""
    from .fingerprint import checksum, fingerprint

    random, numpy = sys.modules["random"], sys.modules.get("numpy.random")
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        state = value.getstate()
    elif isinstance(value, sys.modules["torch"].Generator) or (
        numpy and isinstance(value, numpy.RandomState)
    ):
        state = value.get_state()
    elif numpy and isinstance(value, numpy.Generator):
        state = value.bit_generator.state
    else:
        return None
    return checksum(repr(fingerprint(state)))
