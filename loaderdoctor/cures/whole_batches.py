"""Asks a table in memory for a whole batch with one index."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from loaderdoctor.cures.cure import Cure, LeftOut, Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.syntax import called_name
from loaderdoctor.record.result import Loader

_LOST = ("batch_size", "sampler", "batch_sampler", "drop_last")
_A_FRAMEWORK = re.compile(r"prepare|setup_dataloaders|prepare_data_loader|fit|Trainer")


def propose(survey: Survey) -> Iterator[Proposal]:
    if "per-sample-overhead" in survey.findings:
        summary = "Fetch each batch at once, and not row by row"
        yield Proposal(summary, survey.model.loader.created_at, 1, list(survey.functions)).made_by(
            partial(_plan, survey)
        )


def _plan(survey: Survey, proposal: Proposal) -> Rewrite:
    model = survey.model
    if why := survey.found.why_not_at_once:
        raise LeftOut(why)
    if doubt := survey.doubt(survey.functions):
        raise LeftOut(f"Each row must stay on its own: {doubt}.")
    if change := survey.changes.to_the_way_of_fetching():
        raise LeftOut(change)
    if survey.found.later["builds_other_loaders"]:
        raise LeftOut(
            "Its line builds a loader for another dataset too, which may not take a list of indices."
        )
    for node in (one for function in survey.functions for one in ast.walk(function)):
        test = getattr(node, "test", None)
        asks = {one.id for one in ast.walk(test) if isinstance(one, ast.Name)} - {"self"} if test else set()
        if (asks and called_name(test) not in ("is_tensor", "isinstance")) or called_name(node) == "squeeze":  # type: ignore[arg-type]
            raise LeftOut(f"Line {vars(node)['lineno']} may treat a batch differently from a row.")
    if model.baseline.world_size > 1 or any(
        _A_FRAMEWORK.fullmatch(called_name(one)) for one in survey.project.calls
    ):
        raise LeftOut("Ranks and frameworks share out a loader's batches by its own sampler and batch size.")
    for node in (one for module in survey.project.modules for one in ast.walk(module)):
        if isinstance(node, ast.Attribute) and node.attr in _LOST:
            holder = ast.unparse(node.value)
            if (
                node.attr != "batch_size"
                or holder == model.loader.name
                or re.search(r"(?i)loader|dl\b|batches", holder)
            ):
                raise LeftOut(f"{survey.place_of(node)} reads the loader's {node.attr}, which would change.")
    return partial(_write, model.loader)


def _write(loader: Loader, editing: Editing) -> None:
    editing.call_of(loader).fetch_whole_batches(
        "One index for a whole batch is far quicker than one for each row."
    )


CURE = Cure("whole-batches", propose, ("per-sample-overhead",))
