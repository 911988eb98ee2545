"""Finds the user's lines that set a library's work up, for time that is spent where none of them runs."""

from __future__ import annotations

import ast

from ..protocol import syntax
from ..protocol.marks import is_user_file
from ..protocol.parts import Site
from ..protocol.syntax import called_name
from .scopes import site_in


def find(names: set[str], leading_to: list[Site], files: list[str]) -> dict[str, Site]:
    """A call of each name: one that flows into those lines, or else the only one in their files or these."""
    found: dict[str, Site] = {}
    for site in leading_to:
        for call in _calls_behind(site["file"], site["line"]) if is_user_file(site["file"]) else []:
            found.setdefault(called_name(call), site_in(site["file"], call))
    elsewhere: dict[str, list[Site]] = {}
    for file in dict.fromkeys(filter(is_user_file, [*(site["file"] for site in leading_to), *files])):
        for node in ast.walk(syntax.tree(file)):
            if isinstance(node, ast.Call) and called_name(node) in names:
                elsewhere.setdefault(called_name(node), []).append(site_in(file, node))
    only = {name: sites[0] for name, sites in elsewhere.items() if len(sites) == 1 and name not in found}
    return {name: site for name, site in {**found, **only}.items() if name in names}


def _calls_behind(file: str, line: int) -> list[ast.Call]:
    """Those of the statement there, and of the assignments that it depends on, latest first."""
    nodes = ast.walk(syntax.tree(file))
    simple = [
        node for node in nodes if isinstance(node, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return, ast.For))
    ]
    calls: list[ast.Call] = []
    needed: set[str] = set()
    for statement in sorted((node for node in simple if node.lineno <= line), key=lambda node: -node.lineno):
        head = statement.iter if isinstance(statement, ast.For) else statement
        is_there = line <= (head.end_lineno or 0)
        changes = (
            isinstance(head, ast.Expr) and isinstance(head.value, ast.Call) and _holder(head.value) in needed
        )
        if is_there or changes or needed & _names(head, ast.Store):
            needed |= _names(head, ast.Load)
            calls += [node for node in ast.walk(head) if isinstance(node, ast.Call)]
    return calls


def _names(node: ast.AST, use: type) -> set[str]:
    named = (one for one in ast.walk(node) if isinstance(one, (ast.Name, ast.Attribute)))
    return {ast.unparse(one) for one in named if isinstance(one.ctx, use)} - {"self"}


def _holder(call: ast.Call) -> str:
    return ast.unparse(call.func.value) if isinstance(call.func, ast.Attribute) else ""
