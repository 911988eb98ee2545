"""What to try next for a pool or for Ray."""

import math

from loaderdoctor.record.settings import Settings, combine
from loaderdoctor.search.candidates import Search


def _fastest_pool(search: Search) -> Settings:
    pooled = [trial for trial in search.trials if trial.status == "ok" and trial.settings["num_workers"]]
    return combine(
        search.model.settings, min(pooled, key=lambda trial: trial.seconds_per_batch or 0).settings
    )


def sizes(search: Search) -> list[Settings]:
    """The knee, or half of it if that is the size now."""
    model = search.model
    size = model.knee if model.knee != model.settings["num_workers"] else math.ceil(model.knee / 2)
    return [combine(_fastest_pool(search), {"num_workers": size})]


def larger(search: Search) -> list[Settings]:
    best = _fastest_pool(search)
    if best["num_workers"] < search.model.knee:
        return []
    return [combine(best, {"num_workers": min(2 * search.model.knee, search.model.most_workers)})]


def executors(search: Search) -> list[Settings]:
    best = _fastest_pool(search)
    return [combine(best, {"executor": executor}) for executor in ("inline", "thread", "process")]


def ray_trials(search: Search) -> list[Settings]:
    model = search.model
    resent = model.loader.tasks.resent if model.loader.tasks else []
    steady = [argument.name for argument in resent if not argument.changes]
    lists = [names for names in (steady, [argument.name for argument in resent]) if names]
    changes: list[Settings] = [*({"send_once": names} for names in lists), {"executor": "inline"}]
    return [combine(model.settings, change) for change in changes]
