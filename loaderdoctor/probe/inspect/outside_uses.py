"""Searches the source for what no short run reaches, such as a curriculum that begins at step 450.

It starts from the loops that are under way, and follows their calls with the values that the names have now.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from ..protocol.marks import is_user_file
from ..protocol.parts import OutsideUse, Use
from . import graph, script_text
from .fetch_reach import FetchReach
from .scopes import Around, Scope, is_getattr, items_of, nodes_of, site_in, value_of

_MUTATORS = {"append", "extend", "insert", "add", "update", "pop", "remove", "clear", "sort", "reverse"}
_NAMES_DATA = re.compile(r"data|\bds\b|_ds\b|_set\b|loader|transform|augment|collat|sampler", re.IGNORECASE)
_HOOKS: dict[Use, re.Pattern[str]] = {
    "writes in a pass": re.compile(r"training_step|on_(train_batch|step|substep|log|before|after)\w*"),
    "writes between passes": re.compile(r"on_\w*(epoch|validation|evaluate|save)\w*"),
}
_DEPTH = 4
_MOST, _MOST_INSTANCES = 64, 8
_MOST_TURNS, _TURNS_IN_ALL = 32, 2000


def find(roots: dict[str, Any], sampler: Any, places: list[Around]) -> list[OutsideUse]:
    # The sampler stays in the loop's process. Workers only make it run some batches ahead.
    of_fetches, with_sampler = (_Search(FetchReach(one)) for one in (roots, {**roots, "sampler": sampler}))
    found: dict[tuple[bool, str], OutsideUse] = {}
    regions: list[tuple[Use, Scope, list[ast.stmt]]] = [
        *(("writes in a pass", place.scope, place.of_a_pass) for place in places),
        *_framework_hooks(),
        *(("writes between passes", place.scope, place.of_the_run + place.later) for place in places),
        *(("reads", place.scope, place.body) for place in places),
    ]
    for use, scope, statements in regions:
        search = with_sampler if use == "writes in a pass" else of_fetches
        for node, name in search.uses(statements, scope, use == "reads"):
            site = site_in(scope.file, node)
            found.setdefault((use == "reads", name), OutsideUse(use=use, name=name, site=site))
    return list(found.values())[:_MOST]


def _framework_hooks() -> Iterator[tuple[Use, Scope, list[ast.stmt]]]:
    modules = [module for module in list(sys.modules.values()) if graph.is_users(module)]
    kinds = {one for module in modules for one in vars(module).values() if issubclass(type(one), type)}
    for kind in filter(graph.is_users, kinds):
        for name, method in vars(kind).items():
            for use, pattern in _HOOKS.items():
                if pattern.fullmatch(name) and (definition := _definition(method)):
                    for names in [{"self": one} for one in _instances(kind)] or [{}]:
                        yield (
                            use,
                            Scope(names, method.__globals__, method.__code__.co_filename),
                            definition.body,
                        )


def _instances(kind: type) -> list[Any]:
    return [one for one in gc.get_objects() if issubclass(type(one), kind)][:_MOST_INSTANCES]


def _definition(function: Any) -> ast.FunctionDef | None:
    if type(function) is not types.FunctionType or not is_user_file(function.__code__.co_filename):
        return None
    code = function.__code__
    definitions = (
        node
        for node in ast.walk(script_text.tree(code.co_filename))
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name
    )
    return next((node for node in definitions if (node.end_lineno or 0) >= code.co_firstlineno), None)


class _Search:
    def __init__(self, reach: FetchReach) -> None:
        self._reach = reach
        self._turns_left = _TURNS_IN_ALL  # loops within loops multiply

    def uses(
        self, statements: list[ast.stmt], scope: Scope, reads: bool, depth: int = 0
    ) -> Iterator[tuple[ast.AST, str]]:
        nodes = list(nodes_of(statements))
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        for node in nodes:
            if name := self._read(node, scope) if reads else self._written(node, scope, declared, depth):
                yield node, name
            elif isinstance(node, ast.Call) and depth < _DEPTH and (called := _called(node, scope)):
                yield from ((node, name) for _, name in self.uses(*called, reads, depth + 1))
            for body, names in _turns(node, scope) if self._turns_left > 0 else ():
                self._turns_left -= 1
                yield from self.uses(body, scope._replace(f_locals=names), reads, depth)
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):  # an alias
                value = value_of(node.value, scope)
                if value is not None and value_of(node.targets[0], scope) is None:
                    scope.f_locals[node.targets[0].id] = value

    def _read(self, node: ast.AST, scope: Scope) -> str | None:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            is_data = not callable(value_of(node, scope))
            return node.attr if is_data and self._reach.holds(value_of(node.value, scope)) else None
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            is_data = not isinstance(value_of(node, scope), (type, types.ModuleType, types.FunctionType))
            return node.id if is_data and self._reach.reads_global(scope.f_globals, node.id) else None
        return None

    def _written(self, node: ast.AST, scope: Scope, declared: set[str], depth: int) -> str | None:
        reach = self._reach
        if isinstance(node, ast.Call):
            return self._written_by_call(node, scope)
        if isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return None
        if isinstance(node, ast.Attribute):
            return ast.unparse(node) if self._is_read(node.value, node.attr, scope) else None
        if isinstance(node, ast.Subscript):
            is_read = reach.reads_item(value_of(node.value, scope), value_of(node.slice, scope))
            return ast.unparse(node.value) if is_read else None
        if not isinstance(node, ast.Name):
            return None
        if node.id in declared or "__name__" in scope.f_locals:  # the second holds at a module's top level
            return node.id if reach.reads_global(scope.f_globals, node.id) else None
        return node.id if not depth and reach.reads_local(scope.file, node.id) else None

    def _is_read(self, holder: ast.expr, name: str, scope: Scope) -> bool:
        value = value_of(holder, scope)
        if value is None or isinstance(value, property):
            return bool(_NAMES_DATA.search(ast.unparse(holder))) and self._reach.has_attribute(name)
        return self._reach.reads_attribute(value, name)

    def _written_by_call(self, call: ast.Call, scope: Scope) -> str | None:
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if name == "setattr" and len(call.args) == 3:
            attribute = value_of(call.args[1], scope)
            if not isinstance(attribute, str):
                return ast.unparse(call.args[0]) if self._reach.holds(value_of(call.args[0], scope)) else None
            return attribute if self._is_read(call.args[0], attribute, scope) else None
        if name == "shuffle" and call.args:
            changed = call.args[0]
        elif isinstance(call.func, ast.Attribute):
            changed = call.func.value
            if name.startswith("set_") and value_of(changed, scope) is None:
                return ast.unparse(changed) if self._is_read(changed, name[4:], scope) else None
            # A library's own set_epoch is seen at work in the rehearsal's second round.
            if name not in _MUTATORS and not re.fullmatch(r"[a-z]\w*_|set_(?!epoch)\w+", name):
                return None
        else:
            return None
        value = value_of(changed, scope)
        is_plain = not graph.is_users(type(value))  # a method of the user's own is followed instead
        return ast.unparse(changed) if is_plain and self._reach.holds(value) else None


def _turns(node: ast.AST, scope: Scope) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """A loop's body, once for each of the user's hooks or transforms that it goes through."""
    loop: ast.For | ast.comprehension
    body: list[Any]
    if isinstance(node, ast.For):
        loop, body = node, node.body
    elif isinstance(node, (ast.ListComp, ast.GeneratorExp)):
        loop, body = node.generators[0], [node.elt]
    else:
        return
    target = loop.target.elts[-1] if isinstance(loop.target, ast.Tuple) and loop.target.elts else loop.target
    for item in items_of(loop.iter, scope, _MOST_TURNS):
        if isinstance(target, ast.Name) and not isinstance(item, graph.SCALARS):
            yield body, {**scope.f_locals, target.id: item}


def _called(call: ast.Call, scope: Scope) -> tuple[list[ast.stmt], Scope] | None:
    """The body of the user's function, with its arguments."""
    function, values = value_of(call.func, scope), [value_of(one, scope) for one in call.args]
    if isinstance(call.func, ast.Attribute):
        values[:0] = _as_self(function, value_of(call.func.value, scope))
    elif is_getattr(call.func):
        values[:0] = _as_self(function, value_of(call.func.args[0], scope))
    if type(function) is functools.partial:
        values[:0], function = function.args, function.func
    if type(function) is types.MethodType:
        values[:0], function = [function.__self__], function.__func__
    elif graph.is_users(type(function)):
        function, values = type(function).__call__, [function, *values]
    definition = _definition(function)
    if definition is None:
        return None
    code = function.__code__
    names = dict(zip(code.co_varnames[: code.co_argcount], values))
    names.update({one.arg: value_of(one.value, scope) for one in call.keywords if one.arg})
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it has no value yet
            names[name] = cell.cell_contents
    return definition.body, Scope(names, function.__globals__, code.co_filename)


def _as_self(function: Any, holder: Any) -> list[Any]:
    """A function that an object merely stores is not its method."""
    is_method = any(one is function for kind in type(holder).__mro__ for one in vars(kind).values())
    return [holder] if is_method and type(function) is types.FunctionType else []
