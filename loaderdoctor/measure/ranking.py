"""Puts measured rows in order, best first."""

import math
from collections.abc import Callable

from loaderdoctor.measure.intervals import SMALLEST_GAIN
from loaderdoctor.model.bottleneck import Model, is_busy
from loaderdoctor.record.result import Trial
from loaderdoctor.record.settings import Settings, changes_from, uses_processes

CLEAR_WIN = 1.25
# An extra must gain more than this, or luck among equal trials would get it advised. Limits on threads
# take more lines, and often a package.
_EXTRA_COSTS = {"main_threads": 1.1, "worker_threads": 1.1, "prefetch_factor": 1.04}
EXTRAS = tuple(_EXTRA_COSTS)


def needs_clear_win(model: Model, settings: Settings, may_fork: bool) -> bool:
    """Threads are risky, and a gain from spawn or from limiting idle threads is most likely noise."""
    if not uses_processes(settings):
        return bool(settings["executor"] == "thread" != model.settings["executor"])
    leaves_fork = may_fork and settings["start_method"] not in ("fork", model.settings["start_method"])
    return leaves_fork or ("main_threads" in settings and not is_busy(model.baseline.main))


def handicaps(model: Model, trials: list[Trial]) -> Callable[[Trial], float]:
    """Gives the factor by which a row must win."""
    may_fork = _may_fork(trials)

    def handicap(trial: Trial) -> float:
        costs = (_EXTRA_COSTS.get(name, 1) for name in changes_from(model.settings, trial.settings))
        return CLEAR_WIN if needs_clear_win(model, trial.settings, may_fork) else max(costs, default=1)

    return handicap


def _may_fork(trials: list[Trial]) -> bool:
    return any(trial.status == "ok" and trial.settings.get("start_method") == "fork" for trial in trials)


def rank(model: Model, trials: list[Trial]) -> list[Trial]:
    """Usable rows, best first. Among those that tie with the fastest, the cheapest comes first."""
    may_fork, handicap = _may_fork(trials), handicaps(model, trials)

    def score(trial: Trial) -> float:
        return (trial.seconds_per_batch or math.inf) * handicap(trial)

    def cost(trial: Trial) -> tuple[bool, int, int, float]:
        changes = changes_from(model.settings, trial.settings)
        return (
            needs_clear_win(model, trial.settings, may_fork),
            len(changes),
            trial.settings["num_workers"],
            score(trial),
        )

    left = sorted((trial for trial in trials if trial.status == "ok"), key=score)
    ranked = []
    while left:
        ranked.append(min((t for t in left if score(t) <= SMALLEST_GAIN * score(left[0])), key=cost))
        left = [trial for trial in left if trial is not ranked[-1]]
    return ranked
