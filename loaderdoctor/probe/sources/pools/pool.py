"""One line of the user's that builds a pool, however often it runs."""

from __future__ import annotations

import weakref
from typing import Any, Callable, NamedTuple

from ...watch.loops import KnownLoader


class Renewal(NamedTuple):
    """How to build a pool again in the same object. It must not keep that object alive."""

    finish: Callable[[Any], bool]  # lets its tasks end, and returns whether it was still open
    initialise: Callable[[Any], None]


class Pool:
    def __init__(self, known: KnownLoader) -> None:
        self.known = known
        self.settings: dict[str, Any] = {}  # of the live pool
        self.plan: Any = None  # with the settings that it is to get
        self.has_initializer = False
        self.took = 0  # nanoseconds to build
        self.latest: tuple[weakref.ref[Any], type, Renewal] | None = None  # with the script's own class
