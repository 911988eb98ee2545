"""Adds to the first run's result what lies around the tuned loop: the whole run, and the other loops."""

from loaderdoctor.fix.origins import Origins, name_the_count
from loaderdoctor.job import Job
from loaderdoctor.measure import timing, whole_run
from loaderdoctor.measure.diagnosis import measure_baseline, ranks_of
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.measure.trials import timed_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_REWRITE, Loader, OtherLoop
from loaderdoctor.record.units import duration, plural

_MOST_OTHERS = 3
_WORTH_TIMING = 0.02  # of the run. Such a loop weighs far more once the tuned one is quick.
_OF_THE_PROCESS = "The tuned loop decides this for the whole process."


def add_the_run(job: Job, recording: Recording, loops: list[Loop], model: Model) -> None:
    result, baseline = job.result, model.baseline
    tuned = ranks_of(loops, model.loader.loop_key)[0]
    run = whole_run.project(recording, loops, tuned, baseline, job.config.epochs)
    result.whole_run, baseline.run_seconds = run.shares, run.seconds
    baseline.stalls += run.stalls
    cut = list(dict.fromkeys(loop.key for loop in loops if any(trip.is_cut for trip in loop.passes)))
    training = {loop.key for loop in loops if loop.trains}
    for loader in result.loaders:
        if cost := run.loops.get(loader.loop_key or ""):
            loader.run_share, loader.run_wait_share = cost.seconds / run.seconds, cost.own_wait / run.seconds
        if loader.loop_key in training and (not loader.tuned or job.pick is None):
            continue
        loader.needs_cuts = [key for key in cut if key != loader.loop_key] if cost else []
    if not model.loader.traits.has_batches:
        _note_stored_batches(job, [loop for loop in loops if loop.pid == tuned.pid], run.seconds)
    after_setup = 1 - run.shares.setup
    least = _WORTH_TIMING if result.kind == "sweep" and model.waits else WORTH_A_REWRITE
    for loader in _waiting_for(least * after_setup, result.loaders, model) if job.pick is None else ():
        passes = round(run.loops[loader.loop_key or ""].passes)
        other = Model(result.machine, loader, measure_baseline(recording, loops, loader, passes))
        is_minor = (loader.run_wait_share or 0) < WORTH_A_REWRITE * after_setup
        if other.waits and not other.has_too_few_batches and not (is_minor and loader.trains):
            _add_other(job, other, is_minor)
    if any(one.verdict == "input-bound" and not other.is_minor for one, other in Model.of_others(result)):
        result.verdict = "input-bound"
    _name_the_counts(job)


def _note_stored_batches(job: Job, loops: list[Loop], run_seconds: float) -> None:
    for loop in loops:
        if loop.trains and loop.kind.has_dataset and loop.passes:
            parts = timing.weighted((1, timing.observed(trip)) for trip in loop.passes)
            job.note(
                f"A loader gave {plural(loop.batches, 'batch')}, and the steps then went on without it. "
                f"Loading took {duration(parts.total - parts.step)} of about {duration(run_seconds)} in all."
            )


def _waiting_for(share: float, loaders: list[Loader], tuned: Model) -> list[Loader]:
    """Each loader once, by the loop that waits most for it."""
    found: dict[str, Loader] = {}
    for loader in sorted(loaders, key=lambda one: -(one.run_wait_share or 0)):
        matters = (loader.run_wait_share or 0) >= share > 0
        if matters and loader.traits.has_dataset and loader.key != tuned.loader.key:
            found.setdefault(loader.key, loader)
    return list(found.values())[:_MOST_OTHERS]


def _add_other(job: Job, model: Model, is_minor: bool) -> None:
    loader, baseline = model.loader, model.baseline
    for name in ("main_threads", "cpu_affinity", "env"):
        loader.fixed.setdefault(name, _OF_THE_PROCESS)
    tuned = job.result.tuned_loader
    loader.not_swept_because = (
        tuned.not_swept_because if tuned and baseline.world_size > baseline.ranks else None
    )
    row = timed_trial(model.candidate(), baseline.epoch, baseline.horizon)
    row.baseline = True
    job.result.others.append(
        OtherLoop(loop_key=loader.loop_key or "", baseline=baseline, is_minor=is_minor, trials=[row])
    )


def _name_the_counts(job: Job) -> None:
    loaders = [one for one in job.result.loaders if one.traits.has_dataset and one.batches_seen]
    if loaders and job.result.command:
        origins = Origins(loaders, job.result.command)
        for loader in loaders:
            name_the_count(loader, origins.of(loader, "num_workers"))
