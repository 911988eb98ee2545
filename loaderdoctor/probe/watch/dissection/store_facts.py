"""Reads how a store is laid out, such as its chunks. The plan says which attributes of which classes."""

from __future__ import annotations

import contextlib
import functools
from types import CodeType, FrameType
from typing import Any

from ...protocol.parts import StoreSeen
from ...values.naming import name_of

_MOST_LOOKS, _MOST_STORES, _LONGEST = 40, 8, 60


class StoreFacts:
    def __init__(self, wanted: dict[str, list[str]]) -> None:
        """A class is named by its package and its own name, since libraries move their modules."""
        self._wanted = wanted
        self._folders = tuple({f"/{name.partition('.')[0]}" for name in wanted})
        self._codes: dict[CodeType, bool] = {}
        self._looks = dict.fromkeys(wanted, 0)
        self.seen: list[StoreSeen] = []

    def wants(self, code: CodeType) -> bool:
        """The first call of each of those libraries' methods."""
        if code in self._codes:
            return False
        self._codes[code] = True
        return code.co_varnames[:1] == ("self",) and any(name in code.co_filename for name in self._folders)

    def note_owner(self, frame: FrameType) -> None:
        if frame.f_code.co_varnames[:1] == ("self",) and frame.f_code.co_name != "__init__":
            self.note(frame.f_locals.get("self"))

    def note(self, value: Any) -> None:
        kind = next((one for one in _kinds(type(value).__mro__) if one in self._wanted), None)
        if kind is None or self._looks[kind] >= _MOST_LOOKS:
            return
        self._looks[kind] += 1
        facts = {path: fact for path in self._wanted[kind] if (fact := _read(value, path)) is not None}
        store = StoreSeen(kind=kind, facts=facts)
        if facts and store not in self.seen and sum(one["kind"] == kind for one in self.seen) < _MOST_STORES:
            self.seen.append(store)


@functools.lru_cache(maxsize=512)
def _kinds(classes: tuple[type, ...]) -> list[str]:
    return [f"{name_of(one).partition('.')[0]}.{one.__name__}" for one in classes]


def _read(value: Any, path: str) -> Any:
    with contextlib.suppress(Exception):  # it may be closed, or of another version
        for attribute in path.split("."):
            value = getattr(value, attribute)
        if isinstance(value, (tuple, list)):
            return [int(number) for number in value]
        if value is None or isinstance(value, (bool, int)):
            return value
        return value[:_LONGEST] if isinstance(value, str) else type(value).__name__
    return None
