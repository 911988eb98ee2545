"""Finds the line at which a loop keeps its batches."""

from __future__ import annotations

import ast

from ..protocol.calls import STORES
from ..protocol.parts import Site
from ..protocol.syntax import last_name, names_in, nodes_of
from .scopes import Around, site_in

_EMPTIES = {"clear", "pop", "popleft"}
_COPIES = {"clone", "tolist", "item", "copy", "sum", "mean", "len", "size", "shape", "int", "float"}


def keeping_line(places: list[Around]) -> Site | None:
    """Where the loop stores a batch, or a part of one, without copying it."""
    for place in places:
        for loop in place.of_a_pass:
            batch = names_in(loop.target) if isinstance(loop, ast.For) else set()
            emptied = _emptied_in(loop)
            for node in nodes_of([loop]):
                if isinstance(node, ast.Assign):
                    takes = isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") == "next"
                    if isinstance(node.targets[0], ast.Subscript) and _hands_on(node.value, batch):
                        return site_in(place.scope.file, node)
                    if takes or (not isinstance(node.value, ast.Call) and _hands_on(node.value, batch)):
                        batch |= names_in(node.targets[0])
                elif isinstance(node, ast.Call) and STORES.fullmatch(getattr(node.func, "attr", "")):
                    is_emptied = ast.unparse(getattr(node.func, "value", node)) in emptied
                    if not is_emptied and any(_hands_on(one, batch) for one in node.args):
                        return site_in(place.scope.file, node)
                elif isinstance(node, ast.AugAssign) and _hands_on(node.value, batch):
                    return site_in(place.scope.file, node)
    return None


def _emptied_in(loop: ast.stmt) -> set[str]:
    stored = (one for one in nodes_of([loop]) if isinstance(getattr(one, "ctx", None), ast.Store))
    clears = (one for one in nodes_of([loop]) if isinstance(one, ast.Attribute) and one.attr in _EMPTIES)
    return {*map(ast.unparse, stored), *(ast.unparse(one.value) for one in clears)}


def _hands_on(node: ast.expr, batch: set[str]) -> bool:
    if isinstance(node, ast.IfExp):
        return _hands_on(node.body, batch) or _hands_on(node.orelse, batch)
    words = set(map(last_name, ast.walk(node)))
    computes = any(isinstance(one, (ast.BinOp, ast.Compare)) for one in ast.walk(node))
    return bool(names_in(node) & batch) and not computes and not words & _COPIES
