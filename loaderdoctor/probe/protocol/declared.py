"""The base of all events. It does what a dataclass would, whose import would double the probe's start-up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda kind: kind


EVENT_TYPES: dict[str, type[Declared]] = {}


@dataclass_transform(kw_only_default=True)
class Declared:
    _names: frozenset[str] = frozenset()

    def __init_subclass__(cls) -> None:
        cls._names = cls._names.union(cls.__annotations__)
        EVENT_TYPES[cls.__name__] = cls

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)
        if wrong := (fields.keys() - self._names) or [one for one in self._names if not hasattr(self, one)]:
            raise TypeError(f"{type(self).__name__} is not declared with these, or lacks them: {wrong}")
