from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.step import Stall
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.rule import ANY_STEP, Rule

EXPLANATION = """The loop stands still for work that is neither the model nor its data.

Each call that is known to save, log, draw, collect garbage or empty the GPU's cache is timed, within the
loop and between its epochs. On a GPU, only the time for which the GPU stood idle counts. Do the work less
often, or in the background. It is silent while all such calls cost under 5%."""
_WORK = {
    "saving": (
        "saving",
        "Save less often. Or copy the state to the CPU, and write that copy from a background thread.",
    ),
    "collecting": (
        "collecting garbage",
        "Remove the call: Python collects by itself. If memory then grows, call it once an epoch.",
    ),
    "emptying": (
        "emptying the GPU's cache",
        "Remove the call. It frees nothing that torch would not reuse, and the memory must be got again.",
    ),
    "logging": (
        "writing logs or results",
        "Write less often, or less each time: append what is new, and do not write it all again.",
    ),
    "drawing": ("drawing pictures", "Draw less often, or keep the numbers and draw them after training."),
}


def name_of(stall: Stall) -> str:
    return _WORK[stall.work][0] if stall.work in _WORK else stall.work


def check(model: Model, trials: list[Trial]) -> Finding | None:
    stalls = model.baseline.stalls
    share = min(1, sum(stall.share for stall in stalls))
    if share < WORTH_A_WARNING:
        return None
    top = max(stalls, key=lambda stall: stall.share)
    others = [
        f"{percent(one.share)} at {one.location}" for one in stalls if one is not top and one.share >= 0.01
    ]
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"The loop stands still {percent(top.share)} of the time, {name_of(top)}",
        detail=(
            f"`{top.location.source}` takes {duration(top.seconds)} {_how_often(model, top)}. "
            f"It was timed {plural(top.times_seen, 'time')}."
            + (f" Other stalls: {', '.join(others)}." if others else "")
        ),
        fix=_WORK[top.work][1] if top.work in _WORK else "Do it less often.",
        location=top.location,
        saves_share=share,
        evidence={
            "line": top.location.source,
            "work": top.work,
            "seconds_each": top.seconds,
            "every_batches": top.every,
            "times_seen": top.times_seen,
            "share": top.share,
        },
    )


def _how_often(model: Model, stall: Stall) -> str:
    unit = model.loader.unit
    if stall.every is None:
        return "after each epoch" if stall.every_epochs < 1.5 else f"every {stall.every_epochs:.0f} epochs"
    if stall.every < 0.9:
        return f"about {1 / max(stall.every, 0.01):.0f} times a {unit}"
    return f"at each {unit}" if stall.every < 1.5 else f"every {plural(round(stall.every), unit)}"


RULE = Rule("loop-stall", EXPLANATION, check, ANY_STEP, about_speed=False)
