"""Finds the line that fills a growing object, and what the source does to empty it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import NamedTuple

from ..protocol import syntax
from ..protocol.calls import STORES
from ..protocol.parts import Bound, Site
from ..protocol.syntax import FUNCTIONS
from ..script.scopes import around, site_in, user_frames
from .holders import Held, Name

_DROPS = {"pop", "popleft", "popitem", "remove", "discard"}
_LOOPS = (ast.For, ast.While)


class _Statement(NamedTuple):
    file: str
    node: ast.stmt
    within: tuple[ast.AST, ...]  # outermost first

    @property
    def function(self) -> ast.AST | None:
        return next((one for one in reversed(self.within) if isinstance(one, FUNCTIONS)), None)

    @property
    def loops(self) -> list[ast.AST]:
        return [one for one in self.within if isinstance(one, _LOOPS)]

    @property
    def only_sets_up(self) -> bool:
        function = self.function
        return getattr(function, "name", "") in ("__init__", "setup") or not (function or self.loops)

    @property
    def site(self) -> Site:
        return site_in(self.file, self.node)


@functools.lru_cache(maxsize=32)
def _statements(file: str) -> list[_Statement]:
    def simple(node: ast.AST, within: tuple[ast.AST, ...]) -> Iterator[_Statement]:
        for child in ast.iter_child_nodes(node):
            if hasattr(child, "body") and not isinstance(child, ast.expr):
                yield from simple(child, (*within, child))
            elif isinstance(child, ast.stmt):
                yield _Statement(file, child, within)

    return list(simple(syntax.tree(file), ()))


def filling_line(held: Held) -> tuple[Site | None, Bound]:
    """While a batch is being taken. A library's object is known by the user's call of its owner."""
    frames = user_frames()
    running = [node for frame in frames for node in around(frame) if isinstance(node, _LOOPS)]
    files = [frame.f_code.co_filename for frame in frames] + [name.file for name in held.names]
    everything = [one for file in dict.fromkeys(filter(None, files)) for one in _statements(file)]
    *owners, name = held.names
    reach = _in_reach(name, everything)
    if name.line and running and not any(loop in one.within for one in reach for loop in running):
        return None, "limited"  # a variable of a function that each step calls anew
    stores = [one for one in reach if not one.only_sets_up and _fills(one, name, held.kind)]
    store = max(stores, key=lambda one: _fit(one, held, running), default=None)
    bound: Bound = _bound(store, reach, name, running) if store else "none"
    is_in_a_helper = store is not None and name.is_attribute and not store.loops
    is_graph = held.kind == "graph" or held.in_graphs
    if (store is None and held.kind in ("container", "cache")) or (is_in_a_helper and is_graph):
        method = getattr(store and store.function, "name", None)
        callers = held.names if store is None else owners
        store = next(filter(None, (_call_of(one, method, everything, held) for one in callers[::-1])), store)
    if store is None and held.kind == "graph" and owners:
        store = _call_of(owners[-1], None, everything, held)
    return (store.site if store else None), bound


def making_line(held: Held) -> Site | None:
    """The first assignment to its name."""
    name = held.names[-1]
    found = (one for one in _in_reach(name, _statements(name.file)) if _targets(one.node, name))
    return min((one.site for one in found), key=lambda site: site["line"], default=None)


def _in_reach(name: Name, statements: list[_Statement]) -> list[_Statement]:
    if name.is_attribute:
        return statements
    own = [one for one in statements if one.file == name.file]
    if not name.line:
        return own
    return [one for one in own if any(_spans(outer, name.line) for outer in one.within)]


def _spans(node: ast.AST, line: int) -> bool:
    return isinstance(node, FUNCTIONS) and node.lineno <= line <= (node.end_lineno or 0)


def _is_named(node: ast.AST, name: Name) -> bool:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "attr" if name.is_attribute else "id", None) == name.word


def _mentions(node: ast.AST, name: Name) -> bool:
    return any(_is_named(one, name) for one in ast.walk(node))


def _targets(node: ast.stmt, name: Name) -> list[ast.expr]:
    whole = (
        [node.target] if isinstance(node, (ast.AugAssign, ast.AnnAssign)) else getattr(node, "targets", [])
    )
    return [part for one in whole for part in getattr(one, "elts", [one]) if _is_named(part, name)]


def _methods(node: ast.stmt, name: Name) -> set[str]:
    called = (one.func for one in ast.walk(node) if isinstance(one, ast.Call))
    return {one.attr for one in called if isinstance(one, ast.Attribute) and _is_named(one.value, name)}


def _trims(node: ast.stmt, name: Name) -> bool:
    """As `del kept[0]`, `kept.pop(0)` and `kept = kept[-100:]` do."""
    if isinstance(node, ast.Delete):
        return any(isinstance(one, ast.Subscript) for one in _targets(node, name))
    value = getattr(node, "value", None)
    is_slice = isinstance(value, ast.Subscript) and isinstance(value.slice, ast.Slice)
    return bool(_methods(node, name) & _DROPS or (is_slice and _targets(node, name)))


def _fills(statement: _Statement, name: Name, kind: str) -> bool:
    node = statement.node
    if any(map(STORES.fullmatch, _methods(node, name))) or (
        isinstance(node, ast.AugAssign) and _targets(node, name)
    ):
        return True
    if not isinstance(node, ast.Assign) or not (targets := _targets(node, name)) or _trims(node, name):
        return False
    if "detach" in ast.unparse(node.value) and kind == "graph":
        return False
    if _mentions(node.value, name):
        return True
    if kind == "container":
        return any(isinstance(one, ast.Subscript) for one in targets)
    return kind == "graph" and _is_carried_over(statement, name)


def _is_carried_over(statement: _Statement, name: Name) -> bool:
    """Whether a step reads it before it sets it, as with a recurrent state."""
    scope = statement.loops[-1] if statement.loops else statement.function
    uses = [one for one in ast.walk(scope) if _is_named(one, name)] if scope else []
    first = min(uses, key=lambda one: getattr(one, "lineno", 0), default=None)
    is_computed = any(isinstance(one, ast.Name) for one in ast.walk(getattr(statement.node, "value")))  # noqa: B009
    return isinstance(getattr(first, "ctx", None), ast.Load) and is_computed


def _keys_named(node: ast.stmt, held: Held) -> int:
    words = (one.value for one in ast.walk(node) if isinstance(one, ast.Constant))
    return sum(f"[{word!r}]" in held.path for word in words if isinstance(word, str))


def _fit(statement: _Statement, held: Held, running: list[ast.For | ast.While]) -> tuple[int, ...]:
    name, node = held.names[-1], statement.node
    return (
        _keys_named(node, held),
        sum(loop in statement.within for loop in running),
        statement.file == name.file,
        isinstance(node, ast.AugAssign) or _mentions(getattr(node, "value", None) or node, name),
    )


def _empties(statement: _Statement, name: Name, store: _Statement) -> bool:
    node = statement.node
    if statement is store or statement.only_sets_up or isinstance(node, ast.AugAssign):
        return False
    if _methods(node, name) & {"clear", "detach_"}:
        return True
    targets = _targets(node, name)
    if any(isinstance(one, ast.Subscript) and not isinstance(one.slice, ast.Slice) for one in targets):
        return isinstance(getattr(node, "value", None), (ast.Constant, ast.List)) and not _is_first(statement)
    return bool(targets) and not _is_first(statement)


def _is_first(statement: _Statement) -> bool:
    """Under `if state is None`, or `if key not in table`."""
    tests = (one.test for one in statement.within if isinstance(one, ast.If))
    return any(isinstance(node, (ast.Is, ast.NotIn)) for test in tests for node in ast.walk(test))


def _has_a_limit(store: _Statement, name: Name) -> bool:
    """It is filled only while a count is below something, or at an index that wraps round."""
    tests = [one.test for one in store.within if isinstance(one, ast.If)]
    is_below = any(isinstance(node, (ast.Lt, ast.LtE)) for test in tests for node in ast.walk(test))
    measures = any(f"len({name.word}" in ast.unparse(test).replace("self.", "") for test in tests)
    wraps = any(isinstance(node, ast.Mod) for one in _targets(store.node, name) for node in ast.walk(one))
    return is_below or measures or wraps


def _bound(
    store: _Statement, reach: list[_Statement], name: Name, running: list[ast.For | ast.While]
) -> Bound:
    if _has_a_limit(store, name) or any(_trims(one.node, name) for one in reach):
        return "limited"
    bound: Bound = "none"
    for one in (one for one in reach if _empties(one, name, store)):
        tests = [outer.test for outer in one.within if isinstance(outer, ast.If)]
        in_each_step = bool(running) and running[-1] in one.loops and running[-1] in store.loops
        if in_each_step or (tests and one.function is store.function and one.loops == store.loops):
            return "limited"
        if one.loops or name.is_attribute or _is_called_in_a_loop(one, running):
            bound = "pass"
    return bound


def _is_called_in_a_loop(statement: _Statement, running: list[ast.For | ast.While]) -> bool:
    function = statement.function
    return function is not None and any(not _spans(function, loop.lineno) for loop in running)


def _call_of(name: Name, method: str | None, statements: list[_Statement], held: Held) -> _Statement | None:
    """Where the object is called, is told to store something, or is handed to a function."""

    def uses(call: ast.Call) -> bool:
        if isinstance(call.func, ast.Attribute) and _is_named(call.func.value, name):
            return call.func.attr == method if method else bool(STORES.fullmatch(call.func.attr))
        is_handed = name is held.names[-1] and any(_is_named(one, name) for one in call.args[:-1])
        is_called = _is_named(call.func, name) and name.word != "self"
        return not method and (is_called or is_handed)

    found = [
        one
        for one in _in_reach(name, statements)
        if not one.only_sets_up
        and any(isinstance(node, ast.Call) and uses(node) for node in ast.walk(one.node))
    ]
    return max(found, key=lambda one: _keys_named(one.node, held), default=None)
