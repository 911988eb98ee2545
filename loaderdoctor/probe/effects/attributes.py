"""Looks attributes up and stores them, as Python does."""

from __future__ import annotations

import functools
import types

from ..values import graph
from ..values.kinds import is_a, is_array, is_table
from . import live
from .access import ENTRIES, package_of_class
from .heap import is_users_class, users_function_in
from .tables import DESCRIBE_AN_ARRAY, Tables
from .things import ANY, UNKNOWN, Cells, Code, Member, Named, Partial, Super, Text, Thing, Value, given, union


class Attributes(Tables):
    def __init__(self) -> None:
        super().__init__()
        self._handed: dict[object, tuple[Value, bool]] = {}

    def users_method(self, thing: Thing, name: str) -> Value:
        found = self.class_member(thing.classes, name) if self.heap.is_users(thing) else None
        is_users = found and any(isinstance(one, Code) or users_function_in(one.live) for one in found[1])
        return self.attribute(thing, name) if is_users else ()

    def attribute(self, thing: Thing, name: str) -> Value:
        if isinstance(thing, Named):
            return (Named(f"{thing.dotted}.{name}"),)
        if is_a(thing.live, types.ModuleType):
            found = self.stored(thing, name) if graph.is_users(thing.live) else self.heap.member(thing, name)
            return (Named(f"{thing.live.__name__}.{name}"),) if found is None else found
        if isinstance(thing, Cells) or is_table(thing.live):
            return self.of_a_table(thing, name)
        if name in DESCRIBE_AN_ARRAY and (thing.is_blank or is_array(thing.live)) and name != "size":
            return UNKNOWN
        if isinstance(thing, Text) or thing.is_blank or is_array(thing.live):
            return (Member(thing, name),)
        if name in ("__dict__", "__class__"):
            return (self.view_of(thing),) if name == "__dict__" else thing.classes[:1]
        return self._of_an_object(thing, name)

    def view_of(self, thing: Thing) -> Thing:
        """Returns its `vars()`."""
        if is_a(thing.live, dict):  # a module's globals, or a config whose keys are its attributes
            return thing
        if thing.is_live and is_a(table := live.attributes_of(thing.live), dict):
            view = self.heap.thing(table)
        else:
            view = self.heap.made(dict)
            view.live = live.attributes_of(thing.live)
        view.fields = thing.fields
        return view

    def _of_an_object(self, thing: Thing, name: str) -> Value:
        instance = thing.instance if isinstance(thing, Super) else thing
        inherited = self.class_member(thing.bases or thing.classes, name)
        is_a_method = thing.is_container and inherited and not is_users_class(inherited[0])
        own = (
            None
            if isinstance(thing, Super)
            or thing.bases
            or (is_a_method and name[0] != "_" and _is_callable(inherited))
            else self.stored(thing, name)
        )
        if own is not None and (ANY not in thing.fields or not inherited):
            return own
        if inherited:
            return union(own or (), *(self._bound(one, instance, name) for one in inherited[1]))
        if fallback := self.users_method(thing, "__getattr__"):
            return self.call(fallback, given(self.heap.texts([name])))
        is_missing = thing.is_container or (
            thing.is_live and not self.class_member(thing.classes, "__getattr__")
        )
        return () if is_missing else self._handed_out(instance, name)

    def _bound(self, member: Thing, instance: Thing, name: str) -> Value:
        real, role = member.live, member.role if isinstance(member, Code) else ""
        function: Value = (member,)
        for kind, place in (
            (property, "fget"),
            (functools.cached_property, "func"),
            (staticmethod, "__func__"),
            (classmethod, "__func__"),
        ):
            if is_a(real, kind):
                real, role = getattr(real, place), kind.__name__
                function = self.heap.value(real)
        if not (isinstance(member, Code) or users_function_in(real)):
            if instance.bases:
                return function
            if role.endswith("property"):
                return self._handed_out(instance, name)
            return (Member(instance, name),) if hasattr(type(real), "__get__") or role else function
        if role == "classmethod":
            return (Partial(function, given(instance.bases[:1] or instance.classes[:1])),)
        if role == "staticmethod" or instance.bases:
            return function
        if role == "cached_property":
            with self.keeping_its_result():
                return self.call(function, given((instance,)))
        return self.call(function, given((instance,))) if role else (Partial(function, given((instance,))),)

    def _handed_out(self, thing: Thing, name: str) -> Value:
        """A library works it out. It is taken to be what anything within reach stores under that name."""
        root = thing.owner if isinstance(thing, Member) else thing
        key = (root.holds if root.only_holds else root), name, self.heap.links
        if self.readers or not (root.is_live or root.only_holds) or key not in self._handed:
            self._handed[key] = self._stored_within(root, name)
        value, is_worked_out = self._handed[key]
        return union(value, (Member(thing, name),)) if is_worked_out or not value else value

    def _stored_within(self, root: Thing, name: str) -> tuple[Value, bool]:
        """Also returns whether some object there works it out, as by a property."""
        found: list[Value] = []
        is_worked_out = False
        for spelling in (name, f"_{name}"):
            for holder in self.heap.holders(root, spelling):
                stored = self.heap.member(holder, spelling)
                if stored is None and self.heap.is_users(holder) and holder is not root:
                    stored = self.users_method(holder, spelling) or None
                is_worked_out |= stored is None and spelling == name and holder is not root
                found.append(self.stored(holder, spelling) or stored or ())
        return union(*found), is_worked_out

    def set_attribute(self, thing: Thing, name: str, value: Value, replaces: bool = True) -> None:
        if isinstance(thing, (Text, Named)):
            return
        if isinstance(thing, Cells) or is_table(thing.live):
            is_a_column = live.has_column(self.cells(thing).table.live, name)
            self.set_cells(thing, self.heap.texts([name]) if is_a_column else UNKNOWN)
            return
        inherited = self.class_member(thing.classes, name)
        setters = (one.live.fset for one in (inherited[1] if inherited else ()) if is_a(one.live, property))
        if setter := next(filter(users_function_in, setters), None):
            self.call(self.heap.value(setter), given((thing,), value))
        elif isinstance(thing, Member) or (thing.holds and not thing.classes) or self._passes_on(thing, name):
            root = thing.owner if isinstance(thing, Member) else thing
            for holder in self.heap.holders(root, name):
                self.store(holder, name, value, replaces=False)
            self.change(thing, name)
        elif is_array(thing.live) or name in ("__class__", "__dict__"):
            self.change(thing)
        elif self._is_foreign(thing, name):
            self.heap.store(thing, name, value, replaces)
        else:
            self.store(thing, name, value, replaces)
            if own := self.users_method(thing, "__setattr__"):
                self.call(own, given(self.heap.texts([name]), value))

    def _is_foreign(self, thing: Thing, name: str) -> bool:
        """Whether it is a new attribute of a library's dataset or transform, which its code never names."""
        is_a_stage = (
            thing.is_live
            and not thing.is_container
            and any(self.class_member(thing.classes, one) for one in ENTRIES)
        )
        return (
            bool(is_a_stage)
            and not self.heap.is_users(thing)
            and self.heap.member(thing, name) is None
            and not self.class_member(thing.classes, name)
            and not self.ledger.is_read(thing, name)
        )

    def _passes_on(self, thing: Thing, name: str) -> bool:
        """Whether it is a library's wrapper, which hands unknown attributes to what it wraps."""
        found = (
            None
            if thing.is_container or self.heap.is_users(thing)
            else self.class_member(thing.classes, "__getattr__")
        )
        return (
            found is not None
            and package_of_class(found[0]) != "torch"
            and self.heap.member(thing, name) is None
        )


def _is_callable(found: tuple[Thing, Value] | None) -> bool:
    return found is not None and any(callable(one.live) for one in found[1])
