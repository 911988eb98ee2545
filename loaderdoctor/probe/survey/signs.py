"""Signs that a piece of code did more than compute: a generator that moved, or a file that was opened."""

from __future__ import annotations

import contextlib
import functools
import os
import random
import sys
from collections.abc import Iterator
from typing import Any, Callable

from ..inspect import randomness
from ..protocol.marks import PROBE_FOLDER
from ..values import graph

_OPENS = ("open", "os.listdir", "os.scandir")
_NOT_DATA = (".py", ".pyc", ".so")
_listeners: list[Callable[[str, tuple[Any, ...]], None]] = []


@functools.cache
def _install_the_hook() -> None:
    """It can never be removed."""
    sys.addaudithook(lambda event, arguments: _listeners[-1](event, arguments) if _listeners else None)


class Signs:
    def __init__(self, roots: dict[str, Any]) -> None:
        self._own = [value for _, value in graph.walk(roots) if randomness.generator_state(value) is not None]
        self._numbers: dict[str, int] = {}
        self.opened: list[int] = []

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        _install_the_hook()
        _listeners.append(self._hear)
        try:
            yield
        finally:
            _listeners.pop()

    def generators(self) -> object:
        torch, numpy = sys.modules["torch"], sys.modules.get("numpy.random")
        of_numpy = numpy and repr([getattr(one, "tobytes", one.__repr__)() for one in numpy.get_state()[:3]])
        own = [randomness.generator_state(one) for one in self._own]
        return random.getstate(), torch.get_rng_state().tolist(), of_numpy, own

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _OPENS and isinstance(arguments[0], (str, bytes, os.PathLike)):
            path = os.fsdecode(arguments[0])
            if not path.endswith(_NOT_DATA) and not path.startswith(("/proc/", "/sys/", PROBE_FOLDER)):
                self.opened.append(self._number(path))

    def _number(self, path: str) -> int:
        return self._numbers.setdefault(os.path.abspath(path), len(self._numbers))

    def paths(self) -> list[str]:
        return list(self._numbers)

    def folders(self) -> list[int]:
        return [number for path, number in self._numbers.items() if os.path.isdir(path)]

    def named_by(self, value: Any) -> int | None:
        """The number of the file or folder, if it names one."""
        if isinstance(value, (str, os.PathLike)) and os.path.exists(value):
            return self._number(os.fsdecode(value))
        return None
