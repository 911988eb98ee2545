"""Diagnose, search, check the data, confirm. It is handed the runner, so it is tested without waiting."""

from loaderdoctor.analysis.model import Model
from loaderdoctor.workflow.diagnose import diagnose
from loaderdoctor.workflow.job import Job
from loaderdoctor.workflow.sweep import Sweep


def carry_out(job: Job) -> None:
    """Fills in `job.result`, and saves it after every run. A resumed result goes on where it stopped."""
    result = job.result
    try:
        if result.baseline is None:
            diagnose(job)
        model = Model.of(result)
        if model is not None and result.kind == "sweep":
            Sweep(job, model).run()
    finally:
        job.runner.close()
    result.finished = True
    job.save()
