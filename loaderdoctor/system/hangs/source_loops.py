"""Reads the loops around a line, to tell values that move the work on from a counter that only counts."""

import ast
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from loaderdoctor.probe.protocol.syntax import SCOPES, names_in, nodes_of, place_of

_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_SUCCESS = (ast.Break, ast.Return, ast.Yield)
_ORDER = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_DRAWS = re.compile(r"\b(rand(om|int|range|n|perm)?|choices?|integers|uniform|multinomial)\(")
_Loop = ast.For | ast.AsyncFor | ast.While


class Loops(NamedTuple):
    advancing: frozenset[str] | None = None  # the names that say how far the work is; None for all
    retries: bool = False
    polls: bool = False  # it only waits for something else to change
    spins: bool = False  # and its use of the CPU means nothing
    goes_through_items: bool = False
    redraws: bool = False  # it draws at random until a draw will do


@functools.lru_cache(maxsize=1024)
def around(file: str, line: int) -> Loops:
    loops = [node for node in place_of(file, line)[1] if isinstance(node, _LOOPS)]
    if not loops:
        return Loops()
    advancing = (loop for loop in loops if not (_retries(loop) or _redraws(loop)))
    names = frozenset(name for loop in advancing for name in _steering_names(loop))
    inner = loops[-1]
    spins = isinstance(inner, ast.While) and all(_does_nothing(statement) for statement in inner.body)
    polls = spins or (isinstance(inner, ast.While) and any(map(_is_sleep, _own_nodes(inner))))
    has_items = not (isinstance(inner, ast.While) or _retries(inner))
    return Loops(names, any(map(_retries, loops)), polls, spins, has_items, any(map(_redraws, loops)))


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    return nodes_of(ast.iter_child_nodes(node), leaving_out=(*SCOPES, *_LOOPS))


def _holds(node: ast.AST, kinds: tuple[type, ...]) -> bool:
    return isinstance(node, kinds) or any(isinstance(inner, kinds) for inner in _own_nodes(node))


def _retries(loop: _Loop) -> bool:
    """It swallows an error and goes round again, and is left once the attempt succeeds."""
    for attempt in (node for node in _own_nodes(loop) if isinstance(node, ast.Try)):
        if all(isinstance(handler.body[-1], (ast.Raise, *_SUCCESS)) for handler in attempt.handlers):
            continue
        if isinstance(loop, ast.While) and not _holds(loop.test, _ORDER):
            return True
        later = [statement for statement in loop.body if statement.lineno > attempt.lineno]
        leaves = (*attempt.body, *attempt.orelse, *later)
        if any(isinstance(statement, (ast.Break, ast.Return)) for statement in leaves):
            return True
    return False


def _redraws(loop: _Loop) -> bool:
    """It ends on what it has just drawn, and its own test counts nothing."""
    if not isinstance(loop, ast.While) or _holds(loop, (ast.Yield, ast.YieldFrom)):
        return False
    drawn: set[str] = set()
    for node in (one for one in _own_nodes(loop) if isinstance(one, ast.Assign)):
        if _DRAWS.search(ast.unparse(node.value)) or _names(node.value) & drawn:
            drawn |= _names(node.targets[0])
    counted = {
        name for one in _own_nodes(loop) if isinstance(one, ast.AugAssign) for name in _names(one.target)
    }
    return bool(drawn & set(_steering_names(loop))) and not counted & _names(loop.test)


def _names(node: ast.AST) -> set[str]:
    return names_in(node) - {"self"}


def _steering_names(loop: _Loop) -> Iterator[str]:
    tests = [node.test for node in _own_nodes(loop) if isinstance(node, ast.If) and _holds(node, _SUCCESS)]
    for part in (loop.test if isinstance(loop, ast.While) else loop.target, *tests):
        yield from names_in(part)


def _is_sleep(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith("sleep")


def _does_nothing(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.AugAssign):
        return isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.Expr):
        return _is_sleep(statement.value)
    return isinstance(statement, (ast.Pass, ast.Continue))
