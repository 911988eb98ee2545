"""For --step: times the tuned loop anew, with a wait of that length in place of the script's own step."""

from loaderdoctor.errors import UsageError
from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import diagnose, first_plan
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Result
from loaderdoctor.record.units import duration, percent


def assume_the_step(job: Job, real: Model, step: float) -> None:
    """The first run has found the loop, and what is wrong with its data. Its timings are replaced."""
    result, loader = job.result, real.loader
    if not loader.traits.has_dataset:
        raise UsageError("--step needs a loop over a DataLoader, and this one has none. Leave --step out.")
    own = Result(kind=result.kind, verdict="inconclusive", machine=result.machine)
    beside = job.beside(own, keeps_notes=False)
    beside.config = job.config.model_copy(update={"epochs": real.baseline.horizon.epochs})
    plan = first_plan(job)._replace(
        loop=loader.loop_key, cuts=loader.needs_cuts, step=step, is_thorough=False, skip_steps=0, pick=None
    )
    plan = plan._replace(window_seconds=job.config.window)
    diagnose(beside, f"Watching it with a step of {duration(step)}", plan)
    if own.baseline is None and own.failure is None:
        job.note(
            "--step had no effect, because loaderdoctor could not take over this loader's batches. "
            f"Every figure here is for the script's own step of {duration(real.baseline.step_seconds)}."
        )
        return
    result.verdict, result.failure, result.baseline = own.verdict, own.failure, own.baseline
    result.trials, result.runs, result.others, result.whole_run = own.trials, [], [], None
    for one in result.loaders:
        one.wait_share = one.run_share = one.run_wait_share = None
    if baseline := own.baseline:
        seen = real.baseline
        baseline.assumed_step, baseline.own_step = step, seen.step_seconds
        baseline.setup_seconds, baseline.import_seconds = seen.setup_seconds, seen.import_seconds
        baseline.horizon.epochs_known = seen.horizon.epochs_known
        # Between its passes, the script's own code did not run: no set_epoch, for one.
        baseline.inside.order, baseline.inside.generators = seen.inside.order, seen.inside.generators
        if seen.preparation_share >= WORTH_A_WARNING:
            job.note(
                f"The loop's own code prepares data for {percent(seen.preparation_share)} of its time here. "
                "--step stands in for that too, so count it in."
            )
        if (elsewhere := real.share(seen.epoch.elsewhere)) >= WORTH_A_WARNING:
            job.note(
                f"The loop waits for its other sources for {percent(elsewhere)} of its time here. "
                "--step stands in for that too, so count it in."
            )
    job.save()
