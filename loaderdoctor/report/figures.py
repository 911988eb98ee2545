"""Figures that a page shows in more than one place, and the reason wherever a quantity has two."""

from statistics import geometric_mean
from typing import NamedTuple

from loaderdoctor.record.result import Baseline, Loader, Result, Trial
from loaderdoctor.record.units import duration, percent, ratio


class Timing(NamedTuple):
    """Of one row, in seconds a batch."""

    seconds: float
    fastest: float
    slowest: float
    speed: float


def _shares_the_gain(result: Result) -> bool:
    """Whether the gain comes also from another loader of the same loop."""
    return any(loader.trains for loader in result.advised_others)


def is_confirmed(result: Result, trial: Trial) -> bool:
    """Whether the recommendation's gain is this row's own."""
    advice = result.recommendation
    has_gain = advice is not None and min(advice.speedup, *advice.interval) > 0
    return has_gain and trial is result.advised_trial and not _shares_the_gain(result)


def _as_it_is(result: Result) -> Trial | None:
    return next((trial for trial in result.trials if trial.baseline and trial.seconds_per_batch), None)


def confirmed_seconds(result: Result) -> tuple[float, float]:
    """Returns a batch's time without the fix and with it, in the trials that confirmed the gain.

    Where no such trials are of the whole fix, the second follows from the first run and the gain.
    """
    advice, best, baseline = result.recommendation, result.advised_trial, result.baseline
    assert advice is not None
    if best and best.confirmations and is_confirmed(result, best):
        before, after = (geometric_mean(side) for side in zip(*best.confirmations, strict=True))
        return before, after
    first = _as_it_is(result) or baseline
    own = (first and first.seconds_per_batch) or 0
    return own, own / advice.speedup


def timing(result: Result, trial: Trial) -> Timing | None:
    """The trial that picked the advised row favours it, so that row shows the confirmed gain."""
    seconds, first, advice = (
        trial.seconds_per_batch,
        _as_it_is(result) or result.baseline,
        result.recommendation,
    )
    if seconds is None:
        return None
    own = (first and first.seconds_per_batch) or seconds
    if advice and is_confirmed(result, trial):
        (low, high), after = advice.interval, confirmed_seconds(result)[1]
        return Timing(after, after * advice.speedup / high, after * advice.speedup / low, advice.speedup)
    error = 1 + (trial.error or 0)
    return Timing(seconds, seconds / error, seconds * error, own / seconds)


def about_the_rows(result: Result) -> list[str]:
    said = []
    own, best, baseline = _as_it_is(result), result.advised_trial, result.baseline
    if own and own.seconds_per_batch and best and best.seconds_per_batch and is_confirmed(result, best):
        said.append(
            "The advised row gives the time and the gain that new trials confirmed. Beside them, the script "
            f"as it is took {duration(confirmed_seconds(result)[0])}. The row's first trial, which findings "
            f"and remarks quote, took {duration(best.seconds_per_batch)} "
            f"({ratio(own.seconds_per_batch / best.seconds_per_batch)}x)."
        )
    if best and best.cures:
        said.append("The advised row runs the cured code, and the others the script's own.")
    if result.advised_others:
        said.append("These rows change one loader. The headline's gain is for all the changes together.")
    if own and own.seconds_per_batch and baseline:
        first = duration(baseline.seconds_per_batch), percent(baseline.wait_share)
        if first != (duration(own.seconds_per_batch), percent(own.wait_share or 0)):
            said.append(
                "The script as it is was timed again, and speeds compare with that. The rest of the report "
                f"starts from its first run: {first[0]}, waiting {first[1]}."
            )
    return said


def projected_loop(result: Result, loader: Loader) -> Baseline | None:
    """Only loaders that were worth tuning have one."""
    if loader.tuned:
        return result.baseline
    return next((other.baseline for other in result.others if other.loop_key == loader.loop_key), None)


def _elsewhere(baseline: Baseline) -> float:
    return baseline.epoch.elsewhere / (baseline.epoch.total or 1)


def wait_for(result: Result, loader: Loader) -> float | None:
    """The share of its loop. `Loader.wait_share` is of the short run, where start-up weighs more."""
    baseline = projected_loop(result, loader)
    return max(0, baseline.wait_share - _elsewhere(baseline)) if baseline else loader.wait_share


def about_the_waits(result: Result) -> list[str]:
    said = []
    waited_for = [loader for loader in result.loaders if wait_for(result, loader) is not None]
    if len(waited_for) > 1:
        said.append("Each wait is a share of the loop over that loader.")
    baseline, tuned = result.baseline, result.tuned_loader
    if baseline and tuned and percent(wait_for(result, tuned) or 0) != percent(baseline.wait_share):
        said.append(f"With its other sources, the tuned loop waits {percent(baseline.wait_share)}.")
    if baseline and any(projected_loop(result, loader) is None for loader in waited_for):
        said.append("Where a loader was not tuned, its wait is as seen, and not projected to a whole run.")
    return said


def about_the_parts(baseline: Baseline) -> list[str]:
    said = [
        "Shares are of the projection, in which the steady pace and the start-up count as in a real run. "
        f"The loop's wait of {percent(baseline.wait_share)} is all but the step."
    ]
    if baseline.preparation_share >= 0.005:
        said.append(
            f"The step here includes the {percent(baseline.preparation_share)} in which the loop prepares "
            "data. The bars count that as data."
        )
    if baseline.clock == "cuda":
        said.append("A wait counts only while the GPU stood idle.")
    return said
