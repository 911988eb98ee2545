"""Compares a few of a dataset's own items before and after the fetch that reads them."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..values import cells, graph
from ..values.kinds import is_tensor
from . import stored

_VALUES, _MOST_PARTS, _MOST_LISTED, _DEEPEST = 256, 12, 128, 5
_CONTROLS = 4
_INNER_NAMES = ("._store", "._mapping")  # of a graph in torch_geometric


class Part(NamedTuple):
    kind: str
    shape: Any
    values: list[Any]

    @property
    def is_blank(self) -> bool:
        """As the slots of a cache or a counter begin."""
        first = self.values[0] if self.values else None
        is_even = self.values.count(first) == len(self.values)
        return is_even and first in (None, 0, -1, "", "nan")


Picture = dict[str, Part]


class Change(NamedTuple):
    store: str
    key: Any
    part: str
    how: str
    is_scalar: bool
    is_by_index: bool  # the store has one item for each sample


def picture(value: Any) -> Picture:
    return dict(itertools.islice(_parts(value, "", 0), 4 * _MOST_PARTS))


def _parts(value: Any, path: str, depth: int) -> Iterator[tuple[str, Part]]:
    package, members = graph.package_of(value), []
    if isinstance(value, graph.SCALARS):
        yield path, Part(type(value).__name__, None, _comparable([value]))
    elif cells.is_readable(value):
        yield path, Part("array", tuple(value.shape), _comparable(cells.spread(value, _VALUES)))
    elif package == "numpy":
        if isinstance(value, sys.modules["numpy"].generic):
            members = [("", value.item())]
    elif package == "PIL" and hasattr(type(value), "getpixel"):
        yield path, _image(value)
    elif type(value) in (list, tuple):
        flat = [one for one in value[:_MOST_LISTED] if isinstance(one, graph.SCALARS)]
        yield path, Part("list", len(value), _comparable(flat) or [True] * bool(value))
        members = [(f"[{number}]", one) for number, one in enumerate(value[:_MOST_PARTS])]
        members = [one for one in members if not isinstance(one[1], graph.SCALARS)]
    elif isinstance(value, dict):
        members = [(f"[{key!r}]", one) for key, one in itertools.islice(dict.items(value), 2 * _MOST_PARTS)]
    elif package == "torch_geometric" or not (package in graph.CLOSED_PACKAGES or callable(value)):
        members = _attributes(value)
    for name, member in members if depth < _DEEPEST else ():
        yield from _parts(member, path + name, depth + 1)


def _attributes(value: Any) -> list[tuple[str, Any]]:
    """Private ones are an object's own bookkeeping."""
    named = [(f".{name}", one) for name, one in getattr(value, "__dict__", {}).items()]
    inner = [("", one) for name, one in named if name in _INNER_NAMES]
    return inner or [one for one in named if not one[0].startswith("._")][:_MOST_PARTS]


def _image(image: Any) -> Part:
    if vars(image).get("_im", vars(image).get("im")) is None or vars(image).get("tile"):
        return Part("unread image", None, [])
    width, height = image.size
    places = [(width * x // 8, height * y // 8) for x in range(8) for y in range(8)] * bool(width and height)
    return Part("image", image.size, list(map(image.im.getpixel, places)))


def _comparable(values: list[Any]) -> list[Any]:
    return [one if one == one else "nan" for one in values]


def difference(before: Picture, after: Picture) -> tuple[str, str] | None:
    """The part and what became of it. A new part, a blank one or one of a new type only fills a cache."""
    for path, old in before.items():
        new = after.get(path)
        if new is None:
            is_converted = any(other.startswith(path) or path.startswith(other) for other in after)
            if not is_converted:
                return path, "was removed"
        elif new.kind == old.kind and new != old and not old.is_blank:
            if old.shape != new.shape:
                what = "length" if old.kind == "list" else "shape"
                return path, f"went from {what} {old.shape} to {new.shape}"
            return path, "got other values"
    return None


def _sets_a_flag(before: Picture, after: Picture) -> bool:
    """As code does that prepares each item once."""
    ones = (path for path, new in after.items() if new.values == [1] and new.kind != "list")
    return any(path not in before or before[path].is_blank for path in ones)


class _Watched:
    """One store, for the length of one fetch."""

    def __init__(self, path: str, store: Any, keys: list[Any], is_by_index: bool, is_stream: bool) -> None:
        self.path, self._store, self._is_by_index = path, store, is_by_index
        count = stored.length(store)
        is_sequence = not isinstance(store, (dict, set))
        if is_sequence:
            keys = [key % count for key in keys if isinstance(key, int)]
        self._keys = list(dict.fromkeys(keys))
        # A buffer or a simulator's state changes all over, and stored items only where they are read.
        far = (count * (2 * one + 1) // (2 * _CONTROLS) for one in range(_CONTROLS))
        self._controls = [key for key in far if key not in keys] if is_sequence and not is_by_index else []
        # Elsewhere a slot may be given to another item, as in a shuffle buffer, so the item is followed.
        self._held = {} if is_by_index or isinstance(store, set) else self._items()
        if is_stream:
            self._keys = [key for key in self._keys if not graph.is_users(type(self._item(key)))]
        self._before = {key: self._picture(key) for key in (*self._keys, *self._controls)}
        self._version = self._version_now()

    def _items(self) -> dict[Any, Any]:
        keys = (*self._keys, *self._controls)
        return {} if cells.is_readable(self._store) else {key: stored.item(self._store, key) for key in keys}

    def _item(self, key: Any) -> Any:
        return self._held[key] if key in self._held else stored.item(self._store, key)

    def _picture(self, key: Any) -> Picture:
        return picture(self._item(key))

    def _version_now(self) -> int:
        """torch counts the writes to a tensor, also through its views."""
        return self._store._version if is_tensor(self._store) and not self._store.is_inference() else 0

    @property
    def is_blank(self) -> bool:
        return all(part.is_blank for one in self._before.values() for part in one.values())

    @property
    def _is_tally(self) -> bool:
        """A whole number for each sample."""
        wholes = [one for one in self._before.values() if list(one) == [""] and len(one[""].values) == 1]
        return bool(wholes) and all(isinstance(one[""].values[0], int) for one in wholes)

    def sets_a_flag(self) -> bool:
        return any(_sets_a_flag(self._before[key], self._picture(key)) for key in self._keys)

    def change(self) -> Change | None:
        if self._is_tally:
            return None
        for key in self._keys:
            if found := difference(self._before[key], self._picture(key)):
                is_scalar = self._before[key][found[0]].shape is None
                return Change(self.path, key, *found, is_scalar, self._is_by_index)
        if self._version_now() != self._version and not self._is_by_index:
            return Change(self.path, None, "", "was written to", False, False)
        return None

    def changed_all_over(self) -> bool:
        changed = sum(self._before[key] != self._picture(key) for key in self._controls)
        return 2 * changed > len(self._controls)


class Comparison:
    """Holds the items, so it must not outlive the fetch."""

    def __init__(self, stores: dict[str, Any], keys: list[int], sizes: set[int], is_stream: bool) -> None:
        # A dataset may look its item up by way of a list of positions or names.
        listings = (one for one in stores.values() if stored.length(one) in sizes)
        entries = (stored.item(one, key) for one in listings for key in keys[:2])
        hops = [one if isinstance(one, str) else stored.as_index(one) for one in entries]
        further = [*keys, *[one for one in hops if one is not None][:_CONTROLS]]
        self.watched = []
        for path, store in stores.items():
            if graph.package_of(store) != "numpy" or store.flags.writeable:
                is_by_index = stored.length(store) in sizes
                own = keys if is_by_index and not isinstance(store, dict) else further
                self.watched.append(_Watched(path, store, own, is_by_index, is_stream))

    def change(self, paths: set[str]) -> Change | None:
        """The first in those stores."""
        return next(filter(None, (one.change() for one in self.watched if one.path in paths)), None)

    def conclude(self, paths: set[str]) -> Change | None:
        steady = {one.path for one in self.watched if one.path in paths and not one.changed_all_over()}
        change = self.change(steady)
        return None if change is None or any(one.sets_a_flag() for one in self.watched) else change
