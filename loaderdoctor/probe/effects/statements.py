"""Runs the user's statements: each branch once, and each loop at least twice."""

from __future__ import annotations

import ast
import functools
import importlib.util
from collections.abc import Callable
from typing import Any

from ..protocol.syntax import called_name, last_name, locals_of
from ..values.kinds import is_a
from . import live
from .expressions import REPORTS
from .functions import Functions
from .things import UNKNOWN, Arguments, Code, Lazy, Scope, Text, Thing, Value, given, union

_MOST_TURNS = 8
_ROLES = ("property", "cached_property", "staticmethod", "classmethod")
_ONLY_WRAP = (
    *_ROLES,
    "wraps",
    "no_grad",
    "inference_mode",
    "contextmanager",
    "lru_cache",
    "cache",
    "dataclass",
)


class Statements(Functions):
    def branches(self, *works: Callable[[], object]) -> None:
        """One of them runs."""
        found = []
        for work in works:
            mark = self.heap.mark()
            work()
            found.append(self.heap.undo(mark))
        self.heap.merge(found)

    def repeat(self, turn: Callable[[], object]) -> None:
        """The second turn shows what the first has led to. More follow while they reach new objects."""
        mark, frame = len(self.ledger.under_way), self.frame
        reached: set[Thing] = set()
        for number in range(_MOST_TURNS):
            frame.loop_marks.append(self.heap.mark())
            left_before = len(frame.left_early)
            turn()
            ends = [{}, self.heap.undo(frame.loop_marks.pop()), *frame.left_early[left_before:]]
            del frame.left_early[left_before:]
            self.heap.merge(ends)
            now = {one for end in ends for _, value in end.values() for one in value if one.is_live}
            if number and now <= reached:
                break
            reached |= now
        del self.ledger.under_way[mark:]

    def _Return(self, node: ast.Return) -> None:
        self.frame.returned.append(self.evaluate(node.value))

    def _Continue(self, node: ast.stmt) -> None:
        if self.frame.loop_marks:
            self.frame.left_early.append(self.heap.stores_since(self.frame.loop_marks[-1]))

    _Break = _Continue

    def _Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target] * bool(node.value)
        operands = [node.value.left, node.value.right] if isinstance(node.value, ast.BinOp) else []
        counts = self.is_fetching and any(ast.unparse(one) == ast.unparse(targets[0]) for one in operands)
        with self.having(is_only_counting=counts):
            value = self.evaluate(node.value)
            for target in targets:
                if not self._holds_already(target, node.value):
                    self.assign(target, value)

    _AnnAssign = _Assign

    def _holds_already(self, target: ast.expr, value: ast.expr | None) -> bool:
        """Whether a line such as `config.size = 32` only says again what holds now."""
        if not (isinstance(target, ast.Attribute) and isinstance(value, ast.Constant)):
            return False
        holders = self.evaluate(target.value, True)
        now = [
            repr(live.config_value(found))
            for one in holders
            if one.is_live and target.attr not in one.fields
            for found in live.stored_in(one.live, target.attr)
            if live.is_a_number(live.config_value(found))
        ]
        return bool(holders) and now == [repr(value.value)] * len(holders)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        added = self.evaluate(node.value)
        with self.having(
            is_only_counting=not isinstance(node.target, ast.Name)
            or self.scope_of(node.target.id) not in self.frame.place.scopes[:1],
            target=node.target,
        ):
            before = self.evaluate(node.target, True)
            after = self.combine(before, node.op, added)
            changed = [
                one for one in before if not isinstance(one, Text) and not is_a(one.live, (tuple, frozenset))
            ]
            for thing in changed:
                if thing.is_container:
                    self.call(
                        self.attribute(thing, "update" if self.is_a_mapping(thing) else "extend"),
                        given(added),
                    )
                elif not self.is_a_copy(thing):
                    self.change(thing)
                    self.change_its_tensors(thing)
            self.assign(
                node.target,
                union(changed, after),
                is_in_place=bool(changed)
                and len(changed) == len(before)
                and all(one.is_live for one in changed),
            )

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, ())

    def assign(self, target: ast.expr, value: Value, is_in_place: bool = False) -> None:
        """`is_in_place` says that the target gets back the very object that it held."""
        if isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, (self.heap.made(list, value),))
        elif isinstance(target, ast.Name):
            if not is_in_place:
                self.set_variable(target.id, value, target)
        elif isinstance(target, ast.Attribute):
            holders = self.evaluate(target.value, True)
            with self.having(target=target):
                for thing in () if is_in_place else holders:
                    self.set_attribute(
                        thing, self.private(target.attr), value, len(holders) == 1 and not self.is_past
                    )
        elif isinstance(target, ast.Subscript):
            holders, index = self.evaluate(target.value, True), self.index_of(target)
            with self.having(target=target.value):
                for thing in holders:
                    self.set_item(
                        self.narrowed(thing, target.slice),
                        index,
                        value,
                        len(holders) == 1 and not self.is_past,
                    )

    def set_variable(self, name: str, value: Value, target: ast.AST) -> None:
        variables = self.scope_of(name).variables
        with self.having(target=target):
            self.store(variables, name, value, replaces=not (self.is_past and variables.is_live))

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        is_in_order = not any(isinstance(one, ast.Starred) for one in targets)
        rows = [
            one
            for one in value
            if is_in_order
            and one.is_container
            and not self.is_a_mapping(one)
            and not is_a(one.live, (set, frozenset))
        ]
        others = self.all_elements(tuple(one for one in value if one not in rows))
        for number, target in enumerate(targets):
            self.assign(target, union(others, *(self.entries(one, [number]) for one in rows)))

    def _If(self, node: ast.If) -> None:
        only_reports = not node.orelse and all(
            REPORTS.fullmatch(called_name(getattr(one, "value", one))) for one in node.body
        )
        with self.having(is_only_counting=only_reports):
            self.test(node.test)
        self.branches(lambda: self.run(node.body), lambda: self.run(node.orelse))

    def _Match(self, node: Any) -> None:
        subject = self.evaluate(node.subject)
        self.read_all(subject)

        def run_case(case: Any) -> None:
            for name in filter(None, (getattr(one, "name", None) for one in ast.walk(case.pattern))):
                self.set_variable(name, union(subject, *map(self.heap.items, subject)), case)
            self.test(case.guard)
            self.run(case.body)

        self.branches(*(functools.partial(run_case, case) for case in node.cases), lambda: None)

    def _For(self, node: ast.For) -> None:
        sources, mark = self.evaluate(node.iter, True), len(self.ledger.under_way)

        def turn() -> None:
            self.assign(node.target, self.take(sources))
            self.run(node.body)

        self.repeat(turn)
        del self.ledger.under_way[mark:]
        self.run(node.orelse)

    _AsyncFor = _For

    def _While(self, node: ast.While) -> None:
        def turn() -> None:
            self.test(node.test)
            self.run(node.body)

        self.repeat(turn)
        self.run(node.orelse)

    def _With(self, node: ast.With) -> None:
        managers = [self.evaluate(one.context_expr) for one in node.items]
        for item, value in zip(node.items, managers):
            entered = union(*(self._through(one, "__enter__") for one in value))
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
        self.run(node.body)
        self.leave(union(*managers))

    _AsyncWith = _With

    def leave(self, managers: Value) -> None:
        for manager in managers:
            self._through(manager, "__exit__")

    def _through(self, manager: Thing, method: str) -> Value:
        if isinstance(manager, Lazy):  # from `contextlib.contextmanager`
            return union(manager.produce(), (manager,))
        own = self.users_method(manager, method)
        return self.call(own, Arguments(rest=UNKNOWN)) if own else (manager,)

    def _Try(self, node: ast.Try) -> None:
        self.branches(lambda: self.run(node.body + node.orelse), *([lambda: None] * bool(node.handlers)))
        self.after_a_try(node)

    _TryStar = _Try

    def after_a_try(self, node: ast.Try) -> None:
        self.branches(*(functools.partial(self.run, one.body) for one in node.handlers), lambda: None)
        self.run(node.finalbody)

    def _is_defined_already(self, name: str) -> bool:
        return self.is_past and bool(self.heap.member(self.scope_of(name).variables, name))

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if self._is_defined_already(node.name):
            return
        value = self._Lambda(node)
        for decorator in reversed(node.decorator_list):
            name = called_name(decorator) or last_name(decorator)
            if name in _ROLES and isinstance(value[0], Code):
                value[0].role = name
            elif name == "setter":
                return
            elif name not in _ONLY_WRAP:
                value = self.call(self.evaluate(decorator), given(value)) or value
        self.set_variable(node.name, value, node)

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> None:
        if self._is_defined_already(node.name):
            return
        kind, outer = Thing(), self.frame.place
        bases = union(*(one.bases for base in node.bases for one in self.evaluate(base)))
        kind.bases = (kind, *(one for one in bases if one.live is not object), self.heap.thing(object))
        kind.fields["__name__"] = self.heap.texts([node.name])
        self.frame.place = outer._replace(scopes=(Scope(locals_of(node), kind, {}), *outer.scopes))
        self.run(node.body)
        self.frame.place = outer
        for method in union(*kind.fields.values()):
            if isinstance(method, Code):
                method.place = outer._replace(class_name=node.name)
        self.set_variable(node.name, (kind,), node)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            self.set_variable(alias.asname or name, (self.imported(name),), node)

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        package = "".join(
            live.stored_in(self.frame.place.module.live, "__package__")[0] or ""
            for _ in range(bool(node.level))
        )
        module = self.imported(
            importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            if package or not node.level
            else "?"
        )
        for alias in node.names:
            if not self._is_defined_already(alias.asname or alias.name):
                self.set_variable(alias.asname or alias.name, self.attribute(module, alias.name), node)
