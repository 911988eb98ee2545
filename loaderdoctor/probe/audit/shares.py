"""Watches how a stream works out each worker's share, which matters where its end is out of reach."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from ..core.recorder import recorder
from ..protocol import events
from ..protocol.parts import ShareStep


@functools.cache
def _tell(step: ShareStep, pid: int) -> None:
    recorder.emit(events.SharedOut(step=step))


class _Quotient(float):
    def __int__(self) -> int:
        if not self.is_integer():
            _tell("rounded down", os.getpid())
        return float.__int__(self)

    __floor__ = __int__


class _Count(int):
    """Stands for the number of workers."""

    def __mul__(self, other: Any) -> Any:
        return _Count(int(self) * other) if isinstance(other, int) else int(self) * other

    __rmul__ = __mul__

    def __rfloordiv__(self, other: Any) -> Any:
        if isinstance(other, int) and other > 0 and other % int(self):
            _tell("rounded down", os.getpid())
        return other // int(self)

    def __rtruediv__(self, other: Any) -> Any:
        return _Quotient(other / int(self)) if isinstance(other, int) else other / int(self)

    def __rmod__(self, other: Any) -> Any:
        _tell("took the remainder", os.getpid())
        return other % int(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _WatchedInfo:
    def __init__(self, info: Any) -> None:
        self._info = info

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_info"), name)

    @property
    def num_workers(self) -> int:
        _tell("read the count", os.getpid())
        return _Count(self._info.num_workers)


def as_shown(info: Any) -> Any:
    """Returns what `get_worker_info()` gives the script."""
    is_stream = info is not None and isinstance(info.dataset, sys.modules["torch"].utils.data.IterableDataset)
    return _WatchedInfo(info) if is_stream else info
