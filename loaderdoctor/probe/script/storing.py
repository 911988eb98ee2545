"""Reads whether the line that takes a loader's batches stores them, and whether they are used again."""

from __future__ import annotations

import ast
import functools
import gc
import itertools
from typing import Any, NamedTuple

from ..protocol import syntax
from ..protocol.parts import Site
from ..protocol.syntax import called_name, last_name, nodes_of
from ..values.fingerprint import leaves
from . import keeping, script_text
from .scopes import Around, around, site_in, user_frames

_COLLECTS = ("list", "tuple", "sorted", "deque")
_MOVES = ("to", "cuda", "pin_memory")


class Store(NamedTuple):
    site: Site
    name: str  # of what holds them, or ""
    moves: bool  # it may keep a copy on a device in place of the batch


@functools.cache
def may_cycle() -> bool:
    """Spares other scripts the search of the whole heap."""
    return script_text.mentions(r"cycle\(")


def is_in_a_cycle(part: Any) -> bool:
    """Whether an itertools.cycle has saved the batch that holds it. A cycle in a `zip` has no name."""
    cycles = [one for one in gc.get_objects() if type(one) is itertools.cycle]
    saved = (one[:4] for cycle in cycles for one in gc.get_referents(cycle) if type(one) is list)
    return any(leaf is part for batches in saved for leaf in leaves(batches))


def cycling_line(started_at: Site | None) -> Site | None:
    """The call of `cycle` nearest to the line that started the pass."""
    files = [started_at["file"]] if started_at else []
    for file in (*files, *(frame.f_code.co_filename for frame in user_frames()[::-1])):
        calls = [node for node in ast.walk(syntax.tree(file)) if called_name(node) == "cycle"]
        if calls:
            line = started_at["line"] if started_at else 0
            return site_in(file, min(calls, key=lambda node: abs(getattr(node, "lineno", 0) - line)))
    return None


def collecting_line() -> Store | None:
    """As in `batches = list(loader)`, where that is the line that is running."""
    for frame in user_frames()[::-1][:3]:
        statement = next(reversed(around(frame)), None)
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Return)) and statement.value is not None:
            value = statement.value
            if called_name(value) in _COLLECTS or isinstance(value, ast.ListComp):
                target = getattr(statement, "targets", [getattr(statement, "target", None)])[0]
                site = site_in(frame.f_code.co_filename, statement)
                return Store(site, last_name(target), _only_moves(value))
    return None


def appending_line(places: list[Around]) -> Store | None:
    site = keeping.keeping_line(places)
    if site is None:
        return None
    on_it = [one for one in ast.walk(syntax.tree(site["file"])) if getattr(one, "lineno", 0) == site["line"]]
    for node in on_it:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
            return Store(site, last_name(node.func.value), _only_moves(node.args[-1]))
    return None


def _only_moves(value: ast.expr) -> bool:
    made = value.elt if isinstance(value, ast.ListComp) else value
    calls = {called_name(node) for node in ast.walk(made)} - {"", "items"}
    return bool(calls) and calls <= set(_MOVES)


def is_gone_through_again(store: Store) -> bool:
    """Whether a loop over the stored batches stands inside another loop."""
    loops = (ast.For, ast.While)
    for outer in ast.walk(syntax.tree(store.site["file"])):
        if isinstance(outer, loops) and not _is_built_in(outer, store):
            inner = (node.iter for node in nodes_of(outer.body) if isinstance(node, ast.For))
            if any(last_name(node) == store.name != "" for one in inner for node in ast.walk(one)):
                return True
    return False


def is_reshuffled(store: Store) -> bool:
    calls = (node for node in ast.walk(syntax.tree(store.site["file"])) if isinstance(node, ast.Call))
    mixers = (
        call
        for call in calls
        if called_name(call) in ("shuffle", "sample", "choice", "randperm", "permutation")
    )
    return any(last_name(node) == store.name != "" for call in mixers for node in ast.walk(call))


def _is_built_in(loop: ast.For | ast.While, store: Store) -> bool:
    """Each turn of that loop makes the store anew."""
    direct = (node for node in loop.body if isinstance(node, ast.Assign))
    return any(last_name(node.targets[0]) == store.name for node in direct)
