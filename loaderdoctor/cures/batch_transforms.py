"""Crops, flips and normalises a whole batch of pictures at once, and sends it as bytes."""

from collections.abc import Iterator
from functools import partial

from loaderdoctor.cures.cure import Cure, LeftOut, Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.cures.wrapping import wrapped_in
from loaderdoctor.fix.editing import Rewrite
from loaderdoctor.probe.protocol.survey import Pipeline
from loaderdoctor.record.units import in_words

_SAMPLE_NS, _VALUE_NS, _BATCH_NS = 8_000, 0.8, 150_000  # what the helper takes instead
_COLLATED_BYTE_NS = 0.4  # to stack one into new memory, which the survey does not time
_WORTH_TRYING = 0.03  # of a sample's time. It weighs more once a cache has taken the rest away.
_NOT_READING = 0.25  # of a sample's time at least, since the reading is timed on other samples
_WHY = "Batched makes the same pictures a batch at a time, and workers send them as bytes."


def propose(survey: Survey) -> Iterator[Proposal]:
    pipeline, loader = survey.found.pipeline, survey.model.loader
    if pipeline is None or (tail := pipeline["tail"]) is None:
        return
    # Timed alone, the tail pays more for fresh memory than it does in a sample. It cannot save the reading.
    whole = survey.found.nanoseconds
    after_the_reading = max(_NOT_READING * whole, whole - pipeline["steps"][0]["nanoseconds"])
    saved = min(tail["nanoseconds"], after_the_reading) + _COLLATED_BYTE_NS * (tail["size"] - tail["values"])
    cost = _SAMPLE_NS + _VALUE_NS * tail["values"] + _BATCH_NS / tail["batch_size"]
    if (saves := min(1, (saved - cost) / max(1, whole))) >= _WORTH_TRYING:
        summary = f"Run {in_words(tail['names'])} on a whole batch at once"
        proposal = Proposal(summary, loader.created_at, saves, needs_a_helper=True)
        yield proposal.made_by(partial(_plan, survey, pipeline, tail["doubt"]))


def _plan(survey: Survey, pipeline: Pipeline, doubt: str, _: Proposal) -> Rewrite:
    if doubt:
        raise LeftOut(f"The dataset may keep a picture that is not finished yet: {doubt}.")
    return wrapped_in(survey, pipeline, "Batched", [], _WHY)


CURE = Cure("batch-transforms", propose, ("slow-sample-code", "oversized-batch", "batch-transfer"))
