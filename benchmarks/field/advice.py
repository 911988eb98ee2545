"""Sweeps a job, and follows the advice to the letter."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

from job import Job
from plain import Version
from pydantic import BaseModel

from loaderdoctor.record.result import Result
from loaderdoctor.record.settings import combine

LOADERDOCTOR = [sys.executable, "-m", "loaderdoctor"]


class Sweep(BaseModel):
    seconds: float
    starts: int
    wait_share: float | None = None  # Of the whole run, as reported.
    promised: float | None = None  # For the whole run. It is None if nothing was advised.
    permission: list[str] = []  # The flag that a guard asked for.
    changes: list[str] = []
    no_advice_because: str | None = None


def _sweep_once(job: Job, folder: Path, options: list[str]) -> Result:
    words = [*LOADERDOCTOR, "sweep", "--json", *options, "train.py"]
    ended = subprocess.run(
        words, cwd=folder, env=job.variables(folder), stdin=subprocess.DEVNULL, capture_output=True
    )
    if not ended.stdout:
        raise RuntimeError(f"The sweep gave no result: {ended.stderr.decode(errors='replace')[-1000:]}")
    return Result.model_validate_json(ended.stdout)


def _permission_asked_for(result: Result) -> list[str]:
    if result.failure and result.failure.allow_network:
        return ["--allow-network", result.failure.allow_network]
    if result.failure and result.failure.allow_write:
        return ["--allow-write", result.failure.allow_write]
    return []


def sweep(job: Job, folder: Path, out: Path, budget: int) -> tuple[Sweep, Result]:
    """If a guard stops the job and names a flag, the sweep is made again with it, and both count."""
    options, began = ["--budget", str(budget), "--out", str(out)], time.monotonic()
    result = _sweep_once(job, folder, options)
    starts = result.script_starts
    if permission := _permission_asked_for(result):
        result = _sweep_once(job, folder, [*options, *permission])
        starts += result.script_starts
    swept = Sweep(
        seconds=time.monotonic() - began,
        starts=starts,
        wait_share=reported_wait(result),
        permission=permission,
    )
    if advice := result.recommendation:
        swept.promised = advice.run_speedup or advice.speedup
        settings = (item for one in (advice.settings, *advice.loaders.values()) for item in one.items())
        swept.changes = [*advice.cures, *dict.fromkeys(f"{name}={value}" for name, value in settings)]
    else:
        reason = result.failure.message if result.failure else result.no_recommendation_because
        swept.no_advice_because = reason or f"Its verdict is {result.verdict}."
    return swept, result


def reported_wait(result: Result) -> float | None:
    """The plain timers cover validation too, so all loaders count where the result weighs them."""
    shares = [loader.run_wait_share for loader in result.loaders if loader.run_wait_share is not None]
    if shares:
        return sum(shares)
    return result.baseline.wait_share if result.baseline else None


def follow(result: Result, folder: Path, out: Path) -> Version:
    advice = result.recommendation
    if advice.patch_file:
        subprocess.run(["git", "apply", advice.patch_file], cwd=folder, check=True)
    if advice.patch_file or advice.command:
        return Version(folder, advice.command or "python train.py")
    return Version(folder, shlex.join([*LOADERDOCTOR, "run", "--with", str(out), "train.py"]))


def flags_of_its_settings(job: Job, result: Result) -> str | None:
    """Workers change the draws, so the advice is held against the unchanged code with the same workers."""
    if job.workers is None or result.tuned_loader is None:
        return None
    settings = combine(result.tuned_loader.settings, result.recommendation.settings)
    persistent = job.persistent if settings.get("persistent_workers") else ""
    return f"{job.workers.format(settings['num_workers'])} {persistent}".strip()
