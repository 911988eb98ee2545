import re

from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.settings import uses_processes
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

EXPLANATION = """Each pass waits long for its first batch, after its workers have started.

The first fetch of a pass is compared with the later ones, and its stack is sampled. A stream may fill a
shuffle buffer there, or a dataset list its files or build an index. Shuffle records or names before decoding
them, and scan once, in `__init__`. A cost that only the first epoch pays does not count, unless that is the
only one. A run that resumes by reading up to its old place should restore the stream's position instead."""

_SKIPS = re.compile(r"^(_ = )?next\(|\.skip\(|islice\([^,]+, *[^,]+, *None\)")
_RESTORE = (
    "That line reads records only to throw them away, as on resuming. Save the stream's position with the "
    "checkpoint, and restore it: the streams of `datasets` have state_dict() and load_state_dict() for that."
)


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found, loader = model.baseline.inside.first_batch, model.loader
    if found is None or model.baseline.inside.iterators:
        return None
    share = min(model.share(found.seconds), model.starved_share)
    if share < WORTH_A_WARNING:
        return None
    skips = loader.stream and found.innermost is not None and _SKIPS.search(found.innermost.source)
    place = found.innermost if skips else found.location
    where = f" Most of it is spent at `{place.source}`." if place else ""
    is_the_run = model.baseline.horizon.epochs == 1
    who = "The loop" if is_the_run else "Each epoch"
    seen = f"an epoch, besides the start of any workers, as seen in {plural(found.passes, 'pass')}"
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
        summary=f"{who} waits {duration(found.seconds)} for its first batch",
        detail=f"That is {percent(share)} of {'the loop, in one stall' if is_the_run else seen}.{where}",
        fix=_RESTORE if skips else fills if loader.stream else once,
        location=place or loader.fetched_at or loader.created_at,
        saves_share=share,
        evidence={
            "first_batch_seconds": found.seconds,
            "epoch_seconds": model.baseline.epoch.total,
            "line": place and place.source,
        },
    )


RULE = Rule(
    "slow-first-batch",
    EXPLANATION,
    check,
    explains=("slow-sample-code", "io-wait", "stragglers", "batch-transfer", *WORKER_COUNTS),
)
