"""Runs a version of a job to its end with no tool inside it, and reads its stopwatch."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from job import FOLDER, Job
from pydantic import BaseModel

EPOCHS = 3
HANG_SECONDS = 300


class Version(NamedTuple):
    folder: Path
    command: str


class Run(BaseModel):
    first_epoch: float  # Seconds until the end of the first validation, with the set-up.
    epoch: float  # Seconds for each later epoch, with its validation.
    wait_share: float  # Of those later epochs.
    cpu: float  # Seconds of the job and its workers, from the first step on.
    bits: str  # A digest of all that the model read, in its order.
    samples: str  # A digest of the fields that no draw changes, in any order.


class CrashError(Exception):
    pass


def read_run(record: dict, cpu_seconds: float) -> Run:
    steps = record["steps"]
    training = [number for number, (trains, _, _) in enumerate(steps) if trains]
    if len(training) % EPOCHS:
        raise CrashError(f"It took {len(training)} steps, which do not make {EPOCHS} equal epochs.")
    # A library may validate once more at either end, so the epochs are counted from the second one's start.
    second, third = training[:: len(training) // EPOCHS][1:3]
    _, began, waited_before = steps[second - 1]
    _, ended, waited = steps[second - 1 + (EPOCHS - 1) * (third - second)]
    return Run(
        first_epoch=began,
        epoch=(ended - began) / (EPOCHS - 1),
        wait_share=(waited - waited_before) / (ended - began),
        cpu=cpu_seconds - record["cpu_before_steps"],
        bits=record["bits"],
        samples=record["samples"],
    )


def cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run_plainly(job: Job, version: Version, *, is_checked: bool = True) -> Run:
    command = f"timeout {HANG_SECONDS} env {version.command} {job.epochs.format(EPOCHS)}"
    with tempfile.TemporaryDirectory() as scratch:
        record = Path(scratch, "record.json")
        variables = job.variables(version.folder) | {"PYTHONPATH": str(FOLDER), "FIELD_RECORD": str(record)}
        if job.waits_in:
            variables["FIELD_WAITS_IN"] = job.waits_in
        if not is_checked:
            variables["FIELD_UNCHECKED"] = "1"
        cpu_before = cpu_of_children()
        ended = subprocess.run(
            command,
            shell=True,
            cwd=version.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if ended.returncode or not record.exists():
            output = ended.stderr.decode(errors="replace")[-1000:]
            raise CrashError(f"`{version.command}` gave exit code {ended.returncode}: {output}")
        return read_run(json.loads(record.read_text()), cpu_of_children() - cpu_before)
