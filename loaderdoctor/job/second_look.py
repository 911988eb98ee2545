"""Runs a script once more, where the first run saw too little of the inside of its fetches."""

from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import first_plan
from loaderdoctor.measure.diagnosis import ranks_of
from loaderdoctor.measure.inside import look_at_the_code
from loaderdoctor.measure.inside.flames import kept_stacks
from loaderdoctor.measure.inside.lines import hot_lines
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING

_WINDOW_SECONDS = 0.05


def look_again(job: Job, model: Model) -> None:
    """Its timings are not used, so it can begin to look at once."""
    is_fetched_here = model.loader.traits.has_dataset and model.settings["executor"] != "thread"
    if (
        model.baseline.inside.dissection
        or not is_fetched_here
        or not model.waits
        or model.fetch_bound_share < WORTH_A_WARNING
    ):
        return
    if job.once_because or job.seconds_left < 2 * (model.baseline.setup_seconds or 0):
        return
    sample_the_fetches(job, model, _WINDOW_SECONDS)
    job.save()


def sample_the_fetches(job: Job, model: Model, seconds: float) -> None:
    plan = first_plan(job)._replace(
        loop=model.loader.loop_key,
        window_seconds=seconds,
        linger_seconds=0,
        is_thorough=False,
        may_cut=False,
        looks_anyway=True,
    )
    recording = job.run("Looking inside its fetches", plan)
    for loop in ranks_of(read_loops(recording, parts_evaluations=False), model.loader.loop_key)[:1]:
        look_at_the_code(recording, loop, model.baseline.inside, hot_lines(recording, loop))
        model.baseline.stacks = model.baseline.stacks or kept_stacks(recording, loop)
    job.progress.end("done")
