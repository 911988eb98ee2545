"""Stops making the fields of a sample that no loop reads."""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import libcst as cst

from loaderdoctor.cures.cure import WORTH_A_CURE, Cure, LeftOut, Proposal
from loaderdoctor.cures.survey import Code, Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.syntax import called_name, in_scope, names_in
from loaderdoctor.record.units import in_words

_ELSEWHERE = "Any other script that uses this dataset loses those fields too."


@dataclass
class _Removal:
    keys: set[str] = field(default_factory=set)
    entries: list[tuple[ast.Dict, ast.expr]] = field(default_factory=list)  # with the value
    statements: list[ast.stmt] = field(default_factory=list)
    loops: list[ast.For] = field(default_factory=list)  # that make one field in each turn

    @property
    def gone(self) -> list[Code]:
        return [*(value for _, value in self.entries), *self.statements]


def propose(survey: Survey) -> Iterator[Proposal]:
    contents = survey.model.loader.contents
    unread = [key for key in contents.unread if isinstance(key, str)]
    fetches = [one for one in survey.functions if one.name == "__getitem__"]
    if not (unread and survey.found.collates_plainly and len(fetches) == 1):
        return
    removal = _removal(survey, fetches[0], set(unread))
    turns = sum(survey.runs(loop.body[-1]) for loop in removal.loops) / survey.found.samples
    skipped = min(1, len(set(unread) - removal.keys) / turns) if turns else 0
    saves = survey.share(removal.gone) + skipped * survey.share(removal.loops)
    if saves >= WORTH_A_CURE:
        keys = [key for key in unread if key in removal.keys or removal.loops]
        summary = f"Stop making {in_words([f'`{key}`' for key in keys])}, which the loop never reads"
        covers: list[ast.AST] = [*removal.gone, *removal.loops]
        proposal = Proposal(summary, survey.place_of(fetches[0]), saves, covers, caveats=[_ELSEWHERE])
        yield proposal.made_by(partial(_plan, survey, fetches[0], removal, keys))


def _removal(survey: Survey, fetch: ast.FunctionDef, unread: set[str]) -> _Removal:
    removal, nodes = _Removal(), list(in_scope(fetch))
    returned = [one.value for one in nodes if isinstance(one, ast.Return)]
    sample = returned[0] if len(returned) == 1 else None
    made = [sample]
    if isinstance(sample, ast.Name):
        uses = [
            one for one in nodes if isinstance(one, ast.Name) and one.id == sample.id and one is not sample
        ]
        made = [vars(survey.parent(one)).get("value") for one in uses if isinstance(one.ctx, ast.Store)]
        if not all(isinstance(one, ast.Dict) for one in made):
            return removal  # It may come with those fields.
        for use in (one for one in uses if isinstance(one.ctx, ast.Load)):
            if not _note_use(survey, survey.parent(use), unread, removal):
                return _Removal()
    for literal in (one for one in made if isinstance(one, ast.Dict)):
        for key, value in zip(literal.keys, literal.values, strict=True):
            if isinstance(key, ast.Constant) and key.value in unread:
                removal.keys.add(str(key.value))
                removal.entries.append((literal, value))
    _add_what_only_they_need(survey, fetch, removal)
    return removal


def _note_use(survey: Survey, use: ast.AST, unread: set[str], removal: _Removal) -> bool:
    """Returns whether this use of the sample is understood."""
    statement = survey.parent(use)
    loop = survey.parent(statement)
    is_set = isinstance(statement, ast.Assign) and statement.targets == [use]
    match use:
        case ast.Subscript(slice=ast.Constant(value=key)) if key not in unread:
            return True
        case ast.Subscript(slice=ast.Constant(value=str() as key)) if is_set:
            assert isinstance(statement, ast.stmt)
            removal.keys.add(key)
            removal.statements.append(statement)
            return True
        case ast.Subscript(slice=ast.Name(id=name)) if is_set and isinstance(loop, ast.For):
            removal.loops.append(loop)
            return name in names_in(loop.target) and _makes_only_that(survey, loop, statement)
    return False


def _makes_only_that(survey: Survey, loop: ast.For, last: ast.AST) -> bool:
    inside, names = set(ast.walk(loop)), [_assigned(one) for one in loop.body[:-1]]
    outside = (one for one in ast.walk(survey.function_of(loop)) if one not in inside)
    used = {one.id for one in outside if isinstance(one, ast.Name)}
    return loop.body[-1] is last and last not in loop.orelse and all(one and one not in used for one in names)


def _assigned(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return ""


def _add_what_only_they_need(survey: Survey, fetch: ast.FunctionDef, removal: _Removal) -> None:
    """From the end, so that a chain of assignments goes as a whole."""
    reads = [one for one in ast.walk(fetch) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)]
    for statement in reversed(fetch.body):
        gone = {one for node in removal.gone for one in ast.walk(node)}
        later = [
            one
            for one in reads
            if one.id == _assigned(statement) and one.lineno > (statement.end_lineno or 0)
        ]
        if later and gone.issuperset(later):
            removal.statements.append(statement)


def _plan(survey: Survey, fetch: ast.FunctionDef, removal: _Removal, keys: list[str], _: Proposal) -> Rewrite:
    if doubt := survey.doubt([*removal.gone, *removal.loops]):
        raise LeftOut(f"The code that makes them may matter to the rest: {doubt}.")
    if survey.found.later["runs_for_later_objects"] or survey.found.later["doubt"]:
        raise LeftOut("A loop that comes later may read them.")
    own = set(ast.walk(survey.parent(fetch)))
    for node in (one for module in survey.project.modules for one in ast.walk(module) if one not in own):
        if isinstance(node, ast.Constant) and node.value in keys and _asks_for(survey.parent(node)):
            raise LeftOut(f"{survey.place_of(node)} may read `{node.value!s}`.")
    return partial(_write, survey, removal, keys)


def _asks_for(node: ast.AST) -> bool:
    is_read = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
    return is_read or isinstance(node, ast.Compare) or called_name(node) in ("get", "pop")


def _write(survey: Survey, removal: _Removal, keys: list[str], editing: Editing) -> None:
    sources, project = editing.sources, survey.project
    editing.dropped.update(f"batch[{key!r}]" for key in keys)
    for statement in removal.statements:
        source, node = sources.statement(project, statement)
        source.replace(node, [])
    for literal in {literal for literal, _ in removal.entries}:
        source, found = sources.find(project, literal)
        elements = cst.ensure_type(found, cst.Dict).elements
        kept = [one for one, value in zip(elements, literal.values, strict=True) if value not in removal.gone]
        kept[-1:] = [one.with_changes(comma=elements[-1].comma) for one in kept[-1:]]
        source.replace(found, found.with_changes(elements=kept))
    for loop in removal.loops:
        source, first = sources.statement(project, loop.body[0])
        name = ast.unparse(vars(loop.body[-1])["targets"][0].slice)
        listed = source.in_its_quotes(json.dumps([key for key in keys if key not in removal.keys]))
        source.insert_before(first, f"if {name} in {listed}:  # The loop never reads these.\n    continue")


CURE = Cure("drop-fields", propose, ("unused-field", "slow-sample-code", "discarded-work"))
