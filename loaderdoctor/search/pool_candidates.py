"""What to try next for a pool or for Ray."""

import math

from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.settings import Settings
from loaderdoctor.search.candidates import Search


def _fastest_pool(search: Search) -> Candidate:
    pooled = [trial for trial in search.trials if trial.status == "ok" and trial.settings["num_workers"]]
    return search.model.candidate(min(pooled, key=lambda trial: trial.seconds_per_batch or 0).settings)


def sizes(search: Search) -> list[Candidate]:
    """The size that the model finds enough, or half of it if the pool has that size now."""
    model = search.model
    size = model.knee if model.knee != model.settings["num_workers"] else math.ceil(model.knee / 2)
    return [_fastest_pool(search).changed({"num_workers": size})]


def larger(search: Search) -> list[Candidate]:
    best = _fastest_pool(search)
    if best.settings["num_workers"] < search.model.knee:
        return []
    return [best.changed({"num_workers": min(2 * search.model.knee, search.model.most_workers)})]


def executors(search: Search) -> list[Candidate]:
    best = _fastest_pool(search)
    return [best.changed({"executor": executor}) for executor in ("inline", "thread", "process")]


def ray_trials(search: Search) -> list[Candidate]:
    model = search.model
    resent = model.loader.tasks.resent if model.loader.tasks else []
    steady = [argument.name for argument in resent if not argument.changes]
    lists = [names for names in (steady, [argument.name for argument in resent]) if names]
    changes: list[Settings] = [*({"send_once": names} for names in lists), {"executor": "inline"}]
    return [model.candidate(change) for change in changes]
