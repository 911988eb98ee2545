"""Parses the user's files, and tells what a syntax tree says by itself."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from collections.abc import Iterable, Iterator

from . import calls

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef)
_INDEXERS = ("loc", "iloc", "at", "iat", "values")


def parse(text: str) -> ast.Module | None:
    """Returns None for what this Python cannot parse, which the script's own may be able to."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def text_of(file: str) -> str:
    return "".join(linecache.getlines(file))


@functools.cache
def tree(file: str) -> ast.Module:
    """Returns an empty one where the source is gone, or cannot be parsed."""
    return parse(text_of(file)) or ast.Module([], [])


@functools.lru_cache(maxsize=1024)
def place_of(file: str, line: int) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Returns the body of the line's function or module, and its statements there, outermost first."""
    module = tree(file)
    body, around = module.body, list[ast.stmt]()
    for node in ast.walk(module):
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0):
            if isinstance(node, FUNCTIONS):
                body, around = node.body, []
            else:
                around.append(node)
    return body, around


def last_name(node: ast.AST | None) -> str:
    """Returns `b` for both `b` and `a.b`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def called_name(call: ast.AST) -> str:
    return last_name(getattr(call, "func", None))


def names_in(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}


def nodes_of(statements: Iterable[ast.AST], leaving_out: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """Yields them and their parts in the order of the text. A definition does not run where it stands."""
    for node in statements:
        if not isinstance(node, leaving_out):
            yield node
            yield from nodes_of(ast.iter_child_nodes(node), leaving_out)


def in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """Yields its nodes in the order of the text, without the insides of its functions and classes."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, SCOPES):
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
