"""Finds each sample's rows of a pandas table through an index, and not by a search of the whole table."""

import ast
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import libcst as cst

from loaderdoctor.cures import names
from loaderdoctor.cures.cure import WORTH_A_CURE, Cure, LeftOut, Proposal
from loaderdoctor.cures.extraction import add_property
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.survey import is_self

_KEYS = ("builtins.str", "builtins.int", "numpy.int", "numpy.uint", "numpy.str")
_COLUMNS = ("object", "str", "string", "category", "int", "uint")  # A column of dates would parse a text.
_WHY = "The table is searched once here, and not for each sample."


class _Search(NamedTuple):
    """As in `self.table[self.table["column"] == key]`."""

    node: ast.Subscript
    table: ast.expr
    column: ast.expr
    name: str  # of that column
    key: ast.expr


def propose(survey: Survey) -> Iterator[Proposal]:
    for node in survey.seen:
        search = _search_at(survey, node) if isinstance(node, ast.Subscript) else None
        if search and (saves := survey.share([node])) >= WORTH_A_CURE:
            summary = f"Index the table by `{search.name}` once, and do not search it for each sample"
            yield Proposal(summary, survey.place_of(search.node), saves, [node]).made_by(
                partial(_plan, survey, search)
            )


def _search_at(survey: Survey, node: ast.Subscript) -> _Search | None:
    table = (
        node.value.value if isinstance(node.value, ast.Attribute) and node.value.attr == "loc" else node.value
    )
    is_held = (
        isinstance(table, ast.Attribute) and is_self(table.value) and survey.type(table) == "pandas.DataFrame"
    )
    test = (
        node.slice.elts[0] if isinstance(node.slice, ast.Tuple) and len(node.slice.elts) == 2 else node.slice
    )
    match test:
        case ast.Compare(left=column, ops=[ast.Eq()], comparators=[key]) if is_held and isinstance(
            node.ctx, ast.Load
        ):
            match column:
                case (
                    ast.Attribute(value=its, attr=name)
                    | ast.Subscript(value=its, slice=ast.Constant(str() as name))
                ):
                    is_its_own = ast.dump(its) == ast.dump(table) and survey.type(column) == "pandas.Series"
                    return _Search(node, table, column, name, key) if is_its_own else None
    return None


def _plan(survey: Survey, search: _Search, _: Proposal) -> Rewrite:
    method, column = survey.function_of(search.node), survey.value(search.column)
    is_plain = survey.kind(search.key) == "plain" and survey.type(search.key).startswith(_KEYS)
    if not (is_plain and column and column["dtype"].startswith(_COLUMNS) and survey.is_method(method)):
        raise LeftOut("Only texts and whole numbers are sure to be found by an index as they are by `==`.")
    if why := survey.changes.within([search.table, search.column]):
        raise LeftOut(why)
    return partial(_write, survey, method, search)


def _write(survey: Survey, method: ast.FunctionDef, search: _Search, editing: Editing) -> None:
    source, node = editing.sources.find(survey.project, search.node)

    def code(part: ast.expr) -> str:
        return source.code(editing.sources.find(survey.project, part)[1])

    name = names.new_name(survey, editing, f"rows_by_{names.as_a_name(search.name)}", is_attribute=True)
    table = code(search.table)
    groups = f"{table}.groupby({code(search.column)}, sort=False, observed=True).indices"
    add_property(editing, survey, method, name, [cst.parse_statement(f"return {groups}")], _WHY)
    rows = cst.parse_expression(f"{table}.iloc[self.{name}.get({code(search.key)}, [])]")
    if columns := cst.ensure_type(node, cst.Subscript).slice[1:]:
        every_row = cst.SubscriptElement(cst.Slice(None, None))
        rows = cst.Subscript(cst.Attribute(rows, cst.Name("loc")), [every_row, *columns])
    source.replace(node, rows)


CURE = Cure("index-table", propose)
