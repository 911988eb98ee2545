"""What the probe and the analysis must agree on about the pace of a loop."""

from __future__ import annotations

SLOW_WINDOWS = 15  # after which a trial of very slow batches settles for fewer of them
SHORTEST_PAUSE_SECONDS = 0.15
MOST_PAUSES = 3  # that can each be a one-off


def head_batches(workers: int, prefetch_factor: int) -> int:
    """Batches at the start of a pass that were fetched ahead, and so say nothing of the pace."""
    return max(2, workers * prefetch_factor)


def is_pause(step_seconds: float, usual_period: float) -> bool:
    return step_seconds > max(SHORTEST_PAUSE_SECONDS, 5 * usual_period)
