"""Measures one job: the sweep, and then plain runs of each version in turn."""

import shutil
import tempfile
from pathlib import Path

from advice import Sweep, flags_of_its_settings, follow, sweep
from job import CPUS, Job
from plain import CrashError, Run, Version, run_plainly
from pydantic import BaseModel

from loaderdoctor.record.result import Result

UNCHANGED, SETTINGS, EXPERT, OURS = "unchanged", "settings", "expert", "ours"
SAME_BITS, OTHER_DRAWS, SAME_SAMPLES, DIFFERENT = "same bits", "other draws", "same samples", "different"


class Row(BaseModel):
    job: str
    title: str
    cpus: int
    gpu: str | None
    sweep: Sweep
    best_settings: str
    runs: dict[str, list[Run]]  # The timed ones, by version.
    wait_share: float
    our_data: str | None = None
    our_crash: str | None = None


class References:
    """Checked runs of the unchanged code, by their flags. Each is made once."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder = job, folder
        self.runs: dict[str, Run] = {}

    def version(self, flags: str) -> Version:
        return Version(self._folder, f"python train.py {flags}")

    def __getitem__(self, flags: str) -> Run:
        if flags not in self.runs:
            self.runs[flags] = run_plainly(self._job, self.version(flags))
        return self.runs[flags]


def judge_data(ours: Run, references: References, its_flags: str | None) -> str:
    unchanged = references[""]
    if ours.bits == unchanged.bits:
        return SAME_BITS
    if ours.samples != unchanged.samples:
        return DIFFERENT
    if its_flags is not None and ours.bits == references[its_flags].bits:
        return OTHER_DRAWS
    return SAME_SAMPLES


def compare(job: Job, scratch: Path, swept: Sweep, result: Result, rounds: int, gpu: str | None) -> Row:
    references = References(job, job.copy_to(scratch / UNCHANGED))
    best = min(["", *job.settings], key=lambda flags: references[flags].epoch)
    expert = Version(job.copy_to(scratch / EXPERT, with_expert=True), f"python expert.py {job.expert}")
    versions = {UNCHANGED: references.version(""), EXPERT: expert}
    checked = {UNCHANGED: references[""], EXPERT: run_plainly(job, expert)}
    if checked[EXPERT].bits != references[job.expert].bits:
        raise RuntimeError(f"The expert of {job.name} changes the data.")
    if best:
        versions[SETTINGS], checked[SETTINGS] = references.version(best), references[best]
    row = Row(
        job=job.name,
        title=job.title,
        cpus=CPUS,
        gpu=gpu,
        sweep=swept,
        best_settings=best,
        runs={},
        wait_share=checked[UNCHANGED].wait_share,
    )
    if result.recommendation:
        ours = follow(result, scratch / OURS, scratch / "report")
        try:
            checked[OURS] = run_plainly(job, ours)
        except CrashError as crash:
            row.our_crash = str(crash)
        else:
            versions[OURS] = ours
            row.our_data = judge_data(checked[OURS], references, flags_of_its_settings(job, result))
    # On a GPU, the digests wait for the device, so the checked runs are not among the timed ones.
    row.runs = {name: [] if gpu else [checked[name]] for name in versions}
    order = list(versions)
    while len(row.runs[UNCHANGED]) < rounds:
        order.reverse()  # A machine that drifts then favours no version.
        for name in order:
            row.runs[name].append(run_plainly(job, versions[name], is_checked=not gpu))
    if not gpu and len({run.bits for run in row.runs[UNCHANGED]}) > 1:
        raise RuntimeError(f"Two runs of {job.name} gave different data, so its digests prove nothing.")
    return row


def measure(job: Job, out: Path, *, rounds: int, budget: int, gpu: str | None) -> Row:
    # Inside a checkout, the sweep and `git apply` would take the checkout for the project.
    with tempfile.TemporaryDirectory() as folder, job.data_in(scratch := Path(folder)):
        swept, result = sweep(job, job.copy_to(scratch / OURS), scratch / "report", budget)
        shutil.copytree(scratch / "report", out / job.name, dirs_exist_ok=True)
        return compare(job, scratch, swept, result, rounds, gpu)
