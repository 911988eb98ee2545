from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.settings import describe_workers
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule, severity_of

EXPLANATION = """Some workers get no data, so the others do all the work.

Batches are counted for each worker. A stream that is shared out by file needs at least as many files as
workers, on every rank. Split it into more shards, or lower the number of workers."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    counts = model.baseline.inside.batches_per_worker
    idle = counts.count(0)
    if not idle or idle == len(counts):
        return None
    saves = min(model.fetch_bound_share, idle / len(counts)) if model.loader.stream else 0
    fewer = argument(model.loader, "num_workers", len(counts) - idle)
    return Finding(
        id=RULE.id,
        severity=severity_of(saves),
        summary=f"{idle} of {describe_workers(model.settings)} get no data",
        detail=f"They fetched {', '.join(map(str, counts))} batches.",
        fix=f"Split the stream into at least {len(counts)} shards, or set {fewer}."
        if model.loader.stream
        else f"Set {fewer}.",
        location=model.loader.fetched_at or model.loader.created_at,
        saves_share=saves,
        evidence={"samples_per_worker": [count * (model.loader.batch_size or 1) for count in counts]},
    )


RULE = Rule("idle-workers", EXPLANATION, check, explains=WORKER_COUNTS)
