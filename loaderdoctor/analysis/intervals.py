"""The speed-up of a candidate over the baseline, from fresh runs made in pairs."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

MIN_PAIRS, MAX_PAIRS = 2, 5
SMALLEST_GAIN = 1.05
# Two runs can agree by luck. No run is taken to repeat more closely than this.
_NOISE_FLOOR = 0.02


class Speedup(NamedTuple):
    ratio: float
    low: float
    high: float


def speedup(pairs: Sequence[tuple[float, float]]) -> Speedup:
    """The geometric mean, with a 95% Student interval on the log times of whole runs."""
    from scipy.special import stdtrit

    before, after = ([math.log(pair[side]) for pair in pairs] for side in (0, 1))
    spread = max((variance(before) + variance(after)) / 2, _NOISE_FLOOR**2)
    margin = float(stdtrit(2 * len(pairs) - 2, 0.975)) * math.sqrt(2 * spread / len(pairs))
    gain = fmean(before) - fmean(after)
    return Speedup(math.exp(gain), math.exp(gain - margin), math.exp(gain + margin))


def is_shown(pairs: Sequence[tuple[float, float]], needed: float) -> bool:
    if len(pairs) < MIN_PAIRS:
        return False
    measured = speedup(pairs)
    return measured.ratio >= needed and measured.low > 1


def needs_another_pair(pairs: Sequence[tuple[float, float]], needed: float) -> bool:
    if len(pairs) < MIN_PAIRS:
        return True
    measured = speedup(pairs)
    # Stopping early takes more than passing does, since each look is another chance to pass by luck.
    clear = measured.ratio >= needed and measured.low > SMALLEST_GAIN
    return len(pairs) < MAX_PAIRS and not clear and measured.ratio >= math.sqrt(needed)
