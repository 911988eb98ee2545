"""Tells whose code a call runs: the user's, or a library's."""

from __future__ import annotations

import abc
import sys
import types
import weakref
from typing import Any

from ..values import graph
from ..values.kinds import is_a
from . import live, texts
from .heap import is_users_class, users_function_in
from .known_functions import KnownFunctions
from .things import ABSENT, Arguments, Code, Lazy, Member, Named, Partial, Text, Thing, Value, given, union

_MOST_CALLEES = 16


class Callees(KnownFunctions):
    def __init__(self) -> None:
        super().__init__()
        self.is_past = False

    @abc.abstractmethod
    def run_code(self, code: Code, arguments: Arguments) -> Value: ...

    @abc.abstractmethod
    def run_a_generator(self, generator: Any) -> Value: ...

    def call(self, function: Value, arguments: Arguments) -> Value:
        if self.is_past and len(function) > _MOST_CALLEES:  # as from a registry of models
            return (Thing(),)
        return union(*(self._call_one(one, arguments) for one in function))

    def _call_one(self, thing: Thing, arguments: Arguments) -> Value:
        if thing is self.skipped or isinstance(thing, (Text, Lazy)):
            return (Thing(),)
        if isinstance(thing, Code):
            return self.run_code(thing, arguments)
        if isinstance(thing, Partial):
            self._read_its_keywords(thing)
            return self.call(thing.function, arguments.after(thing.arguments))
        if isinstance(thing, Member):
            if (
                thing.name == "__next__"
                and type(thing.owner.live) is types.GeneratorType
                and (found := self.run_a_generator(thing.owner.live))
            ):
                return found
            return self.call_a_method(thing, arguments)
        if isinstance(thing, Named):
            module, _, name = thing.dotted.rpartition(".")
            return self.call_a_function(module, name, arguments)
        if thing.bases:
            return self._instance_of(thing, arguments)
        if wrapped := users_function_in(thing.live):
            if wrapped is thing.live:
                return self._without_a_source(wrapped, arguments)
            if hasattr(type(thing.live), "cache_info"):
                self.read(thing)
                with self.keeping_its_result():
                    return self.call(self.heap.value(wrapped), arguments)
            return self.call(self.heap.value(wrapped), arguments)
        if own := self.users_method(thing, "__call__"):
            return self.call(own, arguments)
        if own := self.users_method(thing, "forward"):
            hooks = (
                self.heap.items(table)
                for name in ("_forward_pre_hooks", "_forward_hooks")
                for table in self.heap.member(thing, name) or ()
            )
            self.call(union(*hooks), Arguments(((thing,),), rest=(Thing(),)))
            return self.call(own, arguments)
        return self._of_a_library(thing, arguments)

    def _read_its_keywords(self, partial: Partial) -> None:
        """A partial's keywords are a plain dictionary, which the script can change."""
        for table in self.heap.member(partial, "keywords") or ():
            self.read(table)

    def _without_a_source(self, function: types.FunctionType, arguments: Arguments) -> Value:
        """A notebook's function is taken to read and to change all that it is given or names."""
        named = self.heap.values(value for _, value in graph.names_used("", function))
        for thing in arguments.everything:
            self.read(thing)
        return self.call_a_function(
            "", function.__name__, arguments._replace(rest=union(arguments.rest, named))
        )

    def _of_a_library(self, thing: Thing, arguments: Arguments) -> Value:
        real = thing.live
        if is_a(real, weakref.ref):
            return self.heap.value(real())
        if type(real).__name__ == "ufunc":  # Its outputs may follow its inputs.
            for output in union(*arguments.positional[real.nin :]):
                self.change(output)
        is_a_function = (
            thing.is_live
            and not self.heap.is_users(thing)
            and isinstance(getattr(real, "__name__", None), str)
        )
        if not is_a_function:
            return self.call_a_method(Member(thing, "__call__"), arguments)
        owner_name = getattr(real, "__qualname__", "").rpartition(".")[0]
        first = [one for one in arguments.at(0) if owner_name in map(self.name_of_class, one.classes)]
        if first:  # as in `Dataset.__init__(self)` and `dict.update(self, ...)`
            return self.call(
                tuple(Member(one, real.__name__) for one in first),
                arguments._replace(positional=arguments.positional[1:]),
            )
        return self.call_a_function(live.module_of(real), real.__name__, arguments)

    def _instance_of(self, kind: Thing, arguments: Arguments) -> Value:
        if not is_users_class(kind):
            return self.call_a_function(kind.live.__module__, kind.live.__name__, arguments, kind)
        if self.is_past and self.heap.thing(sys.modules["torch"].nn.Module) in kind.bases:
            return (Thing(),)  # Building a model takes no sample, and may be most of a project's code.
        instance = Thing(classes=kind.bases)
        instance.is_container = any(one.live in (dict, list) for one in kind.bases)
        self.built_at[instance] = self.line
        if own := self.users_method(instance, "__init__"):
            self.call(own, arguments)
        else:  # a dataclass, or a library's constructor
            self.built(instance, next(one for one in kind.bases if one.live is not ABSENT), arguments)
            self.call(self.users_method(instance, "__post_init__"), given())
        return (instance,)

    def name_of_class(self, kind: Thing) -> str:
        return (
            texts.patterns_of(kind.fields.get("__name__", ()))[0]
            if kind.live is ABSENT
            else str(kind.live.__name__)
        )
