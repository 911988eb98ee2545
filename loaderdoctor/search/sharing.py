"""Loaders that get their number of workers from one place are one decision."""

from collections.abc import Callable

from loaderdoctor.fix.origins import Origins
from loaderdoctor.fix.origins.kinds import Unknown
from loaderdoctor.job import Job
from loaderdoctor.model.bottleneck import Model


def sharers_of(job: Job, tuned: Model) -> list[Model]:
    """Returns the evaluation loops that cost the run enough to be tuned, and that follow the tuned one."""
    others = [model for model, _ in Model.of_others(job.whole_result) if not model.loader.trains]
    if not (others and job.typed and tuned.loader.traits.has_dataset) or job.config.has_axes:
        return []
    origins = Origins(job.whole_result.loaders, job.typed)
    shared = origins.of(tuned.loader, "num_workers")
    if isinstance(shared, Unknown):  # A trainer's one object of settings still serves all its loaders.
        others = [one for one in others if one.loader.settings_class]
        return [one for one in others if one.loader.created_at == tuned.loader.created_at]
    return [one for one in others if origins.of(one.loader, "num_workers") == shared]


def seconds_beside(
    tuned: Model, sharers: list[Model], workers: int, fetch_left: Callable[[Model], float] = lambda _: 1
) -> float:
    """Predicts what the sharers take with that many workers, for each batch of the tuned loop.

    `fetch_left` gives the share of a sharer's fetch that remains after a cure.
    """
    seconds = 0.0
    for one in sharers:
        now = one.predict_cheaper(one.candidate(), 1)
        # Its own search may keep its workers up, which matters much in an evaluation's short passes.
        kept = [{}, {"persistent_workers": True}] if workers and one.baseline.horizon.may_repeat else [{}]
        options = (one.candidate({"num_workers": workers, **more}) for more in kept)
        then = min(one.predict_cheaper(option, fetch_left(one)) for option in options)
        weight = (one.loader.run_share or 0) / (tuned.loader.run_share or 1)
        seconds += weight * tuned.baseline.seconds_per_batch * then / now
    return seconds
