"""Finds the statements by which one turn of a loop can miss its backward pass."""

import ast
from collections.abc import Iterator

from loaderdoctor.probe.protocol.syntax import SCOPES, called_name
from loaderdoctor.record.base import Location
from loaderdoctor.source.project import Project


def skips_in(loop: Location) -> list[Location]:
    project = Project([loop.file], [])
    nodes = ast.walk(project.module(loop.file) or ast.Pass())
    for found in (one for one in nodes if isinstance(one, ast.For) and one.lineno == loop.line):
        backward = [
            one.lineno
            for one in ast.walk(found)
            if isinstance(one, ast.Call) and called_name(one) == "backward"
        ]
        return [project.place_of(one) for one in _leaving(found) if backward and one.lineno < backward[0]]
    return []


def _leaving(node: ast.AST) -> Iterator[ast.stmt]:
    """Ranks that exchange something just before a branch have agreed on it."""
    has_agreed = False
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Continue | ast.Break):
            yield child
        elif not (
            isinstance(child, (ast.For, ast.While, *SCOPES)) or (has_agreed and isinstance(child, ast.If))
        ):
            yield from _leaving(child)
        has_agreed = called_name(getattr(child, "value", child)) in ("all_reduce", "broadcast")
