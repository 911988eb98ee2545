"""Measures one job: the tools' answers, and then plain runs of each version in turn."""

import shutil
import tempfile
from pathlib import Path

from advice import Sweep, flags_of_its_settings, follow, sweep
from job import CPUS, Job
from plain import CrashError, Run, Version, run_plainly
from pydantic import BaseModel
from rival import RivalAnswer, tune

UNCHANGED, SETTINGS, EXPERT, OURS, RIVAL = "unchanged", "settings", "expert", "ours", "train-doctor"
SAME_BITS, OTHER_DRAWS, SAME_SAMPLES, DIFFERENT = "same bits", "other draws", "same samples", "different"


class Row(BaseModel):
    job: str
    title: str
    cpus: int
    gpu: str | None
    wait_share: float
    best_settings: str
    sweep: Sweep
    rival: RivalAnswer | None
    our_data: str | None
    runs: dict[str, list[Run]]  # The timed ones, by version.
    crashes: dict[str, str]  # Of a tool's advice, by version.


class References:
    """Checked runs of the unchanged code, by their flags. Each is made once."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder = job, folder
        self._runs: dict[str, Run] = {}

    def version(self, flags: str) -> Version:
        return Version(self._folder, f"python train.py {flags}")

    def __getitem__(self, flags: str) -> Run:
        if flags not in self._runs:
            self._runs[flags] = run_plainly(self._job, self.version(flags))
        return self._runs[flags]


class Comparison:
    """The versions of one job. Each has a first run, in which its data is checked."""

    def __init__(self, job: Job, scratch: Path) -> None:
        self._job = job
        self._references = references = References(job, job.copy_to(scratch / UNCHANGED))
        self._versions = {UNCHANGED: references.version("")}
        self.checked = {UNCHANGED: references[""]}
        self.crashes: dict[str, str] = {}
        self.best_settings = min(["", *job.settings], key=lambda flags: references[flags].epoch)
        if self.best_settings:
            self._versions[SETTINGS] = references.version(self.best_settings)
            self.checked[SETTINGS] = references[self.best_settings]
        expert = job.copy_to(scratch / EXPERT, with_expert=True)
        self._add(EXPERT, Version(expert, f"python expert.py {job.expert}"))
        if self.checked[EXPERT].bits != references[job.expert].bits:
            raise RuntimeError("Its expert's version changes the data.")

    def _add(self, name: str, version: Version) -> None:
        self.checked[name] = run_plainly(self._job, version)
        self._versions[name] = version

    def add_advice(self, name: str, version: Version) -> None:
        try:
            self._add(name, version)
        except CrashError as crash:
            self.crashes[name] = str(crash)

    def our_data(self, its_flags: str | None) -> str:
        ours, unchanged = self.checked[OURS], self.checked[UNCHANGED]
        if ours.bits == unchanged.bits:
            return SAME_BITS
        if ours.samples != unchanged.samples:
            return DIFFERENT
        if its_flags is not None and ours.bits == self._references[its_flags].bits:
            return OTHER_DRAWS
        return SAME_SAMPLES

    def timed(self, rounds: int, *, on_gpu: bool) -> dict[str, list[Run]]:
        """On a GPU the digests wait for the device, so there the checked runs do not count."""
        runs = {name: [] if on_gpu else [self.checked[name]] for name in self._versions}
        order = list(self._versions)
        while len(runs[UNCHANGED]) < rounds:
            order.reverse()  # A machine that drifts then favours no version.
            for name in order:
                runs[name].append(run_plainly(self._job, self._versions[name], is_checked=not on_gpu))
        if not on_gpu and len({run.bits for run in runs[UNCHANGED]}) > 1:
            raise RuntimeError("Two runs of it gave different data, so its digests prove nothing.")
        return runs


def measure(job: Job, out: Path, *, rounds: int, budget: int, gpu: str | None, has_rival: bool) -> Row:
    # Inside a checkout, the sweep and `git apply` would take the checkout for the project.
    with tempfile.TemporaryDirectory() as folder, job.data_in(scratch := Path(folder)):
        swept, result = sweep(job, job.copy_to(scratch / OURS), scratch / "report", budget)
        shutil.copytree(scratch / "report", out / job.name, dirs_exist_ok=True)
        theirs = tune(job, job.copy_to(scratch / RIVAL)) if has_rival else None
        comparison = Comparison(job, scratch)
        if result.recommendation:
            comparison.add_advice(OURS, follow(result, scratch / OURS, scratch / "report"))
        if theirs and (followed := theirs.followed(job, scratch / RIVAL)):
            comparison.add_advice(RIVAL, followed)
        runs = comparison.timed(rounds, on_gpu=gpu is not None)
        return Row(
            job=job.name,
            title=job.title,
            cpus=CPUS,
            gpu=gpu,
            wait_share=comparison.checked[UNCHANGED].wait_share,
            best_settings=comparison.best_settings,
            sweep=swept,
            rival=theirs,
            our_data=comparison.our_data(flags_of_its_settings(job, result)) if OURS in runs else None,
            runs=runs,
            crashes=comparison.crashes,
        )
