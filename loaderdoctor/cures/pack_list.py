"""Packs a large list into one array, whose pages forked workers go on sharing."""

import ast
from collections.abc import Iterator
from functools import partial

import libcst as cst

from loaderdoctor.cures.cure import Cure, LeftOut, Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.syntax import called_name, in_scope

_MOST_PADDING = 3  # an array of texts gives each the room of the longest
_WHY = "Reading a Python object writes to its page, so each forked worker would slowly copy the list."


def propose(survey: Survey) -> Iterator[Proposal]:
    copied = survey.model.baseline.inside.copied if "copy-on-read" in survey.findings else []
    for name in dict.fromkeys(one.path.rpartition(".")[2] for one in copied):
        lists = (
            one
            for one in survey.seen
            if isinstance(one, ast.Attribute) and survey.type(one) == "builtins.list"
        )
        if read := next((one for one in lists if ast.unparse(one) == f"self.{name}"), None):
            proposal = Proposal(
                f"Pack {name} into one array", survey.place_of(read), 0, [read], is_for_memory=True
            )
            yield proposal.made_by(partial(_plan, survey, read))


def _plan(survey: Survey, read: ast.Attribute, proposal: Proposal) -> Rewrite:
    name, value = read.attr, survey.value(read)
    assert value is not None
    every = (one for module in survey.project.modules for one in ast.walk(module))
    mentions = [one for one in every if isinstance(one, ast.Attribute) and one.attr == name]
    constructor = _constructor(survey, [one for one in mentions if not isinstance(one.ctx, ast.Load)], name)
    uses = [one for one in mentions if constructor not in survey.project.around(one)]
    if odd := next((one for one in uses if not _reads_it_as_any_sequence(survey, one)), None):
        raise LeftOut(f"{survey.place_of(odd)} may need {name} to be a list.")
    items = [parent for one in uses if isinstance(parent := survey.parent(one), ast.Subscript)]
    if why := survey.changes.to([*uses, *items]):
        raise LeftOut(why)
    is_simple = all(survey.type(one) == "builtins.str" for one in items) and all(
        called_name(survey.parent(one)) == "len" or survey.parent(one) in items for one in uses
    )
    is_text = value["dtype"] == "str" and value["widest"] * value["length"] <= _MOST_PADDING * value["size"]
    proposal.needs_a_helper = not (is_text and is_simple)

    def write(editing: Editing) -> None:
        source, last = editing.sources.statement(survey.project, constructor.body[-1])
        if not proposal.needs_a_helper:
            packed = f"{source.imported('numpy')}.array([text.encode() for text in self.{name}])"
            for item in items:
                its_source, node = editing.sources.find(survey.project, item)
                its_source.wrap(node, "{}.decode()")
        else:
            source.require("loaderdoctor.cache", "PackedList")
            packed = f"PackedList(self.{name})"
        comment = cst.EmptyLine(comment=cst.Comment(f"# {_WHY}"))
        source.insert_after(
            last, cst.parse_statement(f"self.{name} = {packed}").with_changes(leading_lines=[comment])
        )

    return write


def _constructor(survey: Survey, stores: list[ast.Attribute], name: str) -> ast.FunctionDef:
    around = (
        [one for one in survey.project.around(store) if isinstance(one, ast.FunctionDef)] for store in stores
    )
    functions = {one[0] if one else None for one in around}
    function = functions.pop() if len(functions) == 1 else None
    if (
        function is None
        or function.name != "__init__"
        or any(isinstance(one, ast.Return) for one in in_scope(function))
    ):
        raise LeftOut(f"{name} is not built by just one __init__, at whose end it could be packed.")
    return function


def _reads_it_as_any_sequence(survey: Survey, use: ast.Attribute) -> bool:
    parent = survey.parent(use)
    is_iterated = getattr(parent, "iter", None) is use or called_name(parent) in ("len", "enumerate", "zip")
    return is_iterated or (isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load))


CURE = Cure("pack-list", propose, ("copy-on-read",))
