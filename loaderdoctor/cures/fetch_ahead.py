"""Has threads make the slow read of every sample in a batch at once."""

import ast
from collections.abc import Iterator
from functools import partial

from loaderdoctor.cures.cure import Cure, LeftOut, Proposal
from loaderdoctor.cures.parts import best_first
from loaderdoctor.cures.survey import Code, Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.survey import MOSTLY_BLOCKED
from loaderdoctor.probe.protocol.syntax import called_name, locals_of, names_in
from loaderdoctor.source.refusal import NoSafeEdit

_THREADS = 16  # of the helper
_FEWEST_IN_A_BATCH = 2
_WHY = "Threads make this read for the whole batch at once. All else runs in its old order."
_LOAD = "Each process now has up to {} reads under way. Verify that the store allows that many."
_MAY_BE_SKIPPED = (ast.If, ast.IfExp, ast.BoolOp, ast.For, ast.While, ast.Match, ast.ExceptHandler)


def propose(survey: Survey) -> Iterator[Proposal]:
    model = survey.model
    together = min(_THREADS, model.loader.batch_size or 1)
    if together < _FEWEST_IN_A_BATCH or not model.waits_for_storage or survey.found.together > 1:
        return
    calls = (one for one in survey.seen if isinstance(one, ast.Call) and _is_one_read(survey, one))
    found = [
        (call, survey.share([call]) * survey.seen[call]["blocked"] * (1 - 1 / together)) for call in calls
    ]
    for call, saves in best_first(found, lambda call: survey.share([call])):
        if saves >= MOSTLY_BLOCKED:
            summary = f"Call {called_name(call)}() for a whole batch at once, in threads"
            proposal = Proposal(summary, survey.place_of(call), saves, [call], needs_a_helper=True)
            proposal.hides_waiting, proposal.caveats = True, [_LOAD.format(together)]
            yield proposal.made_by(partial(_plan, survey, call))


def _is_one_read(survey: Survey, call: ast.Call) -> bool:
    """A call whose value is thrown away, such as a sleep, reads nothing."""
    is_used = not isinstance(survey.parent(call), ast.Expr)
    return is_used and survey.runs(call) == survey.found.samples and bool(called_name(call))


def _plan(survey: Survey, call: ast.Call, _: Proposal) -> Rewrite:
    given = [*call.args, *(one.value for one in call.keywords)]
    inside = list(survey.within([call]))
    if doubt := next((one["in_threads"] for one in reversed(inside) if one["in_threads"]), ""):
        raise LeftOut(f"It may not be safe in threads: {doubt}.")
    if not all(map(partial(_comes_again, survey), [*given, *ast.iter_child_nodes(call.func)])):
        raise LeftOut("What it reads is not known until the sample is made.")
    for node in _before(survey, call):
        if doubt := survey.seen[node]["in_advance"]:
            raise LeftOut(f"The code before it would run twice, and {doubt}.")
    if why := survey.changes.to_files():
        raise LeftOut(why)
    return partial(_write, survey, call)


def _comes_again(survey: Survey, node: ast.AST) -> bool:
    """The helper knows a read by its function and its arguments, so a second run must give equal ones."""
    if not survey.runs(node):
        return True
    variables = names_in(node) & locals_of(survey.function_of(node)) - {"self"}
    is_held = isinstance(node, ast.Name | ast.Attribute) and not variables
    is_plain = survey.kind(node) in ("plain", "code") or (
        survey.kind(node) == "data" and survey.type(node) in ("builtins.dict", "builtins.list")
    )
    return survey.seen[node]["repeats"] and (is_held or is_plain)


def _before(survey: Survey, call: Code, depth: int = 0) -> list[Code]:
    """Returns all that a sample runs on its way to the call. Each sample must get there."""
    function = survey.function_of(call)
    around = [one for one in survey.project.around(call) if one in set(ast.walk(function))]
    if any(isinstance(one, _MAY_BE_SKIPPED) or hasattr(one, "generators") for one in around):
        raise LeftOut("Not every sample is sure to make that read.")
    if any(isinstance(one, ast.Try) and _catches_all(one) for one in around):
        raise LeftOut("A bare `except` or a `finally` is around it.")
    end = call.end_lineno or 0, call.end_col_offset or 0
    nodes = (one for one in ast.walk(function) if isinstance(one, Code) and one in survey.seen)
    own = [one for one in nodes if (one.end_lineno or 0, one.end_col_offset or 0) <= end]
    own = [one for one in own if one is not call and one not in around]
    callers = [one for one in survey.seen if isinstance(one, Code) and _leads_to(survey, one, function)]
    if depth > len(survey.functions) or not (callers or function.name == "__getitem__"):
        raise LeftOut(f"It is not known how a sample gets to {function.name}().")
    return [*own, *(one for caller in callers for one in _before(survey, caller, depth + 1))]


def _leads_to(survey: Survey, node: Code, function: ast.FunctionDef) -> bool:
    if survey.function_of(node) is function or not survey.runs(node):
        return False
    if function.name == "__getitem__" and isinstance(node, ast.Subscript):  # A dataset wraps this one.
        return survey.function_of(node).name == "__getitem__" and survey.share([node]) >= MOSTLY_BLOCKED
    return called_name(node) == function.name


def _catches_all(block: ast.Try) -> bool:
    return bool(block.finalbody) or any(
        one.type is None or "BaseException" in ast.unparse(one.type) for one in block.handlers
    )


def _write(survey: Survey, call: ast.Call, editing: Editing) -> None:
    source, function = editing.sources.find(survey.project, call.func)
    if source.unused_name("ahead") != "ahead":
        raise NoSafeEdit("The file has a name `ahead` of its own.")
    source.require("loaderdoctor.cache", "ahead")
    source.wrap(function, "ahead({})")
    source.comment(source.statements_around(function)[0], _WHY)


CURE = Cure("fetch-ahead", propose, ("io-wait", "slow-sample-code"))
