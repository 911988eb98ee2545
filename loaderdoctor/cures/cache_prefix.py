"""Keeps each sample as it is before anything random happens to it."""

import ast
import json
from collections.abc import Iterator
from functools import partial

from loaderdoctor.cures import names
from loaderdoctor.cures.cure import SHARE_OF_FREE_MEMORY, WORTH_A_CURE, Cure, LeftOut, Proposal
from loaderdoctor.cures.extraction import Extraction, noun_of
from loaderdoctor.cures.parts import Part, best_first, parts_of
from loaderdoctor.cures.survey import Survey
from loaderdoctor.cures.wrapping import wrapped_in
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.fix.source import Source
from loaderdoctor.probe.protocol.survey import Pipeline
from loaderdoctor.record.units import size

_READ_NS, _KEY_NS, _BYTES_A_NS = 15_000, 10_000, 1.5  # what taking a sample from the cache costs
_ARRAY_NS, _OBJECTS_NS = 2, 20  # to pickle and hash one byte
_ARRAYS = ("numpy.ndarray", "torch.Tensor")
_ENTRY_BYTES = 250
_WORTH_THE_MEMORY = 0.25  # of a sample's time, for a cache that takes all the room that it may
_WHY = "Nothing random happens here, so each sample is made once, and the workers share it."
_WHY_A_PREFIX = "CachedPrefix reads each sample once, and the workers share it. Random steps still draw anew."


def propose(survey: Survey) -> Iterator[Proposal]:
    found = [*_of_the_transform(survey), *_of_statements(survey)]
    yield from (one for one, _ in best_first([(one, one.share) for one in found], _bulk))


def _bulk(proposal: Proposal) -> tuple[int, int]:
    """Of the cache, and of the patch."""
    return proposal.cache_bytes or 0, sum(len(ast.unparse(one)) for one in proposal.covers)


def _cost(survey: Survey, nanoseconds: float, moved: int) -> float:
    return (nanoseconds + moved / _BYTES_A_NS) / max(1, survey.found.nanoseconds)


def _check_it_pays(survey: Survey, proposal: Proposal) -> None:
    model = survey.model
    if not model.baseline.horizon.may_repeat:
        raise LeftOut("The script has one epoch, and a cache pays only from the second.")
    if model.baseline.horizon.seems_one_pass:
        raise LeftOut(
            "No loop over epochs was found, and a cache pays only from the second. "
            "If there are several, set --epochs."
        )
    needed, free = (proposal.cache_bytes or 0) * model.baseline.ranks, model.machine.memory_available
    fitting = min(1, SHARE_OF_FREE_MEMORY * free / max(1, needed))
    if fitting < 1 and fitting * proposal.share < _WORTH_THE_MEMORY:
        raise LeftOut(
            f"The cache would grow to {size(needed)}, which does not fit well: {size(free)} is free."
        )
    proposal.kept_share, proposal.needs_a_helper = fitting, True
    if fitting < 1:
        proposal.cache_bytes = round(fitting * (proposal.cache_bytes or 0))
        proposal.caveats.append(
            f"The cache has room for about {fitting:.0%} of the samples, and the others are made each time. "
            "It stops growing once half of the free memory is in use."
        )


def _of_the_transform(survey: Survey) -> Iterator[Proposal]:
    pipeline = survey.found.pipeline
    if pipeline is None:
        return
    # The tail costs little once it is batched, and its floats would take four times the memory.
    most = pipeline["tail"]["start"] + 1 if pipeline["tail"] else None
    for count, step in enumerate(pipeline["steps"][:most]):
        share = step["nanoseconds"] / max(1, survey.found.nanoseconds) - _cost(survey, _READ_NS, step["size"])
        saves = min(1, share * survey.found.together)
        if saves >= WORTH_A_CURE and not (count and step["doubt"]):
            after = f"after {step['name']}" if count else "as it is read"
            proposal = Proposal(f"Cache each sample {after}", survey.model.loader.created_at, saves)
            proposal.cache_bytes = (step["size"] + _ENTRY_BYTES) * pipeline["samples"]
            yield proposal.made_by(partial(_plan_for_the_transform, survey, pipeline, count))


def _plan_for_the_transform(survey: Survey, pipeline: Pipeline, count: int, proposal: Proposal) -> Rewrite:
    steps, changes = pipeline["steps"][: count + 1], survey.changes
    if doubt := steps[-1]["doubt"]:
        raise LeftOut(f"A sample may not be kept: {doubt}.")
    if why := changes.in_words(next(filter(None, (step["change"] for step in steps)), None)):
        raise LeftOut(why)
    if survey.found.later["is_loader_rebuilt"]:
        raise LeftOut("The loader is built anew for each epoch, and each would fill a cache of its own.")
    if changed := survey.model.loader.changes_between_epochs + survey.model.loader.changes_in_an_epoch:
        raise LeftOut(f"As it trains, the script changes {changed[0]}.")
    if why := changes.to_files(are_watched=not pipeline["reads_unseen"]):
        raise LeftOut(why)
    if pipeline["reads_unseen"]:
        proposal.caveats.append("Verify that no other program changes the dataset's files during training.")
    _check_it_pays(survey, proposal)
    names = [f"steps={json.dumps([step['name'] for step in steps[1:]])}"] if count else []
    return wrapped_in(survey, pipeline, "CachedPrefix", names, _WHY_A_PREFIX)


def _of_statements(survey: Survey) -> Iterator[Proposal]:
    for part, saves in best_first(
        [(one, _saves(one)) for one in parts_of(survey, may_keep_self=True)],
        lambda one: (one.size, one.keeps_self, one.length),
    ):
        if saves >= WORTH_A_CURE:
            proposal = Proposal(
                f"Cache {noun_of(part)} for each sample".replace("sample for ", "").replace("_and_", " and "),
                survey.place_of(part.nodes[0]),
                saves,
                list(part.nodes),
            )
            runs = survey.runs(part.nodes[0]) / survey.found.samples / survey.found.together
            proposal.cache_bytes = round(
                (part.size + _ENTRY_BYTES) * runs * (survey.model.loader.samples or 0)
            )
            yield proposal.made_by(partial(_plan_for_statements, part))


def _keying_self(part: Part) -> float:
    """Nanoseconds. A method's attributes are pickled whole, for each call."""
    survey = part.survey
    places = {one.attr: one for one in part.held if survey.runs(one)}.values()
    return sum(
        (survey.seen[one]["pickled"] or 0) * (_ARRAY_NS if survey.type(one) in _ARRAYS else _OBJECTS_NS)
        for one in places
    )


def _saves(part: Part) -> float:
    survey = part.survey
    can_be_stored = all(survey.kind(one) in ("plain", "data") for one in part.outputs.values())
    comes_again = all(survey.seen[one]["repeats"] for one in part.given) and len(set(part.keys)) > 1
    hashed = sum(
        value["size"] for one in part.given if (value := survey.value(one)) and value["kind"] == "data"
    )
    runs = survey.runs(part.nodes[0]) / survey.found.samples
    cost = runs * _cost(survey, _READ_NS + _KEY_NS + _keying_self(part), part.size + 3 * hashed)
    is_of_a_batch = survey.found.together > max(1, runs)  # No batch comes again.
    return part.share - cost if can_be_stored and comes_again and not is_of_a_batch else 0


def _plan_for_statements(part: Part, proposal: Proposal) -> Rewrite:
    survey = part.survey
    part.check_it_is_plain()
    part.check_its_files(proposal, part.paths, watches_opens=True)
    _check_it_pays(survey, proposal)
    # The data would stay right, but the timing's few samples would be found again, and a real run's never.
    upstream = survey.functions if "data" in map(survey.kind, part.given) else part.given
    if why := survey.changes.within(upstream):
        raise LeftOut(f"Its input may be another in each epoch. {why}")

    def decorator(source: Source) -> str:
        source.require("loaderdoctor.cache", "shared_cache")
        return "shared_cache"

    def write(editing: Editing) -> None:
        reads = part.paths or any(one["opened"] for one in survey.within(part.nodes))
        wish = f"{'load' if reads else 'make'}_{noun_of(part)}"
        name = names.new_name(survey, editing, wish, is_attribute=part.keeps_self)
        Extraction(part, name, _WHY).as_a_function(editing, decorator)

    return write


CURE = Cure("cache-prefix", propose, ("slow-sample-code", "discarded-work", "io-wait", "lost-cache"))
