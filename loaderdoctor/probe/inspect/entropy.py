"""Seeds the generators that a script makes with no seed, so that two pinned runs draw the same numbers.

Each one still gets a seed of its own, so workers repeat each other's draws only where they really would.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..core.hooks import around
from ..core.imports import ImportWatch
from ..core.sharding import worker_info
from ..core.sites import stack
from ..core.stand_ins import stand_in
from ..protocol.marks import PROBE_FOLDER, is_user_file


class _Seeds:
    """Counts them apart for each maker, so that a generator in one library shifts no other's seed."""

    def __init__(self, key: int) -> None:
        self._key = key
        self._made: dict[object, Iterator[int]] = defaultdict(itertools.count)

    def next_for(self, *maker: object) -> int:
        import hashlib

        text = repr((self._key, maker, next(self._made[maker])))
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:16], "big")


_in_a_fetch = threading.local()
_elsewhere: _Seeds | None = None


def restart(key: int) -> None:
    global _elsewhere
    _elsewhere = _Seeds(key)


def stop() -> None:
    global _elsewhere
    _elsewhere = None


@contextlib.contextmanager
def pinned(key: int) -> Iterator[None]:
    """Within this, the seeds are the same in whichever process or thread it runs."""
    outer, _in_a_fetch.seeds = getattr(_in_a_fetch, "seeds", None), _Seeds(key)
    try:
        yield
    finally:
        _in_a_fetch.seeds = outer


def next_seed() -> int | None:
    """Returns None where the system's entropy is to be used after all."""
    frames = (one for one in stack() if not one.f_code.co_filename.startswith(PROBE_FOLDER))
    frame = next((one for one in frames if one.f_globals.get("__name__") != "random"), None)
    if frame is None or frame.f_globals.get("__name__") == "tempfile":  # its names must stay unique
        return None
    code = frame.f_code
    maker = "" if is_user_file(code.co_filename) else f"{frame.f_globals.get('__name__')}.{code.co_name}"
    seeds: _Seeds | None = getattr(_in_a_fetch, "seeds", None)
    if seeds is not None:
        return seeds.next_for(maker)
    return _elsewhere.next_for(maker, _process_name()) if _elsewhere else None


def _process_name() -> object:
    if info := worker_info():
        return info.seed
    processes = sys.modules.get("multiprocessing.process")
    return processes.current_process().name if processes else "MainProcess"


def install(imports: ImportWatch) -> None:
    imports.after("random", _in_python)
    imports.after("numpy.random.bit_generator", _in_numpy)
    imports.after("torch", _in_torch)


def _in_python(random: Any) -> None:
    def seed(original: Any, generator: Any, a: Any = None, *args: Any, **kwargs: Any) -> Any:
        return original(generator, next_seed() if a is None else a, *args, **kwargs)

    def seed_the_global(original: Any, a: Any = None, *args: Any, **kwargs: Any) -> Any:
        return original(next_seed() if a is None else a, *args, **kwargs)

    around(random.Random, "seed", seed)
    random.seed = stand_in("random", "seed", random.seed, seed_the_global)


def _in_numpy(module: Any) -> None:
    """All of NumPy's generators, old and new, take their entropy through this one name."""
    around(module, "randbits", lambda original, bits: next_seed() or original(bits))


def _in_torch(torch: Any) -> None:
    def seed(original: Any) -> Any:
        chosen = next_seed()
        return original() if chosen is None else torch.manual_seed(chosen % 2**64).initial_seed()

    around(torch, "seed", seed)
