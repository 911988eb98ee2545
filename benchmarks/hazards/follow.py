"""Sweeps a project's train.py, follows the advice to the script's end, and compares that with a plain run."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

LOADERDOCTOR = [sys.executable, "-m", "loaderdoctor"]
PLAIN = shlex.join([sys.executable, "train.py"])
OPEN_FILES = 256
HANG_SECONDS = 300


@dataclass
class Outcome:
    sweep_seconds: float
    settings: list[dict] = field(default_factory=list)  # One for each loader whose settings change.
    cures: list[str] = field(default_factory=list)
    ways_followed: list[str] = field(default_factory=list)  # It is empty if there was no advice.
    harm: dict[str, str] = field(default_factory=dict)  # What went wrong, for each way of following.
    refusals: list[str] = field(default_factory=list)
    failure: str | None = None  # Why the script could not be judged.

    def __str__(self) -> str:
        if self.failure:
            return f"FAILED: {self.failure}"
        if not self.ways_followed:
            return "no advice: " + " ".join(self.refusals)
        harm = "".join(f" HARMED by {way}: {what}" for way, what in self.harm.items())
        by_hand = "" if "the fix" in self.ways_followed else ", by hand"
        return json.dumps([*filter(None, self.settings), *self.cures]) + by_hand + harm


def run(folder: Path, command: str) -> subprocess.CompletedProcess:
    words = ["sh", "-c", f"ulimit -n {OPEN_FILES}; exec {command}"]
    return subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def train(folder: Path, variables: str, command: str = PLAIN) -> subprocess.CompletedProcess:
    """Runs to the end, and then puts the folder back, as some scripts rewrite their own data."""
    with tempfile.TemporaryDirectory() as saved:
        shutil.copytree(folder, saved, dirs_exist_ok=True)
        ended = run(folder, f"timeout {HANG_SECONDS} env {variables} {command}")
        shutil.rmtree(folder)
        shutil.copytree(saved, folder)
    return ended


def crash(ended: subprocess.CompletedProcess) -> str | None:
    last_line = ended.stderr.strip().rpartition("\n")[2]
    return f"exit code {ended.returncode}: {last_line}" if ended.returncode else None


def difference(plain: subprocess.CompletedProcess, other: subprocess.CompletedProcess) -> str | None:
    """Returns how a run went otherwise than the plain one, or None if it printed the same."""
    if other.returncode:
        return crash(other)
    for expected, got in zip(plain.stdout.splitlines(), other.stdout.splitlines(), strict=False):
        if got != expected:
            return f"{got[:120]!r} in place of {expected[:120]!r}"
    return None if other.stdout == plain.stdout else "another number of lines"


def refusals(result: dict) -> list[str]:
    """Returns each reason that the sweep gave for holding advice back."""
    trials = [*result["trials"], *result["cured_trials"]]
    reasons = [
        result["no_recommendation_because"],
        *(
            f"{cure['id']}: {cure['left_out_because']}"
            for cure in result["cures"]
            if cure["left_out_because"]
        ),
        *(trial["reason"] for trial in trials if trial["status"] in ("unsafe", "failed")),
    ]
    return list(dict.fromkeys(filter(None, reasons)))


def follow(folder: Path, variables: str = "") -> Outcome:
    """Judges the advice. The variables, such as `EPOCHS=8`, are set for the compared runs alone."""
    began = time.monotonic()
    swept = run(folder, shlex.join([*LOADERDOCTOR, "sweep", "--json", "--out", "out", "train.py"]))
    outcome = Outcome(round(time.monotonic() - began, 1))
    if swept.returncode:
        outcome.failure = f"The sweep gave exit code {swept.returncode}: {swept.stderr[-1000:]}"
        return outcome
    result = json.loads(swept.stdout)
    outcome.refusals = refusals(result)
    if (advice := result["recommendation"]) is None:
        return outcome
    outcome.settings, outcome.cures = [advice["settings"], *advice["loaders"].values()], advice["cures"]
    plain = train(folder, variables)
    if plain.returncode:
        outcome.failure = f"The plain run gave {crash(plain)}"
        return outcome
    run_with = shlex.join([*LOADERDOCTOR, "run", "--with", "out", "train.py"])
    runs = {"run --with": train(folder, variables, run_with)}
    if advice["patch_file"]:
        subprocess.run(["git", "apply", advice["patch_file"]], cwd=folder, check=True)
    if advice["patch_file"] or advice["command"]:
        command = (advice["command"] or "").replace("python", sys.executable, 1) or PLAIN
        runs["the fix"] = train(folder, variables, command)
    outcome.ways_followed = list(runs)
    outcome.harm = {way: what for way, ended in runs.items() if (what := difference(plain, ended))}
    return outcome
