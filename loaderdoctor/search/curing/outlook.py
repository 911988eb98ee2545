"""Chooses the settings for cured code before it has run, so that one patch can hold both."""

import math

from loaderdoctor.measure.intervals import SMALLEST_GAIN, WORTH_AN_EDIT
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.settings import Settings
from loaderdoctor.search.curing.cured import Cured
from loaderdoctor.search.loaders import Loaders
from loaderdoctor.search.sharing import seconds_beside
from loaderdoctor.verify.hazard import restarts

_OF_WORKERS = {"worker_threads", "prefetch_factor", "persistent_workers"}


def _limits_threads(settings: Settings) -> bool:
    return settings.get("main_threads") is not None


def expected_seconds(loaders: Loaders, cured: Cured, candidate: Candidate) -> float:
    """For each batch of the tuned loop, over the whole run, with what the loaders that follow it take."""
    model, rows = cured.original, [row for row in loaders.tuned.rows if row.status == "ok"]
    measured = [row for row in rows if row.settings == candidate.in_force]
    # Threads that fight slow the step down, which no prediction shows.
    alike = [row for row in rows if _limits_threads(row.settings) == _limits_threads(candidate.settings)]
    alike = alike if candidate.settings["num_workers"] else rows  # With no workers, they have none to fight.
    step = min(row.step_seconds or 0 for row in measured or alike or rows)
    ceiling = min((row.seconds_per_batch or math.inf for row in measured), default=math.inf)

    def seconds(is_warm: bool) -> float:
        own = min(ceiling, model.predict_cheaper(candidate, cured.fetch_left(model, is_warm), step))
        workers = candidate.settings["num_workers"]
        return own + seconds_beside(
            model, cured.that_follow(loaders.sharers), workers, lambda one: cured.fetch_left(one, is_warm)
        )

    return cured.over_the_run(seconds(is_warm=True), seconds(is_warm=False))


def best_settings(loaders: Loaders, cured: Cured) -> Candidate:
    """Among those that tie, the smallest change with the fewest workers wins."""
    sweep, own = loaders.tuned, cured.original.candidate()
    if cured.is_for_memory:  # What it saves shows only with the same workers.
        return own
    picks = loaders.picks()
    best = next((one.candidate for one in picks if one.model is sweep.model), own)
    followers = (one.candidate for one in picks if one.model in loaders.sharers)
    most = max(one.settings["num_workers"] for one in (best, *followers))
    plain = best.without("main_threads", *_OF_WORKERS)
    bases = [plain, best]
    # The step's threads may fight the cured loading too, whether or not the best settings limit them.
    if limited := next((row for row in sweep.ranked() if _limits_threads(row.settings)), None):
        bases.append(plain.changed({"main_threads": limited.settings["main_threads"]}))
    # With less to fetch, starting the workers for each epoch weighs more than it did in any row.
    if sweep.job.sees_the_epochs and cured.original.baseline.horizon.may_repeat:
        bases += [one.changed({"persistent_workers": True}) for one in bases]
    options = [
        base.changed({"num_workers": count})
        for base in bases
        for count in range(most + 1)
        if count or _OF_WORKERS.isdisjoint(base.changes)
    ]
    allowed = [one for one in options if cured.suits(one.settings) and sweep.allows(one)]
    # Trials have shown what keeping the workers gains, which is more than their start that the model knows.
    if best.changes.get("persistent_workers"):
        allowed = [one for one in allowed if not restarts(one.settings)]
    if not allowed:
        return own
    seconds = {place: expected_seconds(loaders, cured, one) for place, one in enumerate(allowed)}
    fastest = min(seconds.values())
    # No prediction shows what workers beyond the CPUs cost each other, but the search has seen it.
    is_crowded = most < own.settings["num_workers"] > cured.original.cpus
    if not is_crowded and expected_seconds(loaders, cured, own) < WORTH_AN_EDIT * fastest:
        return own
    tying = (allowed[place] for place in seconds if seconds[place] <= SMALLEST_GAIN * fastest)
    return min(tying, key=lambda one: (len(one.changes), one.settings["num_workers"]))
