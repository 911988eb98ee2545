"""What an expression may evaluate to, in code that has not run yet."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, Callable, NamedTuple

from ..script.script_text import Definition

ABSENT: Any = object()
ANY = "<any key>"
KEYS = "<its keys>"
WILD = "\0"  # In a text, it stands for any characters.
_MOST_THINGS = 48
next_number = itertools.count().__next__


class Thing:
    """One of the script's objects: a live one, or one that later code will make."""

    def __init__(self, live: Any = ABSENT, classes: Value = (), holds: Value = ()) -> None:
        self.live = live
        self.classes = classes  # in the order in which methods are looked up
        self.fields: dict[object, Value] = {}  # what later code stores in it. Aliases share this table.
        self.holds = holds  # what a library built it from, and so may hand out again
        self.is_live = False  # A copy that is still to be made has the `live` of its original.
        self.is_container = False
        self.is_deep_copy = False
        self.original: Thing | None = None  # of a copy
        self.carries_caches = False  # A copy of a dataset takes along what a cure has kept in it.
        self.number = next_number()
        self.bases: Value = ()  # of a class: itself and those that it derives from

    @property
    def only_holds(self) -> bool:
        """Whether nothing is known of it but what it was made from."""
        is_bare = self.live is ABSENT and not (self.classes or self.fields or self.bases or self.is_container)
        return is_bare and type(self) is Thing

    @property
    def is_blank(self) -> bool:
        """Whether nothing at all is known of it, as of a tensor that a library will compute."""
        return not self.holds and self.only_holds


Value = tuple[Thing, ...]  # It is one of these.


class Text(Thing):
    """A string or a path, as far as it is known. Numbers count as wholly unknown texts."""

    def __init__(self, pattern: str) -> None:
        super().__init__()
        self.pattern = pattern

    @property
    def is_exact(self) -> bool:
        return WILD not in self.pattern


UNKNOWN: Value = (Text(WILD),)


class Code(Thing):
    """One of the user's functions."""

    def __init__(self, definition: Definition, place: Place, defaults: dict[str, Value]) -> None:
        super().__init__()
        self.definition, self.place, self.defaults = definition, place, defaults
        self.role = ""  # such as "property", for a class that later code defines


class Partial(Thing):
    """A function with its first arguments, as a bound method is."""

    def __init__(self, function: Value, arguments: Arguments) -> None:
        super().__init__(holds=union(function, arguments.everything))
        self.function, self.arguments = function, arguments


class Member(Thing):
    """What a library's object hands out under a name: a method, or a part of itself."""

    def __init__(self, owner: Thing, name: str) -> None:
        self.owner: Thing = owner.owner if isinstance(owner, Member) else owner
        super().__init__(holds=(self.owner,))
        self.name = name
        self.is_of_a_part = isinstance(owner, Member)

    @property
    def is_blank(self) -> bool:
        return self.owner.is_blank


class Named(Thing):
    """A module that is not loaded yet, or something in it."""

    def __init__(self, dotted: str) -> None:
        super().__init__()
        self.dotted = dotted


class Super(Thing):
    def __init__(self, instance: Thing, classes: Value) -> None:
        super().__init__(classes=classes)
        self.instance = instance


class Lazy(Thing):
    """An iterator, whose code runs each time that something takes from it."""

    def __init__(self, produce: Callable[[], Value], holds: Value = ()) -> None:
        super().__init__(holds=holds)
        self.produce = produce
        self.has_begun = False
        self.starts_anew = False  # each time, as a progress bar around a loader does


class Cells(Thing):
    """A part of a live pandas table."""

    def __init__(self, table: Thing, column: object = ANY, how: str = "") -> None:
        super().__init__()
        self.table, self.column = table, column
        self.how = how  # "indexer" for `.loc` and its kin, "array" for `.values`, and "" for a pandas object
        self.is_whole = False
        self.taken_by: set[Any] = set()  # readers, which depend on whatever is read from it in the end


class Arguments(NamedTuple):
    positional: tuple[Value, ...] = ()
    named: dict[str, Value] = {}  # noqa: RUF012
    rest: Value = ()  # They were unpacked, so their places are not known.

    @property
    def everything(self) -> Value:
        return union(*self.positional, *self.named.values(), self.rest)

    def at(self, position: int, *names: str) -> Value:
        found = (self.named[name] for name in names if name in self.named)
        return self.positional[position] if position < len(self.positional) else next(found, self.rest)

    def after(self, earlier: Arguments) -> Arguments:
        named = {**earlier.named, **self.named}
        return Arguments(earlier.positional + self.positional, named, union(earlier.rest, self.rest))


def given(*positional: Value) -> Arguments:
    return Arguments(positional)


class Scope(NamedTuple):
    names: set[str]
    variables: Thing
    cells: dict[str, Value]  # of a live closure, which says more than the scope that all its kin share


class Place(NamedTuple):
    """Where code looks up its names."""

    file: str
    module: Thing
    scopes: tuple[Scope, ...] = ()  # innermost first
    class_name: str = ""


def union(*values: Iterable[Thing]) -> Value:
    found = tuple(dict.fromkeys(itertools.chain(*values)))
    if len(found) <= _MOST_THINGS:
        return found
    known = [one for one in found if not (one.is_blank or type(one) is Text)]
    texts = UNKNOWN if any(type(one) is Text for one in found) else ()
    return (*known, *texts, *[one for one in found if one.is_blank][-4:])
