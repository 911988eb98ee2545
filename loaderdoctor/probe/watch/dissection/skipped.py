"""Finds the calls that no traced sample reached. A rare branch may draw at random, unseen."""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import re
from types import CodeType

from ...protocol import syntax
from ..flow.statements import by_line
from .tally import LineTally
from .tracer import FetchTracer

_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp)
_NO_WORK = (ast.Raise, ast.FunctionDef)  # their calls give a sample nothing
_DRAWS = re.compile(r"rand|rng|rvs|sample|choice|shuffle|permut|normal|uniform|integers|multinomial|_$")


def lines_after_a_skipped_call(tracer: FetchTracer) -> list[LineTally]:
    """Returns the traced lines that such a call could feed. Lines are in the order of their first runs."""
    lines, first = list(tracer.lines.values()), len(tracer.lines)
    for code in tracer.codes:
        function = code.co_filename, code.co_name
        own = [n for n, one in enumerate(lines) if (one.site["file"], one.site["function"]) == function]
        for line, returns in _skipped_calls(code, tracer):
            later = (n for n in own if lines[n].site["line"] > line and not returns)
            first = min(first, next(later, max(own, default=first) + 1))
    return lines[first:]


def _skipped_calls(code: CodeType, tracer: FetchTracer) -> list[tuple[int, bool]]:
    """Returns the line of each, and whether the function returns there."""
    file, statements = code.co_filename, by_line(code.co_filename)
    own = {statements[line].first for _, line in dis.findlinestarts(code) if line in statements}
    nodes = [node for line, node in _nodes(file) if line in statements and statements[line].first in own]
    own -= {node.lineno for node in nodes if isinstance(node, _NO_WORK)}
    # A statement may run and still skip a branch of its own, as `f(x) if rare else x` does.
    branching = {statements[node.lineno].first for node in nodes if isinstance(node, _BRANCHES)}
    entered = {one.co_name for one in tracer.codes}

    def is_skipped(call: ast.Call) -> bool:
        first = statements[call.lineno].first
        if first not in own or (tally := tracer.lines.get((file, first))) is None:
            return first in own
        return first in branching and not tally.calls and ast.unparse(call.func).split(".")[-1] not in entered

    returns = {node.lineno for node in nodes if isinstance(node, ast.Return)}
    calls = (node for node in nodes if isinstance(node, ast.Call))
    lines = (statements[one.lineno].first for one in calls if is_skipped(one) and _may_draw(one, code))
    return [(line, line in returns) for line in lines]


@functools.lru_cache(maxsize=16)
def _nodes(file: str) -> list[tuple[int, ast.expr | ast.stmt]]:
    every = ast.walk(syntax.tree(file))
    return [
        (node.lineno, node)
        for node in every
        if isinstance(node, (ast.Call, ast.Return, *_BRANCHES, *_NO_WORK))
    ]


def _may_draw(call: ast.Call, code: CodeType) -> bool:
    """Only a built-in function, or a plain method of one of the sample's own values, is trusted not to."""
    function = call.func
    if isinstance(function, ast.Name):
        return function.id in code.co_varnames or function.id == "next" or not hasattr(builtins, function.id)
    if not isinstance(function, ast.Attribute) or _DRAWS.search(function.attr):
        return True
    owner = function.value
    while isinstance(owner, ast.Call) and isinstance(owner.func, ast.Attribute):  # a chain of methods
        owner = owner.func.value
    return not (isinstance(owner, ast.Name) and owner.id in code.co_varnames and owner.id != "self")
