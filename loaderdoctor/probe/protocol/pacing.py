"""What the probe and the analysis must agree on about the pace of a loop."""

from __future__ import annotations

import math
from collections.abc import Sequence

COSTLY_WAIT = 0.1  # of the time. From there on, the loader that is waited for most is the tuned one.
SLOW_WINDOWS = 15  # after which a trial of very slow batches settles for fewer of them
SHORT_PASS_WINDOWS = 2.5  # A trial that weighs persistent workers sees two passes, if each takes no more.
SHORTEST_PAUSE_SECONDS = 0.15
MOST_PAUSES = 3  # that can each be a one-off
STEADY_WITHIN = 0.05  # of the wait share
BLOCKS = 8
SETS_TO_SHOW_A_LEAK = 2  # of workers, alive beside the set in use
_STUDENT = {3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}  # at 95%, by the number of blocks
_LONGEST_ROUND = 64


def head_batches(workers: int, prefetch_factor: int) -> int:
    """Batches at the start of a pass that were fetched ahead, and so say nothing of the pace."""
    return max(2, workers * prefetch_factor)


def is_pause(step_seconds: float, usual_period: float) -> bool:
    return step_seconds > max(SHORTEST_PAUSE_SECONDS, 5 * usual_period)


def round_batches(workers: int, cycle: int) -> int:
    """The fewest batches that hold whole cycles and, unless that takes too many, a turn of each worker."""
    both = math.lcm(max(1, workers), cycle)
    return both if both <= _LONGEST_ROUND else cycle * math.ceil(max(1, workers) / cycle)


def margin(blocks: Sequence[float]) -> float | None:
    """Half the width of a 95% interval on the mean of those blocks' figures."""
    count = len(blocks)
    if count not in _STUDENT:
        return None
    mean = sum(blocks) / count
    return _STUDENT[count] * math.sqrt(sum((one - mean) ** 2 for one in blocks) / (count - 1) / count)
