"""Lets train-doctor tune a job, with its defaults, and follows what it has proved."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

from job import Job
from plain import Version
from pydantic import BaseModel

FIX = [sys.executable, "-m", "train_doctor", "fix", "--json", "--no-card", "--quiet", "--keep", "--"]


class RivalAnswer(BaseModel):
    seconds: float
    is_patched: bool
    headline: str
    workers: int | None = None  # that it has proved

    def followed(self, job: Job, folder: Path) -> Version | None:
        """It can patch only the script that it starts. Elsewhere a user would set the job's own flag."""
        if self.is_patched:
            return Version(folder, "python train.py")
        if self.workers is None or job.workers is None:
            return None
        return Version(folder, f"python train.py {job.workers.format(self.workers)}")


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
    workers = re.search(r"num_workers=(\d+)", (answer.get("proven") or {}).get("describe", ""))
    return RivalAnswer(
        workers=workers and workers[1],
        seconds=time.monotonic() - began,
        is_patched=answer.get("applied", {}).get("applied", False),
        headline=answer.get("headline") or ended.stderr.decode(errors="replace")[-300:],
    )
