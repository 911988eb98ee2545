import re

from loaderdoctor.analysis.model import Model
from loaderdoctor.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.rules.rule import ANY_LOOP, Rule
from loaderdoctor.units import duration, percent

EXPLANATION = """The host waits for the GPU at each step, so it cannot fetch while the GPU works.

It needs the GPU to stand idle for loading that the host itself does, and stack samples at a line that
reads a value back: `.item()`, `.cpu()`, `.tolist()`, a `print` or `synchronize()`. Add up losses on the
GPU, and read them every hundred steps."""
_READS_BACK = re.compile(r"\.(item|cpu|tolist|numpy)\(|synchronize\(|\b(float|int|print)\(")


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline = model.baseline
    lines = [
        one
        for one in baseline.inside.hot_lines
        if one.part == "step" and one.location and _READS_BACK.search(one.location.source)
    ]
    if baseline.clock != "cuda" or not lines:
        return None
    seconds = lines[0].share * baseline.step_seconds
    # Workers that are too slow would starve the GPU with or without it.
    on_the_host = model.starved_share - (model.fetch_bound_share if model.settings["num_workers"] else 0)
    saves = min(on_the_host, seconds / model.period)
    if saves < WORTH_A_WARNING:
        return None
    assert lines[0].location is not None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary="The host waits for the GPU at each step, and loads only afterwards",
        detail=f"It waits {duration(seconds)} at `{lines[0].location.source}`, and the GPU then stands idle "
        f"{percent(model.starved_share)} of the time.",
        fix="Add up loss.detach() on the GPU, and read it back only every hundred steps or so.",
        location=lines[0].location,
        saves_share=saves,
        evidence={
            "line": lines[0].location.source,
            "wait_seconds": seconds,
            "stream_idle_share": model.starved_share,
        },
    )


RULE = Rule("host-sync", EXPLANATION, check, ANY_LOOP)
