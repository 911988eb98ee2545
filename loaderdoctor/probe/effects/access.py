"""Enters each read and each write into the ledger, on behalf of the code that is being followed."""

from __future__ import annotations

import abc
import ast
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

from ..inspect.sharing import is_shared
from ..values import graph
from ..values.kinds import is_a, is_array, is_tensor
from . import live, texts
from .heap import Heap, is_users_class
from .ledger import ROWS, Change, FileWrite, Ledger, Line, Reader
from .things import ANY, UNKNOWN, Arguments, Cells, Code, Member, Text, Thing, Value, next_number

ENTRIES = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward")
_ONLY_DECLARE = ("builtins", "typing", "abc", "torch.utils.data.dataset", "torch.nn.modules.module")
Spot = tuple[int, object]  # a thing's table, and a key in it


class Keeping:
    """What one fetch has read, in its order, and how much of that came before each thing that it stored."""

    def __init__(self) -> None:
        self.reads: list[tuple[Thing, object]] = []
        self.stores: dict[Spot, int] = {}
        self.kept_reads: list[tuple[Thing, object]] = []  # for a result that a library or a file keeps


class _Having:
    """Sets attributes for the length of a `with`. It is several times quicker than a generator."""

    def __init__(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        self._attributes, self._state = attributes, state

    def __enter__(self) -> None:
        self._earlier = {name: self._attributes[name] for name in self._state}
        self._attributes.update(self._state)

    def __exit__(self, *_: object) -> None:
        self._attributes.update(self._earlier)


class Access(abc.ABC):
    def __init__(self) -> None:
        self.heap, self.ledger = Heap(), Ledger()
        self.readers: list[Reader] = []  # all on whose behalf the present code runs
        self._read_whole: dict[Thing, set[Reader]] = {}
        self.is_fetching = self.continues_a_pass = False
        self.transient_from: int | None = None  # Things from this number on are made anew for each sample.
        self.target: ast.AST = ast.Name("an object")  # where no line of the script names it
        self.operands: tuple[tuple[ast.expr, Value], ...] = ()  # of the present call
        self.line = Line("", ast.Pass())
        self.outer: Line | None = None  # It is None until a hook has begun.
        self.skipped: Thing | None = None  # a transform whose steps are followed one by one
        self.is_only_counting = False
        self.keeping = Keeping()
        self.written_by_fetches: set[Spot] = set()
        self.used_by_fetches: set[Spot] = set()
        self.read_outside: dict[str, Line] = {}
        self.counters: dict[Spot, tuple[list[Reader], Change]] = {}

    @abc.abstractmethod
    def call(self, function: Value, arguments: Arguments) -> Value: ...

    def having(self, **state: Any) -> contextlib.AbstractContextManager[None]:
        return _Having(vars(self), state)

    def for_one_sample(self) -> contextlib.AbstractContextManager[None]:
        return self.having(transient_from=self.transient_from or next_number())

    def _is_transient(self, thing: Thing) -> bool:
        is_new = self.transient_from is not None and thing.number > self.transient_from
        return is_new and not thing.is_live and not thing.carries_caches

    def read(self, thing: Thing, key: object = ANY) -> None:
        readers = self.readers
        if isinstance(thing, Cells):
            readers = [*readers, *thing.taken_by] if readers else []
            key = key if key is ROWS else thing.column
            thing = thing.table
        if readers and not (
            isinstance(thing, Text) or self._is_transient(thing) or live.is_inert(thing.live)
        ):
            self.ledger.read(thing, key, readers)
            if self.is_fetching and not self.is_only_counting:
                self.used_by_fetches.add((id(thing.fields), key))
                self.keeping.reads.append((thing, key))
            if path := live.file_behind(thing.live):
                self.ledger.read_file(path, readers)

    def read_all(self, value: Value) -> None:
        """Library code may read any part of what it is given."""
        seen: dict[Thing, set[Reader]] = {}
        waiting = list(value) if self.readers else []
        while waiting:
            thing = waiting.pop()
            seen_by = (
                self._read_whole.setdefault(thing, set()) if thing.is_live else seen.setdefault(thing, set())
            )
            if seen_by.issuperset(self.readers) or thing is self.skipped:
                continue
            seen_by.update(self.readers)
            if self.heap.is_users(thing) and (names := self._read_by_libraries(thing)) is not None:
                waiting += (one for name in names for one in self.stored(thing, name) or ())
            elif not isinstance(thing, (Text, Code)) and not is_a(thing.live, types.ModuleType):
                self.read(thing)
                waiting += (
                    ()
                    if thing.bases or self.heap.is_a(thing, "DataLoader")
                    else thing.holds + self.heap.items(thing)
                )

    def _read_by_libraries(self, thing: Thing) -> set[str] | None:
        """Returns the attributes that a dataset's or transform's library bases name. A record has None."""
        if thing.is_container or not any(self.class_member(thing.classes, name) for name in ENTRIES):
            return None
        names = set[str]().union(*(_names_in(one.live) for one in thing.classes if not is_users_class(one)))
        return {name for name in names if self.heap.member(thing, name) is not None}

    def change(self, thing: Thing, key: object = ANY, is_certain: bool = True) -> None:
        """What a fetch's own library calls may change, the survey and the rehearsal see for themselves."""
        if isinstance(thing, Member):
            thing, key = thing.owner, ANY
        if isinstance(thing, Cells):
            key = thing.column
            thing = thing.table
        if isinstance(thing, Text) or self._is_transient(thing) or (self.is_fetching and not is_certain):
            return
        readers = set[Reader]().union(
            *(self.ledger.readers_of(one, key) for one in self.heap.standing_for(thing))
        )
        if thing.carries_caches and thing.original:
            readers.update(one for one in self.ledger.readers_of(thing.original, key) if not one.in_workers)
        if self.is_fetching:
            self.written_by_fetches.add((id(thing.fields), key))
            self.keeping.stores[id(thing.fields), key] = len(self.keeping.reads)
            for reader in self.readers:
                reader.keeps_state = True
        if self.is_fetching or (readers and is_shared(thing.live)):
            for reader in () if self.is_fetching else readers:
                reader.shared_changes[self.target] = self.present_change(thing, key)
            readers = {one for one in readers if not one.in_workers}
        own = (one for one in self.readers if one.in_workers)
        self.ledger.write(readers.difference(own), self.present_change(thing, key))
        if self.is_fetching and self.is_only_counting:
            self.counters[id(thing.fields), key] = self.readers[:], self.present_change(thing, key)

    def written_through(self, thing: Thing) -> None:
        """A write to an open file or a mapped array changes the file."""
        owner = thing.owner if isinstance(thing, Member) else thing
        if (path := live.file_behind(owner.live)) and not self.is_fetching:
            self.ledger.write_file(FileWrite([path], "memmap", self.present_change()))

    def present_change(self, thing: Thing | None = None, key: object = ANY) -> Change:
        target, attribute = self.target, ""
        if isinstance(target, ast.Call) and thing is not None:
            holder = getattr(target.func, "value", target)
            target = next((node for node, value in self.operands if thing in value), holder)
            attribute = key if isinstance(key, str) and key is not ANY else ""
        return Change(
            target,
            attribute,
            self.line,
            self.outer or self.line,
            is_in_place=is_array(getattr(thing, "live", None)),
        )

    def change_all(self, thing: Thing) -> None:
        """Unknown library code may change it and its items, and what it holds of its own package."""
        owner = thing.owner if isinstance(thing, Member) else thing
        self.change(thing, is_certain=False)
        packages = {graph.package_of(owner.live)} | {package_of_class(one) for one in owner.classes}
        for part in () if self.is_fetching else self.heap.reach(owner):
            is_kin = graph.package_of(part.live) in packages - {"builtins"} and not self.heap.is_users(part)
            if part is not owner and (is_kin or (owner.is_container and part.is_container)):
                self.change(part, is_certain=False)

    def change_its_tensors(self, thing: Thing) -> None:
        """What came out of `model.parameters()` or `state_dict()` may be any tensor of that model."""
        root = thing.owner if isinstance(thing, Member) else thing
        for part in (
            self.heap.reach(root, enters_users=True) if root.only_holds and not self.is_fetching else ()
        ):
            if is_tensor(part.live):
                self.change(part)

    def stored(self, thing: Thing, key: object) -> Value | None:
        self.read(thing, key)
        found = self.heap.member(thing, key)
        for text in (one for one in found or () if isinstance(one, Text) and self.readers):
            for holder, name in live.references_in(thing.live, text.pattern):
                self.read(self.heap.thing(holder), name)
        if self.written_by_fetches and not self.is_fetching and isinstance(key, str):
            spots = ((id(thing.fields), key), *((id(one.fields), ANY) for one in found or ()))
            if not self.written_by_fetches.isdisjoint(spots):
                self.read_outside.setdefault(key, self.outer or self.line)
        return found

    def class_member(self, classes: Value, name: str) -> tuple[Thing, Value] | None:
        """Returns the first of the classes that has it, with what it has."""
        for kind in classes:
            if is_users_class(kind):
                self.read(kind, name)
            if (found := self.heap.member(kind, name)) is not None:
                return kind, found
        return None

    @contextlib.contextmanager
    def keeping_its_result(self) -> Iterator[None]:
        """For a function that a library caches. Its arguments are its key, so only its own reads count."""
        for reader in self.readers:
            reader.keeps_state = True
        keeping, first = self.keeping, len(self.keeping.reads)
        yield
        keeping.kept_reads += keeping.reads[first:]

    def keys_for(self, thing: Thing, index: Value | int) -> list[object]:
        """Numbers count only where the source spells them, since a variable will soon hold another."""
        if isinstance(index, int):
            return [index if index >= 0 else ANY]
        if index and all(isinstance(one, Text) and one.is_exact for one in index):
            return [pattern for one in index for pattern in texts.patterns_of((one,))]
        return [ANY]

    def store(self, thing: Thing, key: object, value: Value, replaces: bool = True) -> None:
        is_the_same = (
            len(value) == 1 and value != UNKNOWN and key is not ANY and self.heap.member(thing, key) == value
        )
        if not (is_the_same and (not isinstance(value[0], Text) or value[0].is_exact)):
            self.change(thing, key)
        self.heap.store(thing, key, value, replaces)


def package_of_class(kind: Thing) -> str:
    return "builtins" if is_users_class(kind) else str(kind.live.__module__).partition(".")[0]


@functools.lru_cache(maxsize=256)
def _names_in(kind: type) -> frozenset[str]:
    if kind.__module__ in _ONLY_DECLARE:
        return frozenset(("_modules", "training") if kind.__name__ == "Module" else ())
    functions = (getattr(one, "fget", one) for name, one in vars(kind).items() if name != "__init__")
    return frozenset(
        name for one in functions if type(one) is types.FunctionType for name in one.__code__.co_names
    )
