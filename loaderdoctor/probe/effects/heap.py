"""The script's objects as they are now, with what later code may store in them laid on top."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import os
import sys
import types
from collections.abc import Iterable
from typing import Any

from ..core.stand_ins import is_a_stand_in
from ..protocol.marks import is_user_file
from ..protocol.syntax import locals_of
from ..script import script_text
from ..script.script_text import Definition
from ..values import graph
from ..values.kinds import is_a, is_array, is_table
from . import live, texts
from .things import (
    ABSENT,
    ANY,
    KEYS,
    UNKNOWN,
    Arguments,
    Code,
    Member,
    Partial,
    Place,
    Scope,
    Text,
    Thing,
    Value,
    given,
    union,
)

_MOST_APART = 32  # Of a larger container, one item of each type stands for all of that type.
_MOST_REACHED, _MOST_DECORATORS = 20_000, 6
_COPIED = "<copies of its items>"
_OF_ANY_BATCH = ("builtins", "collections", "numpy", "torch", "torch._C")
Stores = dict[tuple[int, object], tuple[Thing, Value]]  # by table and key


class Heap:
    def __init__(self) -> None:
        self._things: dict[int, Thing] = {}
        self._texts: dict[str, Text] = {}
        self._fields: dict[int, dict[object, Value]] = {}
        self._scopes: dict[Definition, Thing] = {}
        self._items: dict[int, Value] = {}
        self._crowds: list[tuple[set[int], Value]] = []
        self._reached: dict[tuple[Thing, bool], Value] = {}
        self._names: dict[Thing, dict[object, list[Thing]]] = {}
        self._class_names: dict[Value, set[object]] = {}
        self._journal: list[tuple[Thing, object, Value | None]] = []
        self.steps = 0  # the work that has been done, in expressions or their equal
        self.links = 0  # how often a live object was given something that may matter

    def let_go(self) -> None:
        """What was looked at must not stay alive until the next collection, as if the script had kept it."""
        for thing in (*self._things.values(), *self._scopes.values()):
            thing.live = ABSENT

    def text(self, pattern: str) -> Text:
        return self._texts.get(pattern) or self._texts.setdefault(pattern, Text(pattern))

    def texts(self, patterns: Iterable[str]) -> Value:
        return union(map(self.text, patterns))

    def value(self, real: Any) -> Value:
        real = live.config_value(live.behind_a_proxy(real))
        if real is None:
            return ()
        if live.is_a_number(real):
            return UNKNOWN
        if is_a(real, str) or graph.package_of(real) == "pathlib":
            return (self.text(str.__str__(real) if is_a(real, str) else str(real)),)
        return (self.thing(real),)

    def values(self, reals: Iterable[Any]) -> Value:
        return union(*map(self.value, reals))

    def thing(self, real: Any) -> Thing:
        if id(real) not in self._things:
            thing = self._things[id(real)] = Thing(real)  # A closure may refer to itself.
            thing = self._things[id(real)] = self._callable(real) or thing
            thing.live, thing.is_live = real, True
            # An object and its `vars()` are one place, and so are a module and its globals.
            table = real if is_a(real, (dict, type)) else live.attributes_of(real) or real
            thing.fields = self._fields.setdefault(id(table), {})
            thing.is_container = live.contents_of(real) is not None
            if is_a(real, type):
                thing.bases = tuple(map(self.thing, real.__mro__))
            else:
                thing.classes = self.thing(type(real)).bases
        return self._things[id(real)]

    def _callable(self, real: Any) -> Thing | None:
        if is_a(real, types.MethodType):
            if is_a_stand_in(real):
                return self.thing(real.__func__.__wrapped__)
            if users_function_in(real.__func__):
                return Partial(self.value(real.__func__), given(self.value(real.__self__)))
        if is_a(real, (types.MethodType, types.BuiltinMethodType)):
            is_free = is_a(real.__self__, (type(None), types.ModuleType, type))
            is_free |= (
                graph.package_of(real.__self__) == "random" or "RandomState" in type(real.__self__).__name__
            )
            owner = () if is_free or "Capsule" in type(real.__self__).__name__ else self.value(real.__self__)
            return Member(owner[0], real.__name__) if owner else None
        if type(real) is functools.partial:
            named = {name: self.value(one) for name, one in real.keywords.items()}
            return Partial(self.value(real.func), Arguments(tuple(map(self.value, real.args)), named))
        if type(real) is types.FunctionType and is_user_file(real.__code__.co_filename):
            return self._code(real)
        return None

    def _code(self, function: types.FunctionType) -> Thing | None:
        code, cells = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It has no value yet.
                cells[name] = self.value(cell.cell_contents)
        positional = code.co_varnames[: code.co_argcount]
        defaults = {
            **dict(zip(positional[::-1], (function.__defaults__ or ())[::-1])),
            **(function.__kwdefaults__ or {}),
        }
        found: Value = tuple(
            Code(
                one,
                self.place_of(one, code, function.__globals__, cells),
                {name: self.value(value) for name, value in defaults.items()},
            )
            for one in script_text.definitions_of(code)
        )
        # Several lambdas on one line cannot be told apart.
        return None if not found else found[0] if len(found) == 1 else Partial(found, given())

    def place_of(
        self,
        definition: Definition | None,
        code: types.CodeType,
        table: dict[str, Any],
        cells: dict[str, Value],
    ) -> Place:
        functions, class_name = (
            script_text.surroundings(code.co_filename, definition) if definition else ([], "")
        )
        scopes = (Scope(locals_of(one), self.variables_of(one), cells) for one in functions)
        return Place(code.co_filename, self.thing(table), tuple(scopes), class_name)

    def variables_of(self, definition: Definition) -> Thing:
        """A frame does not show its cells. So all calls of a function that have begun share one scope."""
        if definition not in self._scopes:
            self._scopes[definition] = Thing({})
            self._scopes[definition].is_live = True
        return self._scopes[definition]

    def made(self, kind: type, items: Value = ()) -> Thing:
        thing = Thing(classes=self.thing(kind).bases)
        thing.is_container, thing.fields = True, {ANY: items} if items else {}
        return thing

    def row(self, *items: Value) -> Thing:
        thing = self.made(tuple)
        thing.fields.update(enumerate(items))
        return thing

    def copy(self, thing: Thing, is_deep: bool, carries_caches: bool = False) -> Thing:
        if isinstance(thing, (Text, Code)) or thing.bases:
            return thing
        copy = Thing()
        copy.original, copy.carries_caches = thing, carries_caches or self.is_a(thing, "Dataset")
        if type(thing) is Thing and not (is_array(thing.live) or is_table(thing.live)):
            copy.live, copy.classes, copy.is_container = thing.live, thing.classes, thing.is_container
            copy.is_deep_copy = is_deep
            if not is_deep:
                copy.fields, copy.holds = dict(thing.fields), thing.holds
        return copy

    def member(self, thing: Thing, key: object) -> Value | None:
        """Returns what is stored under that key, or None if nothing is."""
        if key in thing.fields:
            found: Value | None = thing.fields[key]
        elif thing.is_deep_copy and thing.original:
            found = self.member(thing.original, key)
            if found is not None:
                found = thing.fields[key] = tuple(self.copy(one, True, thing.carries_caches) for one in found)
        else:
            stored = [] if thing.live is ABSENT else live.stored_in(thing.live, key)
            found = self.value(stored[0]) if stored else None
        return union(found or (), thing.fields[ANY]) if ANY in thing.fields else found

    def items(self, thing: Thing) -> Value:
        """Returns all that a container holds. Of any other object, that is its attributes and parts."""
        stored = (value for key, value in thing.fields.items() if key != KEYS)
        if thing.is_deep_copy and thing.original:
            if _COPIED not in thing.fields:
                originals = self.items(thing.original)
                thing.fields[_COPIED] = tuple(self.copy(one, True, thing.carries_caches) for one in originals)
            return union(*thing.fields.values())
        if thing.live is not ABSENT and id(thing.live) not in self._items:
            contents = live.contents_of(thing.live)
            reals = live.parts_of(thing.live) if contents is None else live.items_in(contents)
            self._items[id(thing.live)] = self.values(reals) if contents is None else self._summary(reals)
        return union(self._items.get(id(thing.live), ()), *stored)

    def keys(self, thing: Thing) -> Value:
        contents = live.contents_of(thing.live)
        reals = list(dict.keys(contents) if is_a(contents, dict) else live.attributes_of(thing.live))
        later = [key for key in thing.fields if key not in (ANY, KEYS, _COPIED)]
        return union(self._summary([*reals, *later]), thing.fields.get(KEYS, ()))

    def _summary(self, reals: list[Any]) -> Value:
        if len(reals) <= _MOST_APART:
            return self.values(reals)
        kinds = dict(zip(map(type, reversed(reals)), reversed(reals)))
        if all(is_a(one, (str, os.PathLike)) for one in kinds.values()):
            return (
                self.text(
                    texts.widened([os.fspath(one) for one in reals[:: len(reals) // 1000 + 1] + reals[-1:]])
                ),
            )
        if all(map(callable, kinds.values())) and len(reals) < 32 * _MOST_APART:
            return self.values(reals)
        if set(kinds) == {tuple} and len(set(map(len, reals))) == 1 and len(reals[0]) <= _MOST_APART:
            return (self.row(*(self._summary(list(column)) for column in zip(*reals))),)
        found = tuple(UNKNOWN[0] if type(one) is Text else one for one in self.values(kinds.values()))
        if found != UNKNOWN:
            self._crowds.append((set(map(id, reals)), found))
        return union(found)

    def standing_for(self, thing: Thing) -> Value:
        """Returns it, with the items that stand for it in large containers."""
        crowds = (found for members, found in self._crowds if thing.is_live and id(thing.live) in members)
        return union((thing,), *crowds)

    def store(self, thing: Thing, key: object, value: Value, replaces: bool = True) -> None:
        self._journal.append((thing, key, thing.fields.get(key)))
        is_added = key in (ANY, KEYS) or not replaces
        earlier = thing.fields.get(key) if key in (ANY, KEYS) else self.member(thing, key) if is_added else ()
        thing.fields[key] = union(earlier or (), value)
        self.links += thing.live is not ABSENT and any(one.live is not ABSENT for one in value)

    def mark(self) -> int:
        return len(self._journal)

    def stores_since(self, mark: int) -> Stores:
        return {(id(one.fields), key): (one, one.fields[key]) for one, key, _ in self._journal[mark:]}

    def undo(self, mark: int) -> Stores:
        """Takes back all that was stored since the mark, and returns it."""
        stores = self.stores_since(mark)
        for thing, key, earlier in reversed(self._journal[mark:]):
            if earlier is None:
                del thing.fields[key]
            else:
                thing.fields[key] = earlier
        del self._journal[mark:]
        return stores

    def merge(self, branches: list[Stores]) -> None:
        """Afterwards each place holds what any of the branches may have left there."""
        for place in dict.fromkeys(itertools.chain(*branches)):
            found = [branch[place] for branch in branches if place in branch]
            self.store(
                found[0][0], place[1], union(*(value for _, value in found)), len(found) == len(branches)
            )

    def is_a(self, thing: Thing, name: str) -> bool:
        """Whether it derives from that class of `torch.utils.data`."""
        kind = getattr(sys.modules.get("torch.utils.data"), name, None)  # A pool's script may have no torch.
        return kind is not None and self.thing(kind) in thing.classes

    def is_users(self, thing: Thing) -> bool:
        """Whether it is an instance of one of the user's classes."""
        return bool(thing.classes) and is_users_class(thing.classes[0])

    def ends_the_way(self, thing: Thing) -> bool:
        """What lies behind a loader or an object of the user's is reached only by running its code."""
        return (self.is_users(thing) and not thing.is_container) or self.is_a(thing, "DataLoader")

    def reach(self, thing: Thing, enters_users: bool = False) -> Value:
        """Returns it, and then all that can be reached from it."""
        if not thing.is_live:
            parts = self.made_parts(thing, enters_users)
            inner = (one for one in parts if one.is_live and (enters_users or not self.ends_the_way(one)))
            return tuple(
                dict.fromkeys(itertools.chain(parts, *(self.reach(one, enters_users) for one in inner)))
            )
        if (thing, enters_users) not in self._reached:
            self._reached[thing, enters_users] = tuple(self._walk(thing, enters_users, enters_live=True))
        return self._reached[thing, enters_users]

    def made_parts(self, thing: Thing, enters_users: bool = False) -> list[Thing]:
        """Follows things that are yet to be made, as far as the live ones in them."""
        return self._walk(thing, enters_users, enters_live=False)

    def _walk(self, thing: Thing, enters_users: bool, enters_live: bool) -> list[Thing]:
        found, known = [thing], {thing}
        for one in found:
            is_open = one is thing or (
                (enters_live or not one.is_live) and (enters_users or not self.ends_the_way(one))
            )
            if is_open and not (one.bases or isinstance(one, (Text, Code))) and len(found) < _MOST_REACHED:
                new = [part for part in union(one.holds, self.items(one)) if part not in known]
                known.update(new)
                found += new
        self.steps += len(found) // 4
        return found

    def holders(self, thing: Thing, name: str) -> Value:
        """Returns the objects within its reach that have an attribute or a method of that name."""
        if not thing.is_live:
            parts = self.made_parts(thing, enters_users=True)
            made = (one for one in parts if not one.is_live and name in self._names_of(one))
            return union(made, *(self.holders(one, name) for one in parts if one.is_live))
        if thing not in self._names:
            self._names[thing] = collections.defaultdict(list)
            for one in self.reach(thing, enters_users=True):
                for known in self._names_of(one):
                    self._names[thing][known].append(one)
        return tuple(self._names[thing].get(name, ()))

    def _names_of(self, thing: Thing) -> set[object]:
        """A container's keys and an array's methods are left out, since any batch may have them too."""
        if thing.classes not in self._class_names:
            named = (one for one in thing.classes if getattr(one.live, "__module__", "") not in _OF_ANY_BATCH)
            tables = (table for one in named for table in (one.fields, live.attributes_of(one.live)))
            self._class_names[thing.classes] = set[object]().union(*tables)
        later = () if thing.is_container else thing.fields
        return self._class_names[thing.classes].union(live.attributes_of(thing.live), later)


def is_users_class(kind: Thing) -> bool:
    return kind.live is ABSENT or graph.is_users(kind.live)


def users_function_in(function: Any) -> Any:
    """Returns the user's function that it is, or that a library's decorators have wrapped in it."""
    for _ in range(_MOST_DECORATORS):
        if type(function) is types.FunctionType and is_user_file(function.__code__.co_filename):
            return function
        function = live.attributes_of(function).get("__wrapped__")
    return None
