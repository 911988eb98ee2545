"""Follows a framework's training loop: its hooks, each at the time that its name gives."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from itertools import filterfalse
from typing import NamedTuple

from ..libraries import FRAMEWORKS
from . import live
from .access import ENTRIES
from .fetches import IS_A_HOOK, Fetches, Fetching
from .heap import users_function_in
from .things import Arguments, Code, Member, Partial, Thing, Value, union

_AT_THE_START = re.compile(
    r"setup|prepare_data|configure_\w+|create_\w+|\w*load\w*_(checkpoint|dict)|on_(init|sanity)\w*|(on|before)_(fit|train|run)(_start|_begin)?|fit|train|run"
)
_AT_THE_END = re.compile(
    r"teardown|on_exception|(on_(fit|train)_end|after_(train|run))|(on_)?(test|predict)\w*"
)
_VALIDATES = re.compile(r"\w*(validation|val_|evaluat|prediction)\w*|on_save|on_save_checkpoint")
_BETWEEN_PASSES = re.compile(r"\w*(epoch|dataloader|sampler)\w*")
_ONLY_EVALUATES = ("validate", "test", "predict", "evaluate")
_FRESH = re.compile(r"\w*batch\w*|outputs?|inputs?|loss|logs|metrics|checkpoint|x")
_STORED_AS = {"pl_module": "_lightning_module"}


class Hook(NamedTuple):
    name: str
    function: Thing


class Trainers(Fetches):
    methods_under_way: Collection[str] = ()  # of the library whose loop has begun

    def run_a_trainer(
        self, root: Thing, call: str, given_to_it: Value, under_way: Fetching | None = None
    ) -> None:
        """`under_way` is the loader of a loop that has begun, whose first hooks are over."""
        if root in self.running or self.is_fetching:
            return
        self.running.add(root)
        hooks, only_evaluates = list(self._hooks(root)), call in _ONLY_EVALUATES
        stages: dict[str, list[Hook]] = {"start": [], "between": [], "pass": [], "end": []}
        for hook in hooks:
            if not only_evaluates:
                stages[self._stage_of(hook.name, root)].append(hook)
            elif _VALIDATES.fullmatch(hook.name) or hook.name.startswith(("setup", call, f"on_{call}")):
                stages["between"].append(hook)
        sources = (
            [] if under_way else list(self.users_parts(Thing(holds=given_to_it) if only_evaluates else root))
        )
        self._run_hooks([] if under_way else stages["start"], root)
        for _ in range(2):
            handed = self._run_hooks(stages["between"], root)
            loaders = union(
                self._loaders_in((*sources, *self.users_parts(Thing(holds=handed)))),
                [under_way.loader] if under_way else [],
            )
            mark = len(self.ledger.under_way)
            for loader in loaders:
                self.fetch(loader)
                self.ledger.under_way.append(self.fetching_of(loader))
            self._run_hooks(stages["pass"], root)
            del self.ledger.under_way[mark:]
            for loader in loaders:
                self.fetch(loader)
        self._run_hooks(stages["end"], root)
        self.running.remove(root)

    def _loaders_in(self, parts: Value) -> Iterator[Thing]:
        """A trainer that is given a dataset builds the loader itself."""
        for part in parts:
            if self.is_a_loader(part):
                yield part
            elif self.heap.is_a(part, "Dataset"):
                loader = Thing()
                loader.fields["dataset"] = (part,)
                yield loader

    def _hooks(self, root: Thing) -> Iterator[Hook]:
        """A trainer holds the collator too, but only a fetch calls that."""
        in_workers = self.run_in_workers()
        for part in filterfalse(self._is_the_loop_itself, (root, *self.users_parts(root))):
            if self.heap.is_users(part) and not (
                self.is_a_loader(part) or self.heap.is_a(part, "Dataset") or self.heap.is_a(part, "Sampler")
            ):
                yield from (
                    Hook(name, one)
                    for name in self.overrides(part)
                    if name not in ENTRIES[:4] and not (name == "__call__" and part in in_workers)
                    for one in self.users_method(part, name)
                )
            elif isinstance(part, (Code, Partial)) or users_function_in(part.live):
                name = self._held_as(root, part)
                if name or part not in in_workers:
                    yield Hook(name, part)

    def _is_the_loop_itself(self, part: Thing) -> bool:
        """A library may hold its own running method in a partial, as the Trainer of transformers does."""
        called = part.function if isinstance(part, Partial) else ()
        return any(isinstance(one, Member) and one.name in self.methods_under_way for one in called)

    def _held_as(self, root: Thing, function: Thing) -> str:
        """Returns the name under which a library keeps it, as a LambdaCallback does, or else its own."""
        for holder in self.heap.reach(root):
            for name, held in live.attributes_of(holder.live).items():
                if held is function.live and IS_A_HOOK.fullmatch(name):
                    return name
        return ""

    def _stage_of(self, name: str, root: Thing) -> str:
        """A hook whose name does not say otherwise may run at any step."""
        if _AT_THE_START.fullmatch(name):
            return "start"
        if _VALIDATES.fullmatch(name) and "dataloader" not in name:
            return "pass" if self._validates_in_a_pass(root) else "between"
        return (
            "end" if _AT_THE_END.fullmatch(name) else "between" if _BETWEEN_PASSES.fullmatch(name) else "pass"
        )

    def _validates_in_a_pass(self, root: Thing) -> bool:
        for name, between in filter(None, (framework.validation_option for framework in FRAMEWORKS)):
            for holder in self.heap.holders(root, name):
                if stored := live.stored_in(holder.live, name):
                    return str(getattr(stored[0], "value", stored[0])) not in between
        return True

    def _run_hooks(self, hooks: list[Hook], root: Thing) -> Value:
        found = []
        for hook in hooks:
            inner = hook.function.function[0] if isinstance(hook.function, Partial) else hook.function
            code = self.heap.value(users_function_in(inner.live)) or (inner,)
            parameters = [
                one.arg
                for part in code
                if isinstance(part, Code)
                for one in ast.walk(part.definition.args)
                if isinstance(one, ast.arg)
            ]
            named = {name: self._argument_for(name, hook, root) for name in parameters if name != "self"}
            with self.having(outer=None):
                found.append(self.call((hook.function,), Arguments(named=named)))
        return union(*found)

    def _argument_for(self, name: str, hook: Hook, root: Thing) -> Value:
        if _FRESH.fullmatch(name) or hook.name in ENTRIES:
            return (Thing(),)
        spelling = _STORED_AS.get(name, name)
        stored = (self.heap.member(one, spelling) or () for one in self.heap.holders(root, spelling))
        return union(*stored) or (Member(root, name),)
