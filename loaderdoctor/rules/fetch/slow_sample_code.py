from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, percent, shape
from loaderdoctor.rules.fetch.slow_spot import DOMINATES, SlowSpot, slow_spot
from loaderdoctor.rules.rule import ANY_LOOP, Rule

EXPLANATION = """One line or one transform takes most of the time of a fetch, and the loop waits for it.

Stacks are sampled after the timed window, blocked time included, and charged to your own innermost line,
with the library call beneath it. Composed transforms are timed step by step, and a few samples are traced
line by line. The cure follows from what they showed: the calls, the bytes read and delivered, and whether
every sample got the same result. Where that fits no known cure, you get the evidence alone."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    if model.fetch_blocked >= model.fetch_wall / 2 or model.baseline.read.wall < model.fetch_wall / 2:
        return None
    spot = slow_spot(model)
    saves, step = model.saved_by_dropping(spot.share), spot.seen.step
    is_the_wait = spot.share >= 0.5 and spot.cure is not None and model.fetch_bound_share >= WORTH_A_WARNING
    if spot.share < DOMINATES or (saves < WORTH_A_WARNING and not is_the_wait):
        return None
    return Finding(
        id=RULE.id,
        # Long tasks are what a pool is for, so they need a known cure to be worth a warning.
        severity="note" if model.loader.tasks and spot.cure is None else "warning",
        summary=f"{_subject(spot)} {percent(spot.share)} of each fetch",
        detail=f"That is {duration(spot.share * model.fetch_wall)} of the {duration(model.fetch_wall)} "
        f"that a {model.loader.unit} takes.{_beneath(spot)}{spot.what_was_seen}",
        fix=spot.fix,
        location=spot.location,
        saves_share=saves,
        evidence={
            "share_of_fetch": spot.share,
            **spot.evidence,
            "transform": step and step.name,
            "input_size": step and step.takes,
            "transforms": {f"{one.path} {one.name}": one.share for one in model.baseline.inside.transforms},
        },
    )


def _subject(spot: SlowSpot) -> str:
    count = len(spot.alike)
    if spot.seen.step:
        return (
            f"The transform {spot.alike[0]} takes"
            if count == 1
            else f"The transforms {', '.join(spot.alike)} take"
        )
    if spot.seen.location is None:
        return f"Library code ({spot.line and spot.line.library}) takes"
    return "One line takes" if count == 1 else f"{count} lines, which need the same fix, take"


def _beneath(spot: SlowSpot) -> str:
    if step := spot.seen.step:
        return f" {step.name} is {step.path}" + (
            f", and takes inputs of {shape(step.takes)}." if step.takes else "."
        )
    if spot.seen.location is None:
        return f" It is mostly in {spot.library_call}, and your line sets it up."
    calls = f" It calls {spot.library_call}." if spot.library_call else ""
    return f" {'It' if len(spot.alike) == 1 else 'The slowest'} is `{spot.seen.source}`.{calls}"


RULE = Rule("slow-sample-code", EXPLANATION, check, ANY_LOOP)
