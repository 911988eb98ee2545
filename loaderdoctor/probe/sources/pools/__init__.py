"""Watches and tunes the script's own pools: concurrent.futures, multiprocessing and Ray."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from .callers import Callers

if TYPE_CHECKING:
    from ...context import Probe

_callers = functools.cache(Callers)


def install(probe: Probe, module: Any) -> None:
    """For a module that has just been imported."""
    if module.__name__ == "ray":
        from .ray_calls import install as hook
    elif module.__name__ == "multiprocessing.pool":
        from .classic import install as hook
    else:
        from .futures import install as hook
    hook(_callers(probe), module)
