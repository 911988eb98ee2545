"""Cures for the loaders beside the tuned one. Once training is quick, validation is most of what is left."""

import math
from typing import NamedTuple

from loaderdoctor.cures import AT_THE_LOADERS_CALL
from loaderdoctor.cures.cure import SHARE_OF_FREE_MEMORY, WORTH_A_CURE
from loaderdoctor.job import Job
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.settings import Settings
from loaderdoctor.search.curing.cured import Cured
from loaderdoctor.search.curing.offers import Offer, offers_for, survey_of, survey_plan
from loaderdoctor.search.loaders import Loaders
from loaderdoctor.search.sweep import Sweep

_WORTH_A_CHANGE = 1.25  # No trial backs it, and such a loop is a small part of the run.


class Other(NamedTuple):
    model: Model
    offers: list[Offer]  # the best of each kind
    needs_no_workers: bool


def survey_the_others(job: Job, loaders: Loaders) -> list[Other]:
    """None is worth a start. Loaders that one call builds get the cures of the first."""
    found, known = [], [loaders.tuned.model.loader]
    for sweep, _ in loaders.others:
        loader = sweep.model.loader
        has_its_own_call = not any(map(loader.is_built_by_the_call_of, known))
        if loader.trains or loader.stream or not has_its_own_call or job.would_start(survey_plan(sweep)):
            continue
        known.append(loader)
        if survey := survey_of(job, sweep):
            # A cure that covers code would reach the tuned loader's samples too.
            offers = offers_for(job, survey, AT_THE_LOADERS_CALL)
            safe = [one for one in offers if one.proposal.write and not one.proposal.covers]
            best = list({one.record.id: one for one in reversed(safe)}.values())
            if sum(one.proposal.share for one in best) >= WORTH_A_CURE:
                steps = survey.found.pipeline["steps"] if survey.found.pipeline else []
                # Without workers, any draws would come from the training's own generators.
                never_draws = bool(steps) and not steps[-1]["doubt"]
                cured = Cured(sweep.model, tuple(one.proposal for one in best))
                found.append(Other(sweep.model, best, never_draws and _is_quicker_without_workers(cured)))
    return found


def with_the_others(cured: Cured, others: list[Other]) -> tuple[Cured, list[Offer]]:
    """All the caches share one part of the memory, and the tuned loader's comes first."""
    tuned, taken = cured.original, list[Offer]()
    room = SHARE_OF_FREE_MEMORY * tuned.machine.memory_available / tuned.baseline.ranks - cured.cache_bytes
    for model, offers, needs_none in others:
        has_a_cache = cured.fetch_left(model, is_warm=True) < cured.fetch_left(model, is_warm=False)
        fitting = [one for one in offers if (one.proposal.cache_bytes or 0) <= max(0, room)]
        if fitting and not has_a_cache:
            own = Cured(
                model,
                tuple(one.proposal for one in fitting),
                needs_no_workers=needs_none and fitting == offers,
            )
            cured, room, taken = cured.beside(own), room - own.cache_bytes, taken + fitting
    return cured, taken


def _is_quicker_without_workers(cured: Cured) -> bool:
    """Starting them for each short pass may now take longer than all that is left of the loading."""
    model = cured.original
    counts = range(1, model.settings["num_workers"] + math.ceil(model.cpus) + 1)
    return cured.predict(model, {"num_workers": 0}) < min(
        cured.predict(model, {"num_workers": count}) for count in counts
    )


def settings_once_cured(cured: Cured, sweep: Sweep, shared_count: int | None) -> Settings:
    """They are predicted, since trials of the uncured code would answer another question.

    `shared_count` is the number of workers that a shared flag is going to give it.
    """
    model = sweep.model
    own = model.settings["num_workers"]
    counts = [own, *range(1, math.ceil(model.cpus) + 1)] if shared_count is None else [shared_count]
    options: list[Settings] = [{"num_workers": count} for count in counts]
    if sweep.job.sees_the_epochs:
        options += [{**one, "persistent_workers": True} for one in options if one["num_workers"]]
    allowed = [options[0], *(one for one in options[1:] if sweep.allows(model.candidate(one)))]
    fastest = min(cured.predict(model, one) for one in allowed)
    best = next(one for one in allowed if cured.predict(model, one) <= _WORTH_A_CHANGE * fastest)
    return model.candidate(best).changes if best is not options[0] else {}
