from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, size
from loaderdoctor.rules.rule import Rule

EXPLANATION = """Batches are copied to the GPU from ordinary memory, and the loop stands still meanwhile.

CUDA events around each such copy give its time on the stream that computes, without any wait for earlier
work. A copy that a side stream hides costs nothing. Set `pin_memory=True`, and copy with
`non_blocking=True`."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    copies = model.baseline.inside.pageable_copies
    seconds, copied = sum(copy.seconds for copy in copies), sum(copy.size for copy in copies)
    if model.baseline.clock != "cuda" or seconds < WORTH_A_WARNING * model.period:
        return None
    if model.settings["pin_memory"]:
        pin = "The loader pins its batches, but not this tensor. Copy the batch itself before you change it"
    else:
        pin = f"Set {argument(model.loader, 'pin_memory', True)}"
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Copying a batch to the GPU stops the loop for {duration(seconds)}",
        detail=f"Its {size(copied)} lie in pageable memory, so the copy cannot overlap with the step. "
        f"That is the mean of {copies[0].steps} steps.",
        fix=f"{pin}, and copy with .to(device, non_blocking=True).",
        location=copies[0].location,
        saves_share=min(1, seconds / model.period),
        evidence={"copy_seconds": seconds, "batch_bytes": copied},
    )


RULE = Rule("pageable-transfer", EXPLANATION, check, about_speed=False)
