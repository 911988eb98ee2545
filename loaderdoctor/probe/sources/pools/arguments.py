"""Notices an object that is sent with task after task, and whether it changes meanwhile."""

from __future__ import annotations

import pickle
import zlib
from collections import Counter
from typing import Any

from ...core.recorder import observer, recorder
from ...inspect.pickles import measure_pickle
from ...protocol import events
from ...protocol.parts import ResentArgument
from ...values.fingerprint import checksum
from ...values.kinds import is_tensor

_LARGE_BYTES = 32_000


class _Digest(pickle.Pickler):
    def __init__(self) -> None:
        self.value = 0
        super().__init__(self, protocol=5)

    def write(self, data: Any) -> None:
        self.value = zlib.crc32(data.raw() if isinstance(data, pickle.PickleBuffer) else data, self.value)

    def persistent_id(self, value: Any) -> int | None:
        return checksum(value) if is_tensor(value) else None


def _digest(value: Any) -> int | None:
    digest = _Digest()
    try:
        digest.dump(value)
    except Exception:
        return None
    return digest.value


class _Repeated:
    def __init__(self, name: str, value: Any) -> None:
        size = measure_pickle({name: value})
        self.size = size["copied"]
        self.largest = max(size["parts"], key=lambda part: part["copied"])["path"] if size["parts"] else name
        self.digest = _digest(value) if self.size >= _LARGE_BYTES else None
        self.value, self.times, self.replaced = value, 1, False


class Arguments:
    def __init__(self, pass_id: int) -> None:
        self._pass_id = pass_id
        self._last: dict[str, Any] = {}
        self._repeated: dict[str, _Repeated] = {}
        self._messages = 0
        self._references: Counter[str] = Counter()

    def note_references(self, places: list[str]) -> None:
        """The positions and keywords at which one task is handed Ray's references."""
        self._references.update(places)

    @observer
    def note(self, named: dict[str, Any]) -> None:
        self._messages += 1
        for name, value in named.items():
            if value is self._last.get(name) and not isinstance(value, (int, float, type(None))):
                if name not in self._repeated:
                    self._repeated[name] = _Repeated(name, value)
                repeated = self._repeated[name]
                repeated.times += 1
                repeated.replaced |= value is not repeated.value
        self._last = named

    @observer
    def record(self) -> None:
        found: list[ResentArgument] = [
            {
                "name": name,
                "largest_part": one.largest,
                "size": max(one.size, measure_pickle({name: one.value})["copied"]),
                "times_sent": one.times,
                "changes": one.replaced or one.digest is None or _digest(one.value) != one.digest,
            }
            for name, one in list(self._repeated.items())
            if one.times > self._messages / 2
        ]
        large = [argument for argument in found if argument["size"] >= _LARGE_BYTES]
        references = {place: times >= self._messages for place, times in self._references.items()}
        recorder.emit(events.Resent(id=self._pass_id, arguments=large, references=references))
