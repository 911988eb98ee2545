"""Pins the global random generators in an audit, so that two runs can be compared sample by sample."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, Callable

from ..core.imports import ImportWatch
from ..core.stand_ins import stand_in
from ..protocol.plan import FIRST_SEED, Plan
from . import entropy

_PARENT_SEED = "LOADERDOCTOR_SEED"
_SEEDERS = {
    "random": ("seed", "setstate"),
    "numpy.random": ("seed", "set_state"),
    "torch": ("manual_seed", "set_rng_state"),
}

reseeds = 0  # how often the script itself has set a global generator


def seed_on_import(imports: ImportWatch, plan: Plan) -> None:
    """Makes an unseeded script build the same dataset and split in each audit."""
    # A spawned child runs the script's top level again, and must draw other values there, as in a real run.
    parent = os.environ.get(_PARENT_SEED)
    seed = int(parent or FIRST_SEED + 1000 * plan.seed) + 1
    os.environ[_PARENT_SEED] = str(seed)
    if os.environ.get("PYTHONHASHSEED") == (parent or str(FIRST_SEED)):
        os.environ["PYTHONHASHSEED"] = str(seed)
    if not plan.live:
        entropy.install(imports)
    if not (parent and plan.tasks):  # Ray's workers have nothing to tell them apart by
        entropy.restart(seed)
    imports.after("random", lambda module: module.seed(seed))
    imports.after("numpy.random", lambda module: module.seed(seed))
    imports.after("torch", lambda module: module.default_generator.manual_seed(seed))
    for name in _SEEDERS:
        imports.after(name, _count_reseeds)


def unpin() -> None:
    """After an audit. Its seeds are the same on all ranks, and would hide or feign faults of the script's."""
    entropy.stop()
    if not reseeds:
        _seed_each(int.from_bytes(os.urandom(4), "big"))


def _count_reseeds(module: Any) -> None:
    def counted(seeder: Any, *args: Any, **kwargs: Any) -> Any:
        global reseeds
        reseeds += 1
        return seeder(*args, **kwargs)

    for name in _SEEDERS[module.__name__]:
        seeder = getattr(module, name)
        setattr(module, name, stand_in(module.__name__, name, seeder, counted))


def _global_generators() -> dict[str, Any]:
    import random

    generators = {"random": vars(random)["_inst"]}
    if "torch" in sys.modules:
        generators["torch"] = sys.modules["torch"].default_generator
    if "numpy.random" in sys.modules:
        generators["numpy.random"] = sys.modules["numpy.random"].mtrand._rand
    return generators


def seed_globals(seed: int) -> None:
    entropy.restart(seed)
    _seed_each(seed)


def _seed_each(seed: int) -> None:
    for name, generator in _global_generators().items():
        (generator.manual_seed if name == "torch" else generator.seed)(seed % 2**32)


@contextlib.contextmanager
def pinned(seed: int, shift: int = 0) -> Iterator[None]:
    """Seeds the global generators, and afterwards puts them back as they were.

    Generators that are made meanwhile get their seeds from it too. `shift` gives those other ones.
    """
    with rewound():
        _seed_each(seed)
        with entropy.pinned(seed + shift):
            yield


def rewinder() -> Callable[[], None]:
    """Returns a function that puts the global generators back where they stand now."""
    getattr(sys.modules.get("numpy"), "random", None)  # NumPy would import it at the first draw, unseen
    generators = _global_generators()
    saved = {
        name: (one.getstate if name == "random" else one.get_state)() for name, one in generators.items()
    }

    def rewind() -> None:
        for name, one in generators.items():
            (one.setstate if name == "random" else one.set_state)(saved[name])

    return rewind


@contextlib.contextmanager
def rewound() -> Iterator[None]:
    rewind = rewinder()
    try:
        yield
    finally:
        rewind()


def global_states() -> dict[str, int]:
    return {name: generator_state(generator) or 0 for name, generator in _global_generators().items()}


def generator_state(value: Any) -> int | None:
    """A checksum of a random generator's state. None for any other object."""
    import random

    from ..values.fingerprint import checksum, fingerprint

    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        state = value.getstate()
    elif (torch and isinstance(value, torch.Generator)) or (numpy and isinstance(value, numpy.RandomState)):
        state = value.get_state()
    elif numpy and isinstance(value, numpy.Generator):
        state = value.bit_generator.state
    else:
        return None
    return checksum(repr(fingerprint(state)))


def generator_origin(value: Any) -> int | None:
    """What drawing leaves alone and seeding changes, for the generators that have such a thing."""
    if hasattr(value, "initial_seed"):
        return int(value.initial_seed()) % 2**61
    stream = getattr(getattr(value, "bit_generator", None), "state", {}).get("state", {}).get("inc")
    return None if stream is None else int(stream) % 2**61
