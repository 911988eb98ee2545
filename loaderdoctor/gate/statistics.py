"""Whether a figure got worse by more than a limit. Differences are of logarithms, or of shares."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

from loaderdoctor.measure.intervals import Estimate
from loaderdoctor.record.checks import Outcome

FEWEST_RUNS = 3
_NOISE_FLOOR = 0.01  # runs can agree by luck
_TRIMMED_FROM = 7
_OVER_THE_LIMIT, _UNDER_THE_LIMIT = 0.9, 0.95
# The check looks again after each run, and each look is another chance of a false alarm.
# The lower bar is for calibrated figures, whose noise seldom reaches the threshold.
SURE, VERY_SURE = 0.995, 0.9997


def of_sample(values: Sequence[float], floor: float = _NOISE_FLOOR) -> Estimate:
    """From seven values on, a fifth is trimmed at each end (Yuen): one stalled run must not decide."""
    count = len(values)
    if count < 2:
        return Estimate(values[0], math.inf, 1)
    cut = count // 5 if count >= _TRIMMED_FROM else 0
    kept = sorted(values)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = math.sqrt(max(variance(winsorised), floor**2) * (count - 1) / (len(kept) * (len(kept) - 1)))
    return Estimate(fmean(kept), error, len(kept) - 1)


def paired(old: Sequence[float], new: Sequence[float]) -> Estimate:
    return of_sample([after - before for before, after in zip(old, new, strict=True)])


def unpaired(old: Sequence[float], new: Sequence[float], assumed: float) -> Estimate:
    """Welch's. A single run is taken to have the `assumed` noise."""
    sides = [of_sample(side) if len(side) > 1 else Estimate(side[0], assumed, 30) for side in (old, new)]
    spread = sum(side.error**2 for side in sides)
    freedom = spread**2 / sum(side.error**4 / side.freedom for side in sides)
    return Estimate(sides[1].mean - sides[0].mean, math.sqrt(spread), freedom)


def by_seed(old: Sequence[tuple[int, float]], new: Sequence[tuple[int, float]]) -> Estimate | None:
    """Pairs the values of runs that drew the same samples. Runs that repeat a seed count as one."""
    seeds = sorted({seed for seed, _ in old if seed} & {seed for seed, _ in new})
    means = ([fmean(value for own, value in side if own == seed) for seed in seeds] for side in (old, new))
    return paired(*means) if seeds else None


def narrowest(*estimates: Estimate | None) -> Estimate:
    return min(filter(None, estimates), key=lambda one: one.bound(SURE) - one.mean)


def judge(estimate: Estimate, limit: float, margin: float = 0, sure: float = SURE) -> Outcome:
    """A regression is surely worse than before, and very likely past the limit.

    `margin` is an error that more runs would not shrink, as between two machines.
    """
    if estimate.bound(1 - _OVER_THE_LIMIT) > limit + margin and estimate.bound(1 - sure) > margin:
        return "regression"
    return "pass" if estimate.bound(_UNDER_THE_LIMIT) < limit else "inconclusive"
