"""Diagnose, search, check the data, confirm. It is handed the runner, so it is tested without waiting."""

import contextlib

from loaderdoctor.analysis import clusters
from loaderdoctor.analysis.model import Model
from loaderdoctor.workflow.diagnose import diagnose
from loaderdoctor.workflow.job import Job, NoMoreRuns
from loaderdoctor.workflow.sweep import Sweep


def carry_out(job: Job) -> None:
    """Fills in `job.result`, and saves it after every run. A resumed result goes on where it stopped."""
    result = job.result
    try:
        if result.baseline is None:
            diagnose(job)
        model = Model.of(result)
        if model is not None and result.kind == "sweep" and not job.once_because:
            with contextlib.suppress(NoMoreRuns):  # a trial may go further into the script than the first run
                Sweep(job, model).run()
        if model is not None and job.once_because:
            model.loader.not_swept_because = clusters.NOT_SWEPT  # which also holds for --resume
            if result.kind == "sweep":
                result.recommendation, result.no_recommendation_because = None, clusters.NOT_SWEPT
    finally:
        job.runner.close()
    result.finished = True
    job.save()
