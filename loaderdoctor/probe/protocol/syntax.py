"""What a syntax tree says by itself: the names that it binds, and the values that it changes in place."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from . import calls

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_INDEXERS = ("loc", "iloc", "at", "iat", "values")


def called_name(call: ast.AST) -> str:
    function = getattr(call, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """Yields its nodes in the order of the text, without the insides of its functions and classes."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, _SCOPES):
            yield from in_scope(child)


def bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, ast.arg):
        return [node.arg]
    name = getattr(node, "name", None)  # of a definition, an exception or a pattern
    return [name] if isinstance(name, str) else []


@functools.lru_cache(maxsize=4096)
def locals_of(function: ast.AST) -> set[str]:
    nodes = list(in_scope(function))
    declared = {name for one in nodes if isinstance(one, (ast.Global, ast.Nonlocal)) for name in one.names}
    return {name for one in nodes for name in bound_by(one)} - declared


def switched_on(call: ast.Call) -> set[str]:
    """Returns the names of its keyword arguments, apart from those that are spelt as False or None."""
    return {one.arg for one in call.keywords if one.arg and getattr(one.value, "value", True)}


def changed_in_place(node: ast.AST) -> Iterator[ast.expr]:
    """Yields the values that this one node is known to change."""
    if isinstance(node, (ast.Subscript, ast.Attribute)) and not isinstance(node.ctx, ast.Load):
        yield node.value
    elif isinstance(node, ast.AugAssign):
        yield node.target
    elif isinstance(node, ast.Call):
        name, keywords = called_name(node), switched_on(node)
        if isinstance(node.func, ast.Attribute) and calls.changes_its_object(name, keywords):
            yield node.func.value
        if calls.changes_its_first_argument(name, keywords):
            yield from node.args[:1]
        yield from (one.value for one in node.keywords if one.arg in calls.OUTPUTS)


def holder_of(node: ast.expr) -> ast.expr:
    """Returns `a.b` for `a.b[i].iloc[j]`."""
    while isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr in _INDEXERS):
        node = node.value
    return node
