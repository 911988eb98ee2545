"""The whole run in words: what costs it most, and how much of it was seen."""

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_REWRITE, WORTH_A_WARNING, Result
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.step.loop_stall import name_of

PARTS = {
    "setup": "Set-up",
    "training_step": "Training: the model",
    "training_data": "Training: data",
    "evaluation_step": "Evaluation: the model",
    "evaluation_data": "Evaluation: data",
    "stalls": "Stalls",
}
_LITTLE_SEEN = 0.2  # of the run's steps


def costlier_than_the_loop(result: Result) -> str | None:
    """A first line, where something costs the run more than the tuned loop's data does."""
    run, baseline, tuned = result.whole_run, result.baseline, result.tuned_loader
    if run is None or baseline is None or tuned is None:
        return None
    own = (baseline.data_share or 0) * (tuned.run_share or 0)
    rivals = [
        (model.loader.run_wait_share or 0, f"waiting for {model.loader.name}, outside the training loop")
        for model, _ in Model.of_others(result)
        if not model.loader.trains
    ]
    if sum(stall.share for stall in baseline.stalls) >= WORTH_A_WARNING:
        top = max(baseline.stalls, key=lambda stall: stall.share)
        rivals.append((run.stalls or 0, f"standing still, mostly {name_of(top)} at {top.location}"))
    if (run.evaluation_step or 0) > max(WORTH_A_REWRITE, (run.training_step or 0) + (run.training_data or 0)):
        rivals.append((run.evaluation_step or 0, "evaluating the model, which is more than it trains"))
    share, what = max(rivals, default=(0, ""))
    whole = ", set-up included," if run.setup >= WORTH_A_WARNING else ""
    return f"Your run{whole} spends {percent(share)} of its time {what}." if share > own else None


def sureness(result: Result) -> str | None:
    baseline, loader = result.baseline, result.tuned_loader
    if baseline is None or loader is None or baseline.steps_seen is None:
        return None
    horizon, unit = baseline.horizon, "task" if loader.traits.sends_tasks else "step"
    in_all = horizon.batches * horizon.epochs // baseline.batches_a_step
    seen = f"Timed over {plural(baseline.steps_seen, unit)}"
    has_a_length = horizon.batches_known and (horizon.epochs_known or not horizon.is_renewed)
    if has_a_length and in_all > baseline.steps_seen:
        epoch = in_all // horizon.epochs
        epochs = "an epoch" if epoch >= baseline.steps_seen else "epochs"
        seen += f" of {in_all:,}" if horizon.epochs_known else f", in {epochs} of {epoch:,}"
    if baseline.wait_interval and loader.traits.has_batches:
        seen += ": the wait is {:.0%} to {:.0%}".format(*baseline.wait_interval)
    is_little = baseline.steps_seen < _LITTLE_SEEN * in_all or not horizon.batches_known
    has_more_to_find = result.verdict != "input-bound" or (baseline.data_share or 0) < 2 * WORTH_A_REWRITE
    if not (horizon.batches_known and horizon.epochs_known) and (
        in_brief(result) or costlier_than_the_loop(result)
    ):
        seen += ". The run's length is assumed"
    later = is_little and has_more_to_find and not baseline.skipped_seconds
    return f"{seen}." + " Later steps may differ: --skip-steps N measures them." * later


def in_brief(result: Result) -> str | None:
    """Where there is more to the run than its training loop."""
    run = result.whole_run
    if run is None or not (run.evaluation_step or run.evaluation_data) or costlier_than_the_loop(result):
        return None
    evaluation = (run.evaluation_step or 0) + (run.evaluation_data or 0)
    return (
        f"Of the whole run, evaluation takes {percent(evaluation)}, "
        f"and the wait for its data alone {percent(run.evaluation_data or 0)}."
    )


def projected(result: Result) -> str:
    run, baseline = result.whole_run, result.baseline
    if run is None or baseline is None or baseline.run_seconds is None:
        return ""
    horizon = baseline.horizon
    assumed = "" if horizon.batches_known and horizon.epochs_known else " Its length is assumed."
    missed = f" Not reached, and so not counted: {'; '.join(run.not_reached)}." if run.not_reached else ""
    return f"Projected to a run of {duration(baseline.run_seconds)}.{assumed}{missed}"
