"""The names that each statement of a file reads, binds and changes."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

from ...protocol import syntax

Name = tuple[str, ...]  # a variable, and the attributes that follow it
Place = tuple[int, int]  # line and column


class Span(NamedTuple):
    start: Place
    end: Place

    def holds(self, other: Span) -> bool:
        return self.start <= other.start and other.end <= self.end


_MOVES_ON = re.compile(r"rand|rng|choice|sample|next|read|recv|pop|get$|step|time")
EVERYTHING = Span((0, 0), (2**31, 0))


class Statement:
    """Of a compound statement, only the head. Statements that share a line count as one."""

    def __init__(self, first: int, last: int) -> None:
        self.first, self.last = first, last
        self.reads: list[tuple[Name, Span]] = []
        self.picks_from: set[Name] = set()  # `name[key]`
        self.binds: list[Name] = []
        self.stores_in: list[Name] = []  # `name[key] = value`
        self.calls_on: list[Name] = []  # `name.method(value)`, for its effect

    def add(self, node: ast.AST, own: frozenset[str] = frozenset()) -> None:
        """`own` are the variables of the comprehensions around the node, which never leave them."""
        name = _name(node)
        targets = (part for loop in getattr(node, "generators", ()) for part in ast.walk(loop.target))
        own |= {part.id for part in targets if isinstance(part, ast.Name)}
        if name is not None and name[0] in own:
            return
        if name is None:
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                self.stores_in += filter(None, [_name(_without_items(node))])
            elif isinstance(node, ast.Subscript) and (holder := _name(node.value)):
                self.picks_from.add(holder)
            for child in ast.iter_child_nodes(node):
                self.add(child, own)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            self.binds.append(name)
        else:
            self.reads.append((name, _span(node)))


def _name(node: ast.AST) -> Name | None:
    if isinstance(node, ast.Attribute):
        holder = _name(node.value)
        return holder and (*holder, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else None


def _without_items(node: ast.expr) -> ast.expr:
    return _without_items(node.value) if isinstance(node, ast.Subscript) else node


def _span(node: ast.AST) -> Span:
    place = vars(node)
    return Span((place["lineno"], place["col_offset"]), (place["end_lineno"], place["end_col_offset"]))


def _heads(node: ast.stmt) -> Iterator[ast.AST]:
    if not hasattr(node, "body") and not hasattr(node, "cases"):
        yield node
    elif isinstance(node, (ast.For, ast.AsyncFor)):
        yield from (node.target, node.iter)
    elif isinstance(node, (ast.If, ast.While)):
        yield node.test
    elif isinstance(node, (ast.With, ast.AsyncWith)):
        for item in node.items:
            yield from filter(None, (item.context_expr, item.optional_vars))


@functools.lru_cache(maxsize=64)
def by_line(file: str) -> dict[int, Statement]:
    found: dict[int, Statement] = {}
    for node in ast.walk(syntax.tree(file)):
        if not isinstance(node, ast.stmt) or not (heads := list(_heads(node))):
            continue
        last = max(_span(head).end[0] for head in heads)
        statement = found.get(node.lineno) or Statement(node.lineno, last)
        statement.last = max(statement.last, last)
        found.update(dict.fromkeys(range(node.lineno, last + 1), statement))
        for head in heads:
            statement.add(head)
        if isinstance(node, ast.AugAssign) and (name := _name(node.target)):
            statement.reads.append((name, _span(node.target)))
        call = node.value if isinstance(node, ast.Expr) else None
        if (
            isinstance(call, ast.Call)
            and isinstance(call.func, ast.Attribute)
            and (call.args or call.keywords)
        ):
            statement.calls_on += filter(None, [_name(_without_items(call.func.value))])
    return found


def running_span(frame: FrameType) -> Span:
    """The expression that the frame is at. Before Python 3.11, only the line is known."""
    spans = _spans(frame.f_code)
    return spans[frame.f_lasti // 2] if 0 <= frame.f_lasti // 2 < len(spans) else EVERYTHING


@functools.lru_cache(maxsize=256)
def _spans(code: CodeType) -> list[Span]:
    return [
        EVERYTHING if None in (first, last, start, end) else Span((first, start), (last, end))
        for first, last, start, end in getattr(code, "co_positions", tuple)()
    ]


def is_invariant(code: CodeType, line: int) -> bool:
    """Whether it binds a result that it computes from `self` and globals alone, with no draw or read."""
    statement = by_line(code.co_filename).get(line)
    if statement is None or not statement.binds or code.co_name.startswith("<"):
        return False
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - {"self"}
    return not any(name[0] in variables or _MOVES_ON.search(".".join(name)) for name, _ in statement.reads)
