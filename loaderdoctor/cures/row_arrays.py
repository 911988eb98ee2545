"""Reads a sample's values from arrays, where pandas built a row for them each time."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import libcst as cst

from loaderdoctor.cures import names
from loaderdoctor.cures.cure import SHARE_OF_FREE_MEMORY, WORTH_A_CURE, Cure, LeftOut, Proposal
from loaderdoctor.cures.extraction import add_property
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.syntax import called_name, changed_in_place, locals_of
from loaderdoctor.record.units import size

_BY_POSITION, _BY_LABEL = ("iloc", "iat"), ("loc", "at")
_CELLS = (
    "builtins.str",
    "builtins.bool",
    "builtins.list",
    "numpy.float",
    "numpy.int",
    "numpy.uint",
    "numpy.bool",
    "numpy.ndarray",
)
_Piece = str | ast.expr  # code, or an expression of the user's to quote


@dataclass(frozen=True)
class _Rows:
    """What an expression would be for all rows at once."""

    frame: ast.expr
    index: ast.expr
    table: tuple[_Piece, ...]
    noun: str
    is_whole_row: bool = False  # then pandas gave all its values one type

    def then(self, *pieces: _Piece, noun: str = "") -> "_Rows":
        return replace(self, table=(*self.table, *pieces), noun=noun or self.noun)


@dataclass(frozen=True)
class _Read:
    node: ast.expr
    rows: _Rows
    after: str = ""


def propose(survey: Survey) -> Iterator[Proposal]:
    for method in filter(survey.is_method, survey.functions):
        picks = {
            one: rows
            for one in ast.walk(method)
            if isinstance(one, ast.Subscript) and (rows := _picked(survey, one))
        }
        saves = min(
            1, survey.share({_statement(survey, one) for one in picks}) + _later_share(survey, method)
        )
        if picks and saves >= WORTH_A_CURE:
            covers: list[ast.AST] = list(picks)
            first = min(picks, key=lambda one: one.lineno)
            proposal = Proposal("Read arrays, and not pandas rows", survey.place_of(first), saves, covers)
            yield proposal.made_by(partial(_plan, survey, method, picks))


def _statement(survey: Survey, node: ast.AST) -> ast.stmt:
    return next(one for one in survey.project.around(node) if isinstance(one, ast.stmt))


def _later_share(survey: Survey, method: ast.FunctionDef) -> float:
    rows = (
        one for one in ast.walk(method) if isinstance(one, ast.Name) and survey.type(one) == "pandas.Series"
    )
    return survey.share(map(survey.parent, rows))


def _is_a_frame(survey: Survey, node: ast.expr) -> bool:
    return (
        isinstance(node, ast.Attribute)
        and ast.unparse(node).startswith("self.")
        and survey.type(node).startswith("pandas.")
    )


def _picked(survey: Survey, node: ast.Subscript) -> _Rows | None:
    """If it picks one row of a table that the dataset holds."""
    how = getattr(node.value, "attr", "")
    table = (
        node.value.value
        if isinstance(node.value, ast.Attribute) and how in (*_BY_POSITION, *_BY_LABEL)
        else node.value
    )
    index, *columns = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    is_selected = isinstance(table, ast.Subscript) and _is_a_frame(survey, table.value)
    frame = table.value if isinstance(table, ast.Subscript) and is_selected else table
    value = survey.value(frame)
    if (
        not _is_a_frame(survey, frame)
        or value is None
        or not survey.type(index).startswith(("builtins.int", "numpy.int"))
    ):
        return None
    is_indexed = table is not node.value or survey.type(table) == "pandas.Series"
    if (
        not is_indexed
        or not isinstance(node.ctx, ast.Load)
        or (_is_by_label(node) and not value["counts_rows"])
    ):
        return None
    noun = names.noun_for(table.slice if isinstance(table, ast.Subscript) else frame)
    rows = _Rows(
        frame, index, (table,), _noun(table.slice, noun) if isinstance(table, ast.Subscript) else noun
    )
    if not columns:
        return replace(rows, is_whole_row=survey.type(table) == "pandas.DataFrame" and not is_selected)
    if survey.type(node) == "pandas.Series":  # pandas takes the row first
        rows = replace(rows, is_whole_row=True)
    return _columns(rows, columns[0], by_position=how in _BY_POSITION)


def _is_by_label(pick: ast.Subscript) -> bool:
    return getattr(pick.value, "attr", "") not in _BY_POSITION


def _noun(key: ast.expr, otherwise: str) -> str:
    if isinstance(key, ast.Constant) and isinstance(key.value, str):
        return names.as_a_name(key.value)
    return names.noun_for(key) if isinstance(key, ast.Name | ast.Attribute) else otherwise


def _columns(rows: _Rows, key: ast.expr, by_position: bool) -> _Rows:
    noun = _noun(key, rows.noun)
    if by_position or isinstance(key, ast.Slice):
        ends = (key.lower, key.upper) if isinstance(key, ast.Slice) else ()
        is_named = any(isinstance(getattr(end, "value", None), str) for end in ends)
        return rows.then(".loc[:, " if is_named else ".iloc[:, ", key, "]", noun=noun)
    return rows.then("[", key, "]", noun=noun)


class _Following:
    """From a row to the plain values that are taken from it."""

    def __init__(self, survey: Survey, method: ast.FunctionDef) -> None:
        self._survey, self._method = survey, method
        self.reads: list[_Read] = []
        self.unneeded: list[ast.stmt] = []

    def on(self, node: ast.expr, rows: _Rows) -> None:
        survey, parent = self._survey, self._survey.parent(node)
        is_a_cell = isinstance(getattr(node, "slice", None), ast.Constant) and not survey.type(node)
        if is_a_cell or survey.type(node).startswith(_CELLS):
            self.reads.append(_Read(node, rows))
            return None
        call = survey.parent(parent)
        match parent:
            case _ if survey.type(node) not in ("pandas.Series", "") or node in changed_in_place(parent):
                pass
            case ast.Subscript() if parent.value is node:
                return self.on(parent, _columns(rows, parent.slice, by_position=False))
            case ast.Attribute(attr="iloc") if isinstance(call, ast.Subscript) and isinstance(
                call.ctx, ast.Load
            ):
                return self.on(call, _columns(rows, call.slice, by_position=True))
            case ast.Attribute(attr="values"):
                return self._as_an_array(parent, rows)
            case ast.Attribute() if isinstance(call, ast.Call) and call.func is parent:
                return self._on_a_method(call, rows)
            case ast.Attribute() if survey.type(parent).startswith(_CELLS) and parent.attr not in (
                "name",
                "size",
            ):
                return self.on(parent, rows.then(f'["{parent.attr}"]', noun=parent.attr))
            case ast.Call() if ast.unparse(parent.func).endswith((".array", ".asarray")):
                return self._as_an_array(node, rows)
            case ast.Assign(targets=[ast.Name() as target]):
                return self._on_a_variable(target, parent, rows)
        raise LeftOut(f"Line {node.lineno} uses the row in a way that an array does not allow.")

    def _on_a_method(self, call: ast.Call, rows: _Rows) -> None:
        name, given = (
            called_name(call),
            [*call.args, *(one.value for one in call.keywords if one.arg != "copy")],
        )
        if name == "astype" and len(given) == 1:
            self.on(call, replace(self._typed(rows), is_whole_row=False).then(".astype(", given[0], ")"))
        elif name == "drop" and len(given) == 1:
            self.on(call, rows.then(".drop(columns=", given[0], ")"))
        elif name == "to_numpy" and len(given) <= 1:
            typed = (
                replace(self._typed(rows), is_whole_row=False).then(".astype(", *given, ")")
                if given
                else rows
            )
            self._as_an_array(call, typed)
        elif name in ("tolist", "to_list"):
            self.reads.append(_Read(call, rows, ".tolist()"))
        else:
            raise LeftOut(f"Line {call.lineno} calls {name} on the row.")

    def _as_an_array(self, node: ast.expr, rows: _Rows) -> None:
        is_copied_next = getattr(self._survey.parent(node), "attr", "") in ("astype", "copy")
        self.reads.append(_Read(node, rows, "" if is_copied_next else ".copy()"))

    def _on_a_variable(self, target: ast.Name, statement: ast.Assign, rows: _Rows) -> None:
        later = [one for one in ast.walk(self._method) if isinstance(one, ast.Name) and one is not target]
        needed = {target.id, *(one.id for one in ast.walk(rows.index) if isinstance(one, ast.Name))}
        is_set_again = (
            one.id in needed and (one.id == target.id or one.lineno > target.lineno)
            for one in later
            if not isinstance(one.ctx, ast.Load)
        )
        if any(is_set_again) or self._survey.doubt([rows.index]):
            raise LeftOut(f"{target.id} or its index may be another by the time it is used.")
        self.unneeded.append(statement)
        for use in (one for one in later if one.id == target.id):
            self.on(use, rows)

    def _typed(self, rows: _Rows) -> _Rows:
        """pandas upcasts a row's ints to floats if any column is a float."""
        frame = self._survey.value(rows.frame)
        is_mixed = rows.is_whole_row and frame is not None and frame["dtype"] == "mixed numbers"
        return rows.then(".astype(", rows.frame, ".iloc[0].dtype)") if is_mixed else rows

    def table_of(self, read: _Read) -> tuple[_Piece, ...]:
        return (*self._typed(read.rows).table, ".to_numpy()")


def _plan(
    survey: Survey, method: ast.FunctionDef, picks: dict[ast.Subscript, _Rows], proposal: Proposal
) -> Rewrite:
    following = _Following(survey, method)
    for node, rows in picks.items():
        following.on(node, rows)
    quoted = [piece for read in following.reads for piece in read.rows.table if isinstance(piece, ast.expr)]
    variables = {one.id for piece in quoted for one in ast.walk(piece) if isinstance(one, ast.Name)}
    if variables & locals_of(method) - {"self"} or survey.doubt(quoted):
        raise LeftOut("Which columns are read may differ from sample to sample.")
    indices = {one for rows in picks.values() for one in ast.walk(rows.index)}
    rewritten = (
        one for node in (*picks, *quoted, *(read.node for read in following.reads)) for one in ast.walk(node)
    )
    if why := survey.changes.to(one for one in rewritten if one not in indices):
        raise LeftOut(why)
    if survey.found.later["runs_for_later_objects"] and any(map(_is_by_label, picks)):
        raise LeftOut("It finds rows by label, and a table that is made later may have other labels.")
    frames = {
        ast.unparse(rows.frame): value["size"]
        for rows in picks.values()
        if (value := survey.value(rows.frame))
    }
    needed, free = sum(frames.values()) * survey.processes, survey.model.machine.memory_available
    if needed > SHARE_OF_FREE_MEMORY * free:
        raise LeftOut(
            f"Each worker would keep its own arrays: up to {size(needed)}, and {size(free)} is free."
        )
    proposal.covers += [read.node for read in following.reads]
    return partial(_write, survey, method, following)


def _name_for(survey: Survey, read: _Read) -> str:
    """Columns that are picked by position have none of their own."""
    statement = _statement(survey, read.node)
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    is_nameless = read.rows.noun == names.noun_for(read.rows.frame)
    return target.id if is_nameless and isinstance(target, ast.Name) else read.rows.noun


def _write(survey: Survey, method: ast.FunctionDef, following: _Following, editing: Editing) -> None:
    source, _ = editing.sources.statement(survey.project, method)
    properties: dict[str, str] = {}

    def code(piece: _Piece) -> str:
        if isinstance(piece, str | ast.Slice):
            return source.in_its_quotes(piece) if isinstance(piece, str) else ast.unparse(piece)
        return source.code(editing.sources.find(survey.project, piece)[1])

    for read in following.reads:
        table = "".join(map(code, following.table_of(read)))
        if table not in properties:
            name = properties[table] = names.new_name(
                survey, editing, f"{_name_for(survey, read)}_array", is_attribute=True
            )
            why = "pandas builds a Series for each row, which takes far longer than indexing an array."
            add_property(
                editing,
                survey,
                method,
                name,
                [cst.parse_statement(f"return {table}")],
                why * (len(properties) == 1),
            )
        _, node = editing.sources.find(survey.project, read.node)
        source.replace(
            node, cst.parse_expression(f"self.{properties[table]}[{code(read.rows.index)}]{read.after}")
        )
    for statement in following.unneeded:
        source.replace(editing.sources.statement(survey.project, statement)[1], [])


CURE = Cure("row-arrays", propose)
