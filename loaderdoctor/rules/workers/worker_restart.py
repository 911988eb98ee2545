from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.settings import describe_workers, uses_processes
from loaderdoctor.record.units import duration
from loaderdoctor.rules.rule import Rule

EXPLANATION = """The workers are stopped at the end of each epoch and started again for the next.

It is measured from `iter()` until the last worker begins its first fetch, plus the time to stop them.
Set `persistent_workers=True`, and build the loader once. Persistent workers keep their own copy of the
dataset, so they miss changes that the loop makes to it between epochs; a sweep checks for that."""
_CHECK_IT = "They would miss a change that the loop makes to the dataset, which a sweep checks for."
_UNCHECKED = "They would miss a change that the loop makes to the dataset, and that has not been checked."


def _seen_from_outside(model: Model) -> Finding | None:
    """Epochs cannot be told from there, so it may have been the job's only start."""
    epoch = model.baseline.epoch
    if not model.baseline.worker_starts or model.restart_share < 2 * WORTH_A_WARNING:
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary="The loop waited for new workers to start",
        detail=f"Starting by {model.settings['start_method']} and stopping took "
        f"{duration(epoch.startup + epoch.shutdown)} of the {duration(epoch.total)} that were watched.",
        fix=f"If that happens in each epoch, set persistent_workers=True. {_CHECK_IT}",
        location=model.loader.iterated_at,
        saves_share=model.restart_share,
        evidence={"start_method": model.settings["start_method"]},
    )


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline = model.baseline
    if not model.loader.counts_batches:
        return _seen_from_outside(model)
    saves = (model.restart_share + model.share(model.first_fetch_seconds)) * (1 - 1 / baseline.horizon.epochs)
    if not uses_processes(model.settings) or baseline.horizon.one_iterator or saves < WORTH_A_WARNING:
        return None
    rebuilt = model.settings["persistent_workers"]
    if rebuilt and baseline.worker_starts < 2:
        return None
    setting = argument(model.loader, "persistent_workers", True)
    fix = "Build the DataLoader once, outside the epoch loop." if rebuilt else f"Set {setting}."
    unsafe = next((t for t in trials if t.status == "unsafe" and t.settings.get("persistent_workers")), None)
    if unsafe and not rebuilt:
        fix = f"{setting} would cure it, but is unsafe as the script stands. {unsafe.reason}"
    elif len(trials) < 2 and not rebuilt:
        fix += f" {_CHECK_IT}"
    elif not (rebuilt or any(t.data and t.settings.get("persistent_workers") for t in trials)):
        fix += f" {_UNCHECKED}"
    seconds = baseline.epoch.startup + baseline.epoch.shutdown
    again = model.first_fetch_seconds
    first_fetch = f" New workers then need {duration(again)} more for their first batch." if again else ""
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Each epoch starts its {describe_workers(model.settings)} anew",
        detail=(
            f"Starting by {model.settings['start_method']} and stopping takes {duration(seconds)} "
            f"of a {duration(baseline.epoch.total)} epoch.{first_fetch}"
        ),
        fix=fix,
        location=model.loader.created_at,
        saves_share=saves,
        evidence={
            "startup_seconds_per_epoch": baseline.epoch.startup,
            "shutdown_seconds_per_epoch": baseline.epoch.shutdown,
            "epoch_seconds": baseline.epoch.total,
            "start_method": model.settings["start_method"],
        },
    )


RULE = Rule("worker-restart", EXPLANATION, check, settings=("persistent_workers",))
