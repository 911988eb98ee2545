import re

from loaderdoctor.analysis.model import Model
from loaderdoctor.analysis.spelling import argument
from loaderdoctor.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.rules.rule import Rule
from loaderdoctor.units import duration, size

EXPLANATION = """Batches are copied to the GPU from ordinary memory, and the loop stands still meanwhile.

Stack samples give the time at the line that copies. That time may include waiting for earlier GPU work,
so no more is counted than the batch's bytes would take at 5 GB/s. Set `pin_memory=True`, and copy with
`non_blocking=True`."""
_COPIES = re.compile(r"\.(to|cuda)\(")
_PAGEABLE_BYTES_PER_SECOND = 5e9


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline = model.baseline
    if baseline.clock != "cuda" or baseline.batch_devices != ["cpu"] or model.settings["pin_memory"]:
        return None
    lines = [
        one
        for one in baseline.inside.hot_lines
        if one.part == "step" and one.location and _COPIES.search(one.location.source)
    ]
    seconds = min(
        sum(line.share for line in lines) * baseline.step_seconds,
        baseline.batch_bytes / _PAGEABLE_BYTES_PER_SECOND,
    )
    if seconds < WORTH_A_WARNING * model.period:
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Copying a batch to the GPU stops the loop for about {duration(seconds)}",
        detail=f"Its {size(baseline.batch_bytes)} lie in pageable memory, so the copy cannot overlap with "
        "the step.",
        fix=f"Set {argument(model.loader, 'pin_memory', True)}, and copy with .to(device, "
        "non_blocking=True).",
        location=lines[0].location,
        saves_share=seconds / model.period,
        evidence={"copy_seconds": seconds, "batch_bytes": baseline.batch_bytes},
    )


RULE = Rule("pageable-transfer", EXPLANATION, check, about_speed=False)
