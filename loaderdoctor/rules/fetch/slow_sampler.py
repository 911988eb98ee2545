from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

EXPLANATION = """The sampler, which picks each batch's indices, holds up the main process.

Every call into it is timed. It runs in the main process, so no number of workers helps. Work out weights,
lengths and buckets once, in its `__init__`, and draw the order with NumPy or torch."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    inside, epoch = model.baseline.inside, model.baseline.epoch
    saves = min(model.share(inside.sampler_seconds), model.baseline.wait_share)
    if saves < 2 * WORTH_A_WARNING:
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"The sampler takes {duration(inside.sampler_seconds)} of a {duration(epoch.total)} epoch",
        detail=f"{inside.sampler} runs in the main process, so workers cannot take that off the loop.",
        fix="Work out weights, lengths and buckets once, in __init__, and draw the order with NumPy or "
        "torch.",
        location=inside.sampled_at or model.loader.created_at,
        saves_share=saves,
        evidence={"sampler": inside.sampler, "seconds_per_epoch": inside.sampler_seconds},
    )


RULE = Rule("slow-sampler", EXPLANATION, check, explains=("worker-restart", "batch-transfer", *WORKER_COUNTS))
