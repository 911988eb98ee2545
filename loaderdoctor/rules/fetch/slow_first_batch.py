from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.settings import uses_processes
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

EXPLANATION = """Each pass waits long for its first batch, after its workers have started.

The first fetch of a pass is compared with the later ones, and its stack is sampled. A stream may fill a
shuffle buffer there, or a dataset list its files or build an index. Shuffle records or names before decoding
them, and scan once, in `__init__`. A cost that only the first epoch pays does not count."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found, loader = model.baseline.inside.first_batch, model.loader
    if found is None or model.baseline.inside.iterators:
        return None
    share = min(model.share(found.seconds), model.starved_share)
    if share < WORTH_A_WARNING:
        return None
    where = f" Most of it is spent at `{found.location.source}`." if found.location else ""
    once = "If it only reads data, and keeps no file or connection open, do it once in __init__."
    if uses_processes(model.settings) and not model.settings["persistent_workers"]:
        once = f"Set {argument(loader, 'persistent_workers', True)}, so that each worker pays it once. {once}"
    fills = (
        "If a shuffle buffer fills there, put records or file names in it and decode them afterwards. "
        "A smaller buffer fills sooner too, but shuffles less. If files are listed or scanned, do that once, "
        "in __init__."
    )
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Each epoch waits {duration(found.seconds)} for its first batch",
        detail=f"That is {percent(share)} of an epoch, besides the start of any workers, as seen in "
        f"{plural(found.passes, 'pass')}.{where}",
        fix=fills if loader.stream else once,
        location=found.location or loader.fetched_at or loader.created_at,
        saves_share=share,
        evidence={
            "first_batch_seconds": found.seconds,
            "epoch_seconds": model.baseline.epoch.total,
            "line": found.location and found.location.source,
        },
    )


RULE = Rule(
    "slow-first-batch",
    EXPLANATION,
    check,
    explains=("slow-sample-code", "io-wait", "stragglers", "batch-transfer", *WORKER_COUNTS),
)
