"""A process hands back a copy. A thread or a plain call may hand back a part of the script's own data."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from ..core.recorder import observer, recorder
from ..protocol import events
from ..values import graph
from ..values.fingerprint import fingerprint
from ..values.kinds import is_array, is_ndarray, is_tensor

_WATCHED = 32


class LentResults:
    def __init__(self) -> None:
        self._parts: deque[tuple[str, Any, object]] = deque(maxlen=_WATCHED)
        self._told: set[tuple[str, bool]] = set()

    def note(self, result: Any, roots: dict[str, Any]) -> None:
        owned = [(path, value) for path, value in graph.walk(roots) if _can_change(value)]
        for _, part in graph.walk({"": result}):
            path = next((path for path, value in owned if _overlaps(part, value)), None)
            if path is not None:
                self._parts.append((path, part, fingerprint(part)))
                self._tell(path, changes=False)
                return

    @observer
    def check(self) -> None:
        for path, part, was in list(self._parts):
            if fingerprint(part) != was:
                self._tell(path, changes=True)

    def _tell(self, path: str, changes: bool) -> None:
        if (path, changes) not in self._told:
            self._told.add((path, changes))
            recorder.emit(events.LentResult(path=path, changes=changes))


def _can_change(value: Any) -> bool:
    is_container = isinstance(value, (list, dict, set, bytearray)) or graph.is_users(type(value))
    return is_container or is_array(value)


def _overlaps(part: Any, owned: Any) -> bool:
    if is_ndarray(part) and is_ndarray(owned):
        return bool(sys.modules["numpy"].may_share_memory(part, owned))
    if is_tensor(part) and not part.is_sparse and is_array(owned):
        if is_ndarray(owned):
            start, size = owned.ctypes.data, owned.nbytes
        else:
            start, size = (0, 0) if owned.is_sparse else (owned.data_ptr(), owned.untyped_storage().nbytes())
        return bool(start <= part.data_ptr() < start + size)
    return part is owned
