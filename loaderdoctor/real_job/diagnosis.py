"""The result of `attach`."""

import contextlib
import datetime
import os
from pathlib import Path

import psutil

from loaderdoctor import rules
from loaderdoctor.errors import UsageError
from loaderdoctor.measure.diagnosis import stolen_from_the_loop
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.probe.protocol.plan import AFFINITY_VARIABLES, REPORTED_VARIABLES
from loaderdoctor.real_job import processes
from loaderdoctor.real_job.reading import Reading
from loaderdoctor.real_job.records import source_line
from loaderdoctor.real_job.watching import Watched, watch
from loaderdoctor.record import secrets
from loaderdoctor.record.base import Location, locations_in
from loaderdoctor.record.hangs import Hang
from loaderdoctor.record.history import FromOutside
from loaderdoctor.record.result import WORTH_A_WARNING, Failure, Machine, Narrowing, Rank, Result
from loaderdoctor.record.units import duration
from loaderdoctor.system.cgroups import Cgroups
from loaderdoctor.system.machine import describe_machine, stolen_seconds

_UNKNOWN = (
    "From outside, batches cannot be counted and no data can be seen, so nothing was checked for "
    "wrong data. Code in "
    "the loop that prepares data counts as the step. On a GPU, the wait is an upper limit."
)
_FEWEST_SECONDS_FOR_A_HANG = 5


class Job:
    def __init__(self, pid: int) -> None:
        try:
            self.top = processes.top_of(processes.open_process(pid))
            self.trainers = processes.trainers_under(self.top)
            self._folder = [*self.trainers, self.top][0].cwd()
        except psutil.NoSuchProcess:
            raise UsageError(f"The job of process {pid} has just ended.") from None
        except psutil.AccessDenied:
            raise UsageError(
                f"Process {pid} may not be read by this user. Run this command with sudo."
            ) from None
        if not self.trainers:
            raise UsageError(
                f"Neither process {pid} nor any that it started has loaded torch. `loaderdoctor "
                "attach` lists your likely jobs."
            )
        self.words, self._variables = processes.words_of(self.top), processes.variables_of(self.trainers[0])
        self._ranks = [
            int(processes.variables_of(one).get("RANK") or n) for n, one in enumerate(self.trainers)
        ]
        self._cgroups = Cgroups(Path(f"/proc/{self.trainers[0].pid}"))
        self._machine = self._describe_machine()

    def _describe_machine(self) -> Machine:
        machine = describe_machine(self._cgroups)
        machine.variables = {
            name: self._variables[name] for name in REPORTED_VARIABLES if name in self._variables
        }
        with contextlib.suppress(psutil.Error):
            machine.open_files_limit = self.trainers[0].rlimit(psutil.RLIMIT_NOFILE)[0]
            # OpenMP narrows the mask from inside, so then the job was given that of whoever started it.
            given = self.top.parent() if machine.variables.keys() & AFFINITY_VARIABLES else None
            machine.cpu_mask = (given or self.top).cpu_affinity()
        return machine

    def diagnose(self, seconds: float) -> Result:
        before, known = (
            self._cgroups.throttling(),
            secrets.known_secrets(self.words, {**os.environ, **self._variables}),
        )
        stolen_before = stolen_seconds()
        watched = watch(self.trainers, seconds)
        stolen = (stolen_seconds() - stolen_before) / max(1, watched.seconds)
        after = self._cgroups.throttling()

        def source_of(file: str, line: int) -> str:
            return source_line(known, os.path.join(self._folder, file), line)

        readings = [Reading(one, watched.seconds, source_of) for one in watched.ranks]
        baselines = [one.baseline() for one in readings]
        reading, baseline = max(zip(readings, baselines, strict=True), key=lambda pair: pair[1].wait_share)
        baseline.ranks = len(readings)
        baseline.stolen_share = stolen_from_the_loop(stolen, reading.worker_count)
        baseline.world_size = max(len(readings), int(self._variables.get("WORLD_SIZE") or 1))
        baseline.per_rank = [
            Rank(
                rank=number,
                wait_share=one.wait_share,
                seconds_per_batch=1,
                fetch_seconds=one.read.wall + one.collate.wall,
            )
            for number, one in zip(self._ranks, baselines, strict=True)
            if baseline.world_size > 1
        ]
        baseline.throttled_share = (after.throttled_periods - before.throttled_periods) / max(
            1, after.periods - before.periods
        )
        baseline.throttled_seconds = max(0, after.seconds - before.seconds)
        if binding := {name: value for name, value in self._variables.items() if name in AFFINITY_VARIABLES}:
            baseline.narrowings = [Narrowing(mask=baseline.main.mask or [], variables=binding)]
        result = Result(
            kind="attach", verdict="inconclusive", machine=self._machine, finished=not watched.was_interrupted
        )
        result.command, result.seconds = secrets.mask_arguments(self.words), watched.seconds
        result.created = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        result.from_outside = FromOutside(
            pid=reading.rank.trainer.process.pid,
            seconds=watched.seconds,
            wait_from="stacks" if reading.has_stacks else "kernel" if reading.knows_the_wait else None,
            growth=list(reading.growth(self._machine.open_files_limit)),
            bytes_read=reading.bytes_read,
            fed_by=reading.fed_by,
            outside_the_model=reading.outside_the_model(),
        )
        result.loaders, result.baseline = [reading.loader()], baseline
        may_load_by_hand = not reading.fed_by and result.from_outside.unexplained_share >= WORTH_A_WARNING
        if reading.knows_the_wait and not may_load_by_hand:
            result.verdict = Model(self._machine, result.loaders[0], baseline).verdict
        if watched.seconds >= _FEWEST_SECONDS_FOR_A_HANG and not watched.has_ended:
            _note_a_hang(result, readings)
        result.notes, result.findings = _notes(watched), rules.find(result)
        for place in locations_in(result):
            place.file = os.path.join(self._folder, place.file).removeprefix(os.getcwd() + os.sep)
        return result


def _note_a_hang(result: Result, readings: list[Reading]) -> None:
    stuck = [one.standing_still() for one in readings]
    if not all(stuck):
        return
    stacks: dict[str, list[Location]] = {
        who + f" of rank {number}" * (len(stuck) > 1): frames
        for number, own in enumerate(stuck)
        for who, frames in (own or {}).items()
    }
    lines = {
        who: next((one for one in frames if is_user_file(one.file)), None)
        for who, frames in reversed(stacks.items())
    }
    in_loader = any(
        one.file.endswith("dataloader.py")
        for who, frames in stacks.items()
        if who.startswith("main")
        for one in frames
    )
    hang = Hang(
        seconds=result.seconds,
        in_loader=in_loader,
        set_by="--duration",
        stands_at={who: line for who, line in lines.items() if line},
    )
    message = f"The job made no progress in {duration(result.seconds)}."
    result.failure, result.baseline, result.verdict = (
        Failure(kind="hang", message=message, stacks=stacks, hang=hang),
        None,
        "failed",
    )


def _notes(watched: Watched) -> list[str]:
    notes = [
        f"The job ended after {duration(watched.seconds)}. These figures are from before that."
    ] * watched.has_ended
    if watched.refusal:
        notes.append(f"No line can be named, because {watched.refusal}")
    return [*notes, _UNKNOWN]
