"""The speed-up of a candidate over the baseline, from trials made in pairs."""

import functools
import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

MIN_PAIRS, MAX_PAIRS, MAX_LIVE_PAIRS = 2, 5, 8
SMALLEST_GAIN = 1.05
WORTH_AN_EDIT = 1.1
MAY_HIDE_MUCH = 1.5  # an interval that reaches this far does not show that there is no gain
# Two runs can agree by luck. No run is taken to repeat more closely than this.
NOISE_FLOOR = 0.02
# Where the two sides lie in two starts, they cannot take turns. So they are taken to be noisier.
PAIRS_APART, NOISE_APART = 3, 0.04

Pairs = Sequence[tuple[float, float]]


@functools.cache
def _quantile(freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, confidence))


class Estimate(NamedTuple):
    mean: float
    error: float
    freedom: float

    def bound(self, confidence: float) -> float:
        """Student's. It is the upper one above 0.5, and the lower one below."""
        return self.mean + _quantile(self.freedom, confidence) * self.error


class Speedup(NamedTuple):
    ratio: float
    low: float
    high: float


def speedup(pairs: Pairs, floor: float = NOISE_FLOOR) -> Speedup:
    """The geometric mean, with a 95% Student interval on the log times of whole trials."""
    before, after = ([math.log(pair[side]) for pair in pairs] for side in (0, 1))
    spread = max((variance(before) + variance(after)) / 2, floor**2)
    gain = Estimate(fmean(before) - fmean(after), math.sqrt(2 * spread / len(pairs)), 2 * len(pairs) - 2)
    return Speedup(math.exp(gain.mean), math.exp(gain.bound(0.025)), math.exp(gain.bound(0.975)))


def is_shown(pairs: Pairs, needed: float, floor: float = NOISE_FLOOR) -> bool:
    if len(pairs) < MIN_PAIRS:
        return False
    measured = speedup(pairs, floor)
    return measured.ratio >= needed and measured.low > _clear_of_noise(needed)


def _clear_of_noise(needed: float) -> float:
    return SMALLEST_GAIN if needed >= WORTH_AN_EDIT else 1


def needs_another_pair(
    pairs: Pairs, needed: float, floor: float = NOISE_FLOOR, most: int = MAX_PAIRS
) -> bool:
    if len(pairs) < MIN_PAIRS:
        return True
    measured = speedup(pairs, floor)
    # Each look at the pairs is another chance to pass by luck, so stopping early needs a clearer gain.
    margin = SMALLEST_GAIN if len(pairs) < 4 else 1.02
    clear = measured.ratio >= needed and measured.low > max(margin, _clear_of_noise(needed))
    near_enough = math.sqrt(needed) if len(pairs) < 4 else needed
    may_be_worth_it = measured.ratio >= near_enough or measured.high >= MAY_HIDE_MUCH
    return len(pairs) < most and not clear and may_be_worth_it and measured.high >= needed
