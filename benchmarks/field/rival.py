"""Lets train-doctor tune a job, with its defaults, and apply its own patch."""

import json
import subprocess
import sys
import time
from pathlib import Path

from job import Job
from pydantic import BaseModel

FIX = [sys.executable, "-m", "train_doctor", "fix", "--json", "--no-card", "--quiet", "--keep", "--"]


class RivalAnswer(BaseModel):
    seconds: float
    is_patched: bool
    headline: str


def tune(job: Job, folder: Path) -> RivalAnswer:
    began = time.monotonic()
    ended = subprocess.run(
        [*FIX, sys.executable, "train.py"],
        cwd=folder,
        env=job.variables(folder),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    answer = json.loads(ended.stdout or "{}")
    return RivalAnswer(
        seconds=time.monotonic() - began,
        is_patched=answer.get("applied", {}).get("applied", False),
        headline=answer.get("headline") or ended.stderr.decode(errors="replace")[-300:],
    )
