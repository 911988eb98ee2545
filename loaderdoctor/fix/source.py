"""One of the user's files, and edits to a copy of it that keep its format and comments."""

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import libcst as cst
import libcst.matchers as match
from libcst.metadata import MetadataWrapper, ParentNodeProvider, PositionProvider, ScopeProvider

from loaderdoctor.record.base import Location
from loaderdoctor.source.project import Project
from loaderdoctor.source.refusal import NoSafeEdit as NoSafeEdit

_AT_TIMES = (cst.IfExp, cst.BooleanOperation, cst.BaseComp, cst.Lambda, cst.If, cst.SimpleStatementSuite)
_BLANK = cst.EmptyLine(indent=False)
_IMPORT = match.SimpleStatementLine(body=[match.Import() | match.ImportFrom()])


def last_name(node: cst.CSTNode) -> str:
    return (
        node.attr.value
        if isinstance(node, cst.Attribute)
        else node.value
        if isinstance(node, cst.Name)
        else ""
    )


class Source:
    def __init__(self, file: str) -> None:
        self.path = Path(os.path.realpath(file))
        try:
            self.original = self.path.read_bytes()
            wrapper = MetadataWrapper(cst.parse_module(self.original))
        except (OSError, SyntaxError, ValueError, cst.ParserSyntaxError, RecursionError):
            raise NoSafeEdit(f"{file} could not be read as Python.") from None
        self._wrapper, self.module = wrapper, wrapper.module
        self._positions, self._parents = (
            wrapper.resolve(PositionProvider),
            wrapper.resolve(ParentNodeProvider),
        )
        self._replaced: dict[cst.CSTNode, Any] = {}
        self._inserted: dict[cst.CSTNode, list[cst.BaseStatement]] = defaultdict(list)
        self._imports: dict[str, str] = {}  # statements, and their modules
        self._maybe_unused: set[str] = set()
        self._comments: set[str] = set()

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def in_its_quotes(self, code: str) -> str:
        """For new code whose texts hold no quotes themselves."""
        quotes = [one.quote for one in self.find(match.SimpleString())]
        return code.replace('"', "'") if quotes.count("'") > quotes.count('"') and "'" not in code else code

    def find(self, pattern: Any) -> Sequence[Any]:
        return match.findall(self.module, pattern)

    def at(self, place: Location, pattern: Any) -> list[Any]:
        """What matches and reaches over that line, outermost first."""
        line = "".join(self.module.code.split("\n")[place.line - 1 : place.line])
        if place.source.partition("***")[0] not in line:
            raise NoSafeEdit(f"{place} has changed since it was measured.")
        return [
            node
            for node in self.find(pattern)
            if self._positions[node].start.line <= place.line <= self._positions[node].end.line
        ]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def statements_around(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """Innermost first."""
        chain = [node, *self.ancestors(node)]
        return [one for one in chain if isinstance(self._parents.get(one), (cst.Module, cst.IndentedBlock))]

    def always_runs(self, node: cst.CSTNode) -> bool:
        """Whether its statement works it out just once, so that a line before may prepare for it."""
        statement = self.statements_around(node)[0]
        between = takewhile(lambda one: one is not statement, self.ancestors(node))
        return not isinstance(statement, cst.While) and not any(isinstance(one, _AT_TIMES) for one in between)

    def parent(self, node: cst.CSTNode) -> Any:
        return self._parents[node]

    def spanning(self, span: tuple[tuple[int, int], ...]) -> cst.BaseExpression:
        for node, where in self._positions.items():
            its = (where.start.line, where.start.column), (where.end.line, where.end.column)
            if its == span and isinstance(node, cst.BaseExpression):
                return node
        raise NoSafeEdit(f"Line {span[0][0]} of {self.path.name} could not be edited.")

    def starting_at(self, start: tuple[int, ...]) -> cst.BaseStatement:
        """One that has its lines to itself."""
        for node, where in self._positions.items():
            is_there = isinstance(node, cst.BaseStatement) and (where.start.line, where.start.column) == start
            if is_there and not (isinstance(node, cst.SimpleStatementLine) and node.body[1:]):
                return cst.ensure_type(node, cst.BaseStatement)  # type: ignore[type-abstract]
        raise NoSafeEdit(f"Line {start[0]} of {self.path.name} could not be edited.")

    def uses_of(self, target: cst.Name) -> list[cst.CSTNode]:
        """Every other mention of the variable that is assigned there."""
        scope = self._wrapper.resolve(ScopeProvider)[target]
        assignments = scope[target.value] if scope else ()
        nodes = [getattr(one, "node", target) for one in assignments]
        nodes += [access.node for one in assignments for access in one.references]
        return [node for node in dict.fromkeys(nodes) if node is not target]

    def is_rebound(self, built_in: str) -> bool:
        scopes = set(self._wrapper.resolve(ScopeProvider).values())
        return any(scope.assignments[built_in] for scope in scopes if scope and scope.parent is not scope)

    def drop_import_if_unused(self, function: cst.BaseExpression) -> None:
        """Once the edits are made."""
        while isinstance(function, cst.Attribute | cst.Call):
            function = function.value if isinstance(function, cst.Attribute) else function.func
        self._maybe_unused.add(last_name(function))

    def unused_name(self, name: str) -> str:
        return self.unused_name(f"{name}_") if self.find(match.Name(name)) else name

    def replace(self, node: cst.CSTNode, new: Any) -> None:
        self._replaced[node] = new

    def insert_before(self, statement: cst.CSTNode, code: str) -> None:
        new = cst.parse_statement(code)
        if isinstance(new, cst.FunctionDef):
            is_top_level = self._parents[statement] is self.module
            new = new.with_changes(leading_lines=[_BLANK] * (2 if is_top_level else 1))
        self._inserted[statement].append(new)

    def insert_after(self, statement: cst.CSTNode, new: cst.BaseStatement) -> None:
        now = self._replaced.get(statement, statement.with_changes())
        self._replaced[statement] = [*(now if isinstance(now, list) else [now]), new]

    def comment(self, statement: cst.CSTNode, text: str) -> None:
        """Each text is said once in a file."""
        if text not in self._comments:
            self._comments.add(text)
            own = getattr(self._replaced.get(statement, statement), "leading_lines", ())
            self._replaced[statement] = statement.with_changes(
                leading_lines=[*own, cst.EmptyLine(comment=cst.Comment(f"# {text}"))]
            )

    def wrap(self, node: cst.BaseExpression, pattern: str) -> None:
        """Such as "{}.copy()". Edits inside the node still hold."""
        outer = cst.parse_expression(pattern.format("_wrapped_"))
        (hole,) = match.findall(outer, match.Name("_wrapped_"))
        inner = node.with_changes()
        if pattern.startswith("{") and not isinstance(
            node, cst.Name | cst.Attribute | cst.Subscript | cst.Call
        ):
            inner = node.with_changes(
                lpar=node.lpar or [cst.LeftParen()], rpar=node.rpar or [cst.RightParen()]
            )
        self._replaced[node] = outer.visit(_Putting(hole, inner))

    def with_replaced(self, node: Any, replaced: dict[cst.CSTNode, Any]) -> Any:
        """A copy, for another place."""
        return node.visit(
            _Editor({old: new for old, new in replaced.items() if not old.deep_equals(new)}, {})
        )

    def imported(self, module: str) -> str:
        """The name by which new code can use it."""
        for line in (one for one in self.module.body if match.matches(one, _IMPORT)):
            statement = cst.ensure_type(line, cst.SimpleStatementLine).body[0]
            for alias in statement.names if isinstance(statement, cst.Import) else ():
                if alias.evaluated_name == module:
                    return alias.evaluated_alias or module
        name = f"{module}_module" if self.is_rebound(module) else module
        self._imports[f"import {module}" + f" as {name}" * (name != module)] = module
        return name

    def require(self, module: str, name: str | None = None) -> None:
        self._imports[f"from {module} import {name}" if name else f"import {module}"] = module

    def new_packages(self) -> set[str]:
        """Those that the edits import, and the file did not."""
        return {self._imports[line].partition(".")[0] for line in self._missing_imports()[1]}

    def _missing_imports(self) -> tuple[int, list[str]]:
        """Where they go, and the statements."""
        touched = [self.statements_around(node)[-1] for node in (*self._replaced, *self._inserted)]
        body = list(self.module.body)
        first = min((place for place, one in enumerate(body) if any(one is t for t in touched)), default=0)
        present = [place for place in range(first) if match.matches(body[place], _IMPORT)]
        known = {line for place in present for line in self._one_by_one(body[place])}
        return present[-1] + 1 if present else first, [line for line in self._imports if line not in known]

    def _one_by_one(self, line: cst.CSTNode) -> Iterator[str]:
        """A line of imports, as one statement for each name."""
        statement = cst.ensure_type(line, cst.SimpleStatementLine).body[0]
        opening = self.code(statement).partition("import ")[0]
        for alias in match.findall(statement, match.ImportAlias()):
            if isinstance(alias, cst.ImportAlias) and not alias.asname:
                yield f"{opening}import {alias.evaluated_name}"

    def _with_import(self, head: list[Any], line: str) -> list[Any]:
        """A module of Python's own goes among the file's others of that kind, in order."""
        new = cst.parse_statement(line)
        codes = [self.code(one.body[0]) if match.matches(one, _IMPORT) else "" for one in head]
        opening, _, name = line.partition(" import ")
        for place, code in enumerate(codes):
            if name and re.fullmatch(rf"{re.escape(opening)} import [\w, ]+", code):
                listed = ", ".join(sorted([*map(str.strip, code.partition(" import ")[2].split(",")), name]))
                body = cst.ensure_type(
                    cst.parse_statement(f"{opening} import {listed}"), cst.SimpleStatementLine
                ).body
                return [
                    *head[:place],
                    head[place].with_changes(body=[*body, *head[place].body[1:]]),
                    *head[place + 1 :],
                ]
        own = [place for place, code in enumerate(codes) if _is_pythons_own(code)]
        if not own or not _is_pythons_own(line):
            return [*head, new]
        earlier = [place for place in own if codes[place].startswith("import") and codes[place] < line]
        if earlier:
            return [*head[: earlier[-1] + 1], new, *head[earlier[-1] + 1 :]]
        first = head[own[0]]
        moved = [new.with_changes(leading_lines=first.leading_lines), first.with_changes(leading_lines=[])]
        return [*head[: own[0]], *moved, *head[own[0] + 1 :]]

    def edited(self) -> bytes:
        if not (self._replaced or self._inserted):
            return self.original
        if self.module.bytes != self.original:
            raise NoSafeEdit(f"The bytes of {self.path.name} would not survive a patch.")
        place, missing = self._missing_imports()
        edited = self.module.visit(_Editor(self._replaced, self._inserted))
        head = list(edited.body[:place])
        for line in missing:
            head = self._with_import(head, line)
        edited = edited.with_changes(body=[*head, *edited.body[place:]])
        for name in self._maybe_unused:
            edited = _without_unused_import(edited, name)
        return edited.bytes


class Sources(dict[Path, Source]):
    """By real path."""

    def of(self, file: str | Path) -> Source:
        path = Path(os.path.realpath(file))
        if path not in self:
            self[path] = Source(str(file))
        return self[path]

    def find(self, project: Project, node: ast.expr) -> tuple[Source, cst.BaseExpression]:
        source = self.of(project.path_of(node))
        return source, source.spanning(project.span_of(node))

    def statement(self, project: Project, node: ast.stmt | ast.expr) -> tuple[Source, cst.BaseStatement]:
        source = self.of(project.path_of(node))
        return source, source.starting_at(project.span_of(node)[0])


def _is_pythons_own(statement: str) -> bool:
    module = [*statement.split(), "", ""][1].partition(".")[0].rstrip(",")
    return module in sys.stdlib_module_names and module != "__future__"


class _Putting(cst.CSTTransformer):
    def __init__(self, hole: cst.CSTNode, node: cst.CSTNode) -> None:
        self._hole, self._node = hole, node

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        return self._node if original_node is self._hole else updated_node


def _without_unused_import(module: cst.Module, name: str) -> cst.Module:
    lines = match.findall(module, match.SimpleStatementLine([match.Import() | match.ImportFrom()]))
    mentions = len(match.findall(module, match.Name(name)))
    if mentions > sum(len(match.findall(line, match.Name(name))) for line in lines):
        return module
    changes: dict[cst.CSTNode, Any] = {}
    for line in lines:
        statement: Any = cst.ensure_type(line, cst.SimpleStatementLine).body[0]
        aliases = statement.names if isinstance(statement.names, Sequence) else []
        kept = [
            one for one in aliases if (one.evaluated_alias or one.evaluated_name.partition(".")[0]) != name
        ]
        if len(kept) < len(aliases):
            kept[-1:] = [one.with_changes(comma=aliases[-1].comma) for one in kept[-1:]]
            changes[statement if kept else line] = (
                statement.with_changes(names=kept) if kept else cst.RemoveFromParent()
            )
    return module.visit(_Editor(changes, {}))


class _Editor(cst.CSTTransformer):
    def __init__(
        self, replaced: dict[cst.CSTNode, Any], inserted: dict[cst.CSTNode, list[cst.BaseStatement]]
    ) -> None:
        self._replaced = replaced
        self._inserted = inserted

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node not in self._replaced

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        new = self._replaced.get(original_node, updated_node)
        if isinstance(new, list):  # statements
            kept = [part for one in new for part in self._visited(one)]
            kept[:0] = self._inserted.get(original_node, [])
            return cst.FlattenSentinel(kept) if kept else cst.RemoveFromParent()
        if new is not updated_node and isinstance(new, cst.CSTNode):
            new = new.visit(self)  # its parts may have edits of their own
        if isinstance(new, cst.RemovalSentinel) and isinstance(original_node, cst.SimpleStatementLine):
            comments = [line for line in original_node.leading_lines if line.comment]
            return cst.FlattenSentinel(original_node.leading_lines) if comments else new
        if original_node not in self._inserted:
            return new
        added, own = list(self._inserted[original_node]), list(new.leading_lines)
        blanks = next((place for place, line in enumerate(own) if line.comment), len(own))
        if isinstance(added[0], cst.FunctionDef):
            gap = list(added[0].leading_lines)
            if len(gap) == 1 and not blanks:  # the first in its class
                added[0] = added[0].with_changes(leading_lines=[])
            own = [*gap[blanks:], *own]
        else:  # a comment stays with its own statement
            added[0], own = added[0].with_changes(leading_lines=own[:blanks]), own[blanks:]
        return cst.FlattenSentinel([*added, new.with_changes(leading_lines=own)])

    def _visited(self, statement: cst.CSTNode) -> Sequence[cst.CSTNode]:
        new = statement.visit(self)
        return (
            ()
            if isinstance(new, cst.RemovalSentinel)
            else [new]
            if isinstance(new, cst.CSTNode)
            else new.nodes
        )
