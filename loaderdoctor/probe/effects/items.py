"""Indexes and iterates over containers, arrays and datasets."""

from __future__ import annotations

import contextlib

from ..values import graph
from ..values.kinds import is_a, is_array, is_table
from . import live
from .attributes import Attributes
from .things import (
    ABSENT,
    ANY,
    KEYS,
    UNKNOWN,
    Cells,
    Lazy,
    Member,
    Text,
    Thing,
    Value,
    given,
    next_number,
    union,
)


class Items(Attributes):
    def item(self, thing: Thing, index: Value | int, is_a_slice: bool = False) -> Value:
        asked = given(UNKNOWN if isinstance(index, int) else index)
        if own := self.users_method(thing, "__getitem__"):
            with self.as_a_fetch(thing):
                return self.call(own, asked)
        if isinstance(thing, Cells) or is_table(thing.live):
            return self.cells_at(thing, index, is_written=False)
        if thing.is_container:
            is_by_name = isinstance(index, int) and is_a(
                live.contents_of(thing.live), dict
            )  # as nn.Sequential is
            found = self.entries(
                thing, [ANY] if is_by_name and not self.is_a_mapping(thing) else self.keys_for(thing, index)
            )
            return (self.heap.made(list, found),) if is_a_slice else found
        if is_array(thing.live):
            self.read(thing)
            is_a_cell = (
                thing.live.ndim == 1
                and graph.package_of(thing.live) == "numpy"
                and not thing.live.dtype.hasobject
            )
            is_picked = any(
                one.is_container or is_array(one.live) for one in asked.everything if not one.fields.get(0)
            )
            return (thing,) if is_a_slice or not (is_a_cell or is_picked) else (Thing(),)
        if isinstance(thing, Text) or thing.bases:
            return UNKNOWN
        return self.call((Member(thing, "__getitem__"),), asked)

    def entries(self, thing: Thing, keys: list[object]) -> Value:
        if ANY in keys:
            self.read(thing)
            return self.heap.items(thing)
        return union(*(self.stored(thing, key) or () for key in keys))

    def as_a_fetch(self, dataset: Thing) -> contextlib.AbstractContextManager[None]:
        """What a dataset changes while the loop itself takes a sample is no change by the loop."""
        is_a_dataset = self.heap.is_a(dataset, "Dataset")
        return (
            self.having(is_fetching=True, transient_from=self.transient_from or next_number())
            if is_a_dataset
            else self.having()
        )

    def set_item(self, thing: Thing, index: Value | int, value: Value, replaces: bool = True) -> None:
        if own := self.users_method(thing, "__setitem__"):
            self.call(own, given(UNKNOWN if isinstance(index, int) else index, value))
        elif isinstance(thing, Cells) or is_table(thing.live):
            self.set_cells(thing, index)
        elif thing.is_container or graph.package_of(thing.live) == "os":
            keys = self.keys_for(thing, index)
            for key in keys:
                self.store(thing, key, value, replaces and len(keys) == 1)
            if ANY in keys and not isinstance(index, int):
                self.heap.store(thing, KEYS, index)
        else:
            self.change(thing)
            self.written_through(thing)

    def elements(self, thing: Thing) -> Value:
        """Returns what a `for` over it gets."""
        if isinstance(thing, Lazy):
            goes_on, thing.has_begun = thing.has_begun and not thing.starts_anew, True
        else:
            goes_on = thing.is_live and hasattr(type(thing.live), "__next__")
        # A pass lasts for as long as its iterator is used, whichever loops begin and end meanwhile.
        with self.having(continues_a_pass=self.continues_a_pass or goes_on):
            return thing.produce() if isinstance(thing, Lazy) else self._elements_of(thing)

    def _elements_of(self, thing: Thing) -> Value:
        if own := self.users_method(thing, "__iter__"):
            with self.as_a_fetch(thing):
                iterators = self.call(own, given())
                return union(
                    *(self.next_of(one) if one is thing else self.elements(one) for one in iterators)
                )
        if self.users_method(thing, "__next__"):
            return self.next_of(thing)
        if thing.is_container:
            self.read(thing)
            return self.heap.keys(thing) if self.is_a_mapping(thing) else self.heap.items(thing)
        is_indexed = isinstance(thing, (Text, Cells)) or is_array(thing.live) or is_table(thing.live)
        if is_indexed or self.users_method(thing, "__getitem__"):
            return self.item(thing, UNKNOWN)
        return self.call((Member(thing, "__next__"),), given())

    def next_of(self, thing: Thing) -> Value:
        return self.call(self.users_method(thing, "__next__") or (Member(thing, "__next__"),), given())

    def all_elements(self, value: Value) -> Value:
        return union(*map(self.elements, value))

    def is_a_mapping(self, thing: Thing) -> bool:
        return (
            is_a(live.contents_of(thing.live), dict) and hasattr(type(thing.live), "keys")
            if thing.live is not ABSENT
            else self.heap.thing(dict) in thing.classes
        )
