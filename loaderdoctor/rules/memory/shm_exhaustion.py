import re

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import SHARED_MEMORY, Failure, Finding, Result, Trial
from loaderdoctor.record.settings import uses_processes
from loaderdoctor.record.units import size
from loaderdoctor.rules.rule import FailureRule, Rule

EXPLANATION = """The batches in flight need more shared memory (/dev/shm) than there is.

Each worker keeps `prefetch_factor` batches ready there. The need is the size of a real batch times that
number, and it is reached whenever the loop falls behind or pauses. Docker gives 64 MB by default: raise it
with `--shm-size`, or use fewer workers, a lower `prefetch_factor` or smaller types."""
_FIX = "Give it more (docker run --shm-size, or --ipc=host), or lower num_workers and prefetch_factor."
_RAN_OUT = re.compile(r"insufficient shared memory|unable to (write to file|allocate shared memory)")


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline, room = model.baseline, model.machine.shm_free
    if room is None or not uses_processes(model.settings):
        return None
    batches = min(
        model.settings["num_workers"] * model.settings["prefetch_factor"] + 1, baseline.horizon.batches
    )
    need = batches * baseline.batch_bytes * baseline.ranks
    if need <= 0.8 * room:
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Batches in flight can take {size(need)} of shared memory, and {size(room)} is free",
        detail=f"Up to {batches:,} batches of {size(baseline.batch_bytes)} wait there. A worker dies when "
        "it is full.",
        fix=_FIX,
        location=model.loader.created_at,
        evidence={"need_bytes": need, "room_bytes": room, "batch_bytes": baseline.batch_bytes},
    )


def check_crash(failure: Failure, result: Result) -> Finding | None:
    if not (failure.ran_out_of == SHARED_MEMORY or _RAN_OUT.search(failure.output)):
        return None
    room = result.machine.shm_free
    return Finding(
        id=RULE.id,
        severity="error",
        summary="Shared memory ran out",
        detail=f"/dev/shm had {size(room or 0)} free when the script started.",
        fix=_FIX,
        location=next(
            (loader.created_at for loader in result.loaders if loader.settings["num_workers"]), None
        ),
        evidence={"need_bytes": None, "room_bytes": room},
    )


RULE = Rule("shm-exhaustion", EXPLANATION, check, about_speed=False)
CRASH_RULE = FailureRule(RULE.id, EXPLANATION, check_crash)
