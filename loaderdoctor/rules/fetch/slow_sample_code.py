from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, percent, shape
from loaderdoctor.rules.fetch.cures import GENERAL, cure
from loaderdoctor.rules.rule import ANY_LOOP, Rule

EXPLANATION = """One line or one transform takes most of the time of a fetch, and the loop waits for it.

Stacks are sampled after the timed window, blocked time included, and charged to your own innermost line,
with the library call beneath it. Composed transforms are timed step by step. The usual cures: an array in
place of pandas rows, smaller images on disk, tokenising ahead of time, keeping files open, and HDF5 chunks
of one sample."""
_DOMINATES = 0.3


def check(model: Model, trials: list[Trial]) -> Finding | None:
    inside, read = model.baseline.inside, model.baseline.read
    if model.fetch_blocked >= model.fetch_wall / 2 or read.wall < model.fetch_wall / 2:
        return None
    line, step = inside.hottest("read"), max(inside.transforms, key=lambda step: step.share, default=None)
    line_share = line.share * read.wall / model.fetch_wall if line else 0
    step = step if step and step.share >= _DOMINATES else None
    share = step.share if step else line_share
    saves = model.saved_by_dropping(share)
    if share < _DOMINATES or saves < WORTH_A_WARNING:
        return None
    place = line.location if line else None
    if step:
        what, place = f"The transform {step.name}", step.location or place
        beneath = f" It is {step.path}" + (
            f", and takes inputs of {shape(step.takes)}." if step.takes else "."
        )
    else:
        assert line is not None
        what = "One line" if place else str(line.innermost)
        beneath = f" It calls {line.library}." if line.library and place else ""
        beneath = f" It is `{place.source}`.{beneath}" if place else beneath
    fix = cure(inside, line, step)
    return Finding(
        id=RULE.id,
        # Long tasks are what a pool is for, so they need a known cure to be worth a warning.
        severity="note" if model.loader.tasks and fix == GENERAL else "warning",
        summary=f"{what} takes {percent(share)} of each fetch",
        detail=f"That is {duration(share * model.fetch_wall)} of the {duration(model.fetch_wall)} a "
        f"{model.loader.unit}.{beneath}",
        fix=fix,
        location=place or model.loader.fetched_at or model.loader.created_at,
        saves_share=saves,
        evidence={
            "share_of_fetch": share,
            "line": line and line.location and line.location.source,
            "library_call": line and (line.library if line.location else line.innermost),
            "transform": step and step.name,
            "input_size": step and step.takes,
            "transforms": {f"{one.path} {one.name}": one.share for one in inside.transforms},
        },
    )


RULE = Rule("slow-sample-code", EXPLANATION, check, ANY_LOOP)
