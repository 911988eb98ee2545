"""Moves a part into a function of its own, and calls that in its place."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import libcst as cst

from loaderdoctor.cures import names
from loaderdoctor.cures.parts import Part
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing
from loaderdoctor.fix.source import Source
from loaderdoctor.probe.protocol.syntax import locals_of


def noun_of(part: Part) -> str:
    """What the user calls its result."""
    last, parent = part.nodes[-1], part.survey.parent(part.nodes[-1])
    if "" not in part.outputs:
        return "_and_".join(list(part.outputs)[:2])
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name | ast.Attribute):
        return names.noun_for(parent.targets[0])
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple):
        return "_and_".join(
            names.noun_for(one) for one in parent.targets[0].elts[:2] if ast.unparse(one) != "_"
        )
    if isinstance(last, ast.Return):
        return "sample"
    return re.sub(r"^(load|read|make|get|build|compute)_", "", names.noun_for(last))


def add_property(
    editing: Editing,
    survey: Survey,
    method: ast.FunctionDef,
    name: str,
    body: Sequence[cst.BaseStatement],
    why: str,
) -> None:
    source, node = editing.sources.statement(survey.project, method)
    decorator = f"{source.imported('functools')}.cached_property"
    source.insert_before(node, _function(source, decorator, name, ["self"], body, why))


def _function(
    source: Source,
    decorator: str,
    name: str,
    parameters: list[str],
    body: Sequence[cst.BaseStatement],
    why: str,
) -> str:
    empty = cst.parse_statement(f"@{decorator}\ndef {name}({', '.join(parameters)}): pass")
    own = [line for line in _lines_above(body[0]) if line.comment]
    ours = [cst.EmptyLine(comment=cst.Comment(f"# {why}"))] if why else []
    first = body[0].with_changes(leading_lines=[*ours, *own])
    return cst.Module([empty.with_changes(body=cst.IndentedBlock([first, *body[1:]]))]).code


def _lines_above(statement: cst.BaseStatement) -> Sequence[cst.EmptyLine]:
    return getattr(statement, "leading_lines", ())


@dataclass
class Extraction:
    part: Part
    name: str
    why: str  # its one comment
    after: str = "{}"  # what is done to its result, such as a copy
    more: dict[str, Callable[[Source, dict[ast.expr, str]], str]] = field(
        default_factory=dict
    )  # further arguments

    def as_a_function(self, editing: Editing, decorator: Callable[[Source], str]) -> None:
        part, project = self.part, self.part.survey.project
        source, around = editing.sources.statement(project, part.function)
        taken, own = self._still_used(), locals_of(part.function)
        parameters: list[str] = []
        arguments, renamed = {}, dict[cst.CSTNode, cst.CSTNode]()
        for given, places in zip(part.given, part.inputs.values(), strict=True):
            is_a_read = isinstance(given, ast.Name | ast.Attribute | ast.Subscript)
            name = names.noun_for(given) if is_a_read else "path"
            is_a_variable = isinstance(given, ast.Name) and given.id in own
            parameters.append(
                ast.unparse(given)
                if is_a_variable
                else names.unused(name, {*taken - {ast.unparse(given)}, *parameters})
            )
            arguments[given] = self._argument(editing, given)
            renamed.update(
                {editing.sources.find(project, one)[1]: cst.Name(parameters[-1]) for one in places}
            )
        more = {
            names.unused(name, {*taken, *parameters}): code(source, arguments)
            for name, code in self.more.items()
        }
        body = self._body(editing, source, renamed)
        parameters = ["self"] * part.keeps_self + [*parameters, *more]
        function = _function(source, decorator(source), self.name, parameters, body, self.why)
        source.insert_before(around if part.keeps_self else source.statements_around(around)[-1], function)
        callee = f"self.{self.name}" if part.keeps_self else self.name
        self._use(editing, f"{callee}({', '.join([*arguments.values(), *more.values()])})")

    def _argument(self, editing: Editing, given: ast.expr) -> str:
        """A long path that is passed twice gets a name first."""
        part = self.part
        source, node = editing.sources.find(part.survey.project, given)
        is_twice = (
            given in part.paths
            and bool(self.more)
            and isinstance(given, ast.Call | ast.BinOp | ast.JoinedStr)
        )
        if not (is_twice and source.always_runs(node)):
            return source.code(node)
        first = part.nodes[0]
        statement = (
            editing.sources.statement(part.survey.project, first)[1]
            if isinstance(first, ast.stmt)
            else source.statements_around(node)[0]
        )
        in_use = {one.id for one in ast.walk(part.function) if isinstance(one, ast.Name)} | locals_of(
            part.function
        )
        name = names.unused("path", in_use | editing.new_names)
        editing.new_names.add(name)
        source.insert_before(statement, f"{name} = {source.code(node)}")
        return name

    def _still_used(self) -> set[str]:
        """The variables that the function's body will hold."""
        part = self.part
        gone = {
            one
            for places in part.inputs.values()
            for place in places
            if not isinstance(place, ast.Name)
            for one in ast.walk(place)
        }
        return {
            one.id
            for node in part.nodes
            for one in ast.walk(node)
            if isinstance(one, ast.Name) and one not in gone
        }

    def as_a_property(self, editing: Editing) -> None:
        survey, method = self.part.survey, self.part.function
        source, _ = editing.sources.statement(survey.project, method)
        add_property(editing, survey, method, self.name, self._body(editing, source, {}), self.why)
        self._use(editing, f"self.{self.name}")

    def _body(
        self, editing: Editing, source: Source, renamed: dict[cst.CSTNode, cst.CSTNode]
    ) -> list[cst.BaseStatement]:
        part, project = self.part, self.part.survey.project
        if isinstance(part.nodes[0], ast.expr):
            value = source.with_replaced(editing.sources.find(project, part.nodes[0])[1], renamed)
            if _is_chained(source.code(value)):
                value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
            return [cst.SimpleStatementLine([cst.Return(value)])]
        body = [
            source.with_replaced(editing.sources.statement(project, one)[1], renamed) for one in part.nodes
        ]
        return (
            body if "" in part.outputs else [*body, cst.parse_statement(f"return {', '.join(part.outputs)}")]
        )

    def _use(self, editing: Editing, call: str) -> None:
        part, project, call = self.part, self.part.survey.project, self.after.format(call)
        if isinstance(part.nodes[0], ast.expr):
            source, node = editing.sources.find(project, part.nodes[0])
            source.replace(node, cst.parse_expression(call))
            return
        found = [editing.sources.statement(project, one) for one in part.nodes]
        (source, first), opening = (
            found[0],
            "return" if "" in part.outputs else f"{', '.join(part.outputs)} =",
        )
        blanks = [line for line in _lines_above(first) if not line.comment]
        source.replace(first, cst.parse_statement(f"{opening} {call}").with_changes(leading_lines=blanks))
        for _, statement in found[1:]:
            source.replace(statement, [])


def _is_chained(code: str) -> bool:
    """Over several lines, inside brackets that belong to the code around it."""
    try:
        ast.parse(code.strip(), mode="eval")
    except SyntaxError:
        return True
    return False
