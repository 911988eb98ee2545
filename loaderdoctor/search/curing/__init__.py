"""Where settings leave the loop waiting, the dataset's code is cured."""

from loaderdoctor.job import Job
from loaderdoctor.measure.intervals import WORTH_AN_EDIT
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Trial

_STILL_WAITS = 0.5  # of the time
_MANY_FOR_A_CPU = 2  # workers. A cure may reach the same speed with far fewer.
_WORTH_SAVING = 1 - 1 / WORTH_AN_EDIT  # of the time


def _copies_on_read(job: Job) -> bool:
    return any(one.id == "copy-on-read" and one.severity != "note" for one in job.result.findings)


def _crowds_the_step(model: Model, best: Trial) -> bool:
    """Whether loading wants the step's CPU too. Then the step is slow in every row, and hides the room."""
    loading_cpus = model.fetch_cpu / (best.seconds_per_batch or model.period)
    return model.step_slowdown >= _WORTH_SAVING and loading_cpus >= max(model.cpus - 1, _WORTH_SAVING)


def may_help(job: Job, model: Model, advised: Trial | None) -> bool:
    """`advised` is the row of the best settings, if any gain enough."""
    loader, result = model.loader, job.result
    is_possible = loader.traits.has_dataset and not loader.stream and not loader.not_swept_because
    if not (job.wants_cures and is_possible) or model.has_too_few_batches or job.seconds_left <= 0:
        return False
    steps = (row.step_seconds for row in result.trials if row.status == "ok" and row.step_seconds is not None)
    best = advised or result.trials[0]
    has_room = (best.seconds_per_batch or 0) >= WORTH_AN_EDIT * min(steps, default=0)
    has_room |= _crowds_the_step(model, best)
    has_room |= best.settings["num_workers"] > _MANY_FOR_A_CPU * model.cpus
    is_the_code = model.saved_by_dropping(1) + model.step_slowdown >= _WORTH_SAVING
    # Threads that fight make the first run's step so slow that it hides the fetch. The advised row shows it.
    is_the_code |= advised is not None and (best.wait_share or 0) >= _STILL_WAITS
    return _copies_on_read(job) or (model.waits and has_room and is_the_code)
