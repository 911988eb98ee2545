from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, percent
from loaderdoctor.rules.rule import ANY_LOOP, Rule

EXPLANATION = """The host waits for the GPU at each step, so it cannot fetch while the GPU works.

It needs the GPU to stand idle for loading that the host itself does, and a line at which the host was timed
waiting until the GPU caught up. Such a line reads a value back, as `.item()`, `.cpu()`, a `print` or an `if`
on a tensor do. Add up losses on the GPU, and read them every hundred steps."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    waits = model.baseline.inside.device_waits
    if model.baseline.clock != "cuda" or not waits or waits[0].location is None:
        return None
    longest, place = waits[0], waits[0].location
    # Workers that are too slow would starve the GPU with or without it.
    on_the_host = model.starved_share - (model.fetch_bound_share if model.settings["num_workers"] else 0)
    saves = min(on_the_host, sum(wait.seconds for wait in waits) / model.period)
    if saves < WORTH_A_WARNING:
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary="The host waits for the GPU at each step, and loads only afterwards",
        detail=f"Over {longest.steps} steps it waited {duration(longest.seconds)} a step at "
        f"`{place.source}`. The GPU stands idle for loading {percent(model.starved_share)} of the time.",
        fix="Add up loss.detach() on the GPU, and read it back only every hundred steps or so.",
        location=place,
        saves_share=saves,
        evidence={
            "line": place.source,
            "wait_seconds": longest.seconds,
            "stream_idle_share": model.starved_share,
        },
    )


RULE = Rule("host-sync", EXPLANATION, check, ANY_LOOP)
