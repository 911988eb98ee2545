"""Measures how fast the loop would run if loading were free.

The step's own time under load overstates that, because workers and their threads slow the step too.
"""

from loaderdoctor.job import Job
from loaderdoctor.measure.trials import read_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.units import duration
from loaderdoctor.search.timer import Timer, why_not_live

_WORTH_A_CHECK = 0.1  # of a batch's time


def time_the_free_pace(job: Job, model: Model) -> None:
    """Only where the script is still up, since this figure is not worth a start."""
    baseline = model.baseline
    if why_not_live(model) or not model.loader.traits.has_dataset:
        return
    if baseline.assumed_step or model.has_too_few_batches or job.seconds_left <= 0:
        return
    timer, own = Timer(job, model), model.candidate()
    # One worker makes the batch, since each further one would have to finish its own before it stops.
    few = {"num_workers": 1, "prefetch_factor": 1} if model.settings["num_workers"] else {}
    plan = timer.plan(own, live=True)._replace(settings=few, holds=True, rival=STEADY_ONLY)
    if job.would_start(plan):
        return
    recording = job.run("Feeding the loop a ready batch", plan, timer.patience(timer.seconds_for(own)))
    free = read_trial(recording, own, baseline.horizon, plan.cycle).step_seconds
    job.progress.end(f"{duration(free)} a batch" if free else "the script did not bear it")
    if free and not _has_sped_up(timer, free):
        baseline.free_seconds_per_batch = free


def _has_sped_up(timer: Timer, free: float) -> bool:
    """A step that was still warming up in the first run would pass for one that loading slows."""
    baseline = timer.model.baseline
    gap = baseline.step_seconds - free
    if gap < _WORTH_A_CHECK * baseline.seconds_per_batch or not timer.is_up:
        return False
    again = timer.time("Timing", timer.model.candidate(), STEADY_ONLY)
    timer.job.as_it_is += [again] if again.seconds_per_batch else []
    return again.step_seconds is not None and again.step_seconds - free < gap / 2
