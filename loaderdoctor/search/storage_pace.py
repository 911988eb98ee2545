"""Measures a loop that waits for storage twice: on samples that nothing has read, and on ones just read."""

from loaderdoctor.job import Job
from loaderdoctor.measure.conditions import DRIFT
from loaderdoctor.measure.trials import read_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY, CacheState
from loaderdoctor.record.result import Storage
from loaderdoctor.record.units import duration
from loaderdoctor.search.timer import Timer, why_not_live

_ENOUGH_UNREAD = 4  # times the batches of the first run, in an epoch


def time_the_storage(job: Job, model: Model) -> None:
    """Only where the script is still up, since these figures are not worth a start."""
    loader, baseline = model.loader, model.baseline
    if not (model.waits and model.waits_for_storage and loader.traits.has_dataset) or loader.stream:
        return
    if why_not_live(model) or not (timer := Timer(job, model)).is_up:
        return
    has_unread = baseline.horizon.batches >= _ENOUGH_UNREAD * baseline.batches_seen
    cold = _pace(timer, "Timing samples that nothing has read", "") if has_unread else None
    warm = _pace(timer, "Timing samples that were just read", "warm")
    found = baseline.storage = Storage(cold_seconds_per_batch=cold, warm_seconds_per_batch=warm)
    if (traced := baseline.inside.dissection) and traced.unit == "sample" and loader.batch_size:
        samples_a_second = loader.batch_size / (cold or baseline.seconds_per_batch)
        found.requests_a_second = (traced.requests or traced.opens) * samples_a_second or None
        found.bytes_a_second = traced.bytes_in * samples_a_second or None
    if cold and warm and cold >= DRIFT * warm and baseline.horizon.epochs > 1:
        job.note(
            f"A batch takes {duration(cold)} at its first read, and {duration(warm)} once it is cached. The "
            "figures are for first reads, so later epochs gain less if all the data stays cached."
        )


def _pace(timer: Timer, what: str, cache: CacheState) -> float | None:
    job, own = timer.job, timer.model.candidate()
    if not timer.is_up or job.seconds_left <= 0:
        return None
    plan = timer.plan(own, live=True)._replace(cache=cache, rival=STEADY_ONLY)
    recording = job.run(what, plan, timer.patience(timer.seconds_for(own)))
    row = read_trial(recording, own, timer.model.baseline.horizon, plan.cycle)
    seconds = row.seconds_per_batch
    job.as_it_is += [row] if seconds and not cache else []
    job.progress.end(f"{duration(seconds)} a batch" if seconds else "the script did not bear it")
    return seconds
