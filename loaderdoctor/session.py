"""A measurement from its empty result to its last run. The command line and the Python calls share it."""

import contextlib
import datetime
from typing import Literal

from loaderdoctor.errors import OwnFault
from loaderdoctor.job import Job, NoMoreRuns
from loaderdoctor.job.assumed_step import assume_the_step
from loaderdoctor.job.diagnose import diagnose
from loaderdoctor.job.second_look import look_again
from loaderdoctor.measure import clusters
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record import secrets
from loaderdoctor.record.result import Result
from loaderdoctor.search.every_loader import sweep_every_loader
from loaderdoctor.search.free_pace import time_the_free_pace
from loaderdoctor.search.storage_pace import time_the_storage
from loaderdoctor.system.command import Command
from loaderdoctor.system.machine import describe_machine

Kind = Literal["sweep", "profile", "verify", "monitor"]


def new_result(kind: Kind, command: Command) -> Result:
    return Result(
        kind=kind,
        verdict="inconclusive",
        command=command.shown,
        command_digest=command.digest(),
        created=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        machine=describe_machine(),
    )


def carry_out(job: Job) -> bytes | None:
    """Fills in `job.result`, saves it after every run, and returns the patch.

    A resumed result goes on where it stopped.
    """
    result, patch = job.result, None
    job.goes_on, is_new = True, result.baseline is None
    try:
        is_short = is_new and diagnose(job)
        model = Model.of(result)
        if model is not None and job.config.step and not model.baseline.assumed_step and not job.once_because:
            assume_the_step(job, model, job.config.step)
            model = Model.of(result)
        elif model is not None and is_short:
            look_again(job, model)
        elif model is not None and is_new and not job.once_because:
            time_the_free_pace(job, model)
            time_the_storage(job, model)
        if model is not None and result.kind == "sweep" and not job.once_because:
            with contextlib.suppress(NoMoreRuns):  # a trial may go further into the script than the first run
                patch = sweep_every_loader(job, model)
        if model is not None and job.once_because:
            model.loader.not_swept_because = clusters.NOT_SWEPT  # which also holds for --resume
            if result.kind == "sweep":
                result.recommendation, result.no_recommendation_because = None, clusters.NOT_SWEPT
    finally:
        job.runner.close()
    result.finished = True
    job.save()
    return patch if result.recommendation else None


def describe_fault(fault: Exception) -> str:
    cause = str(fault) if isinstance(fault, OwnFault) else f"{type(fault).__name__}: {fault}"
    return f"A fault in loaderdoctor stopped this run: {secrets.mask_text(cause)[:1000]}"
