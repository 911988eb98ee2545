"""What depends on what, among the statements and calls that were traced."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ...protocol.parts import DataStatement
from .statements import EVERYTHING, Span, Statement


class Node:
    """A statement as run from one place, a call within it, or that call's arguments."""

    def __init__(self, file: str, statement: Statement | None, callee: str | None = None) -> None:
        self.file, self.statement, self.callee = file, statement, callee
        self.span: Span = EVERYTHING
        self.needs: set[Node] = set()
        self.may_need: set[Node] = set()  # through a container that outlives the step
        self.inner: dict[object, Node] = {}  # a statement's calls, or a call's statements
        self.arguments: Node | None = None
        self.is_model = False  # it runs the model, so its arguments are the model's inputs
        self.touches_model = False
        self.reads: set[int] = set()  # ids of objects
        self.changes: set[int] = set()
        self.nanoseconds = 0

    def with_inner(self) -> Iterator[Node]:
        yield self
        for inner in self.inner.values():
            yield from inner.with_inner()


def _reached(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(following(pending.pop())) - found
        found |= new
        pending += new
    return found


def _model_calls(node: Node) -> list[Node]:
    return [] if node.callee else [call for call in node.inner.values() if call.is_model]


def _inputs_of(node: Node) -> Iterable[Node]:
    """Where one call of a statement runs the model, the rest of that statement is no input of it."""
    return _model_calls(node) or node.needs | node.may_need


def data_nodes(root: Node) -> set[Node]:
    """Those whose results reach the model, and that do not depend on the model."""
    nodes = list(root.with_inner())
    nodes += [node.arguments for node in nodes if node.arguments]
    users: dict[Node, list[Node]] = {}
    for node in nodes:
        for needed in node.needs:
            users.setdefault(needed, []).append(node)
    of_the_model = _reached(
        [node for node in nodes if node.is_model or node.touches_model], lambda node: users.get(node, ())
    )
    models = (node for node in nodes if node.is_model and not _model_calls(node))
    inputs = _reached(filter(None, (node.arguments for node in models)), _inputs_of)
    return {node for node in inputs - of_the_model if node.statement is not None}


def describe(root: Node, data: set[Node]) -> list[DataStatement]:
    within = {inner for node in data for inner in node.with_inner()}
    changed = {one for node in root.with_inner() if node not in within for one in node.changes}
    found: dict[tuple[str, int, str | None], DataStatement] = {}
    for node in data:
        assert node.statement is not None
        first, last = node.statement.first, node.statement.last
        described = found.setdefault(
            (node.file, first, node.callee),
            DataStatement(
                file=node.file, first=first, last=last, callee=node.callee, reads_what_changes=False
            ),
        )
        described["reads_what_changes"] |= any(inner.reads & changed for inner in node.with_inner())
    return list(found.values())
