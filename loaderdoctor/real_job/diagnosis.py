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
from loaderdoctor.real_job.ranks import ranks_among
from loaderdoctor.real_job.reading import BUSY, STILL, Reading
from loaderdoctor.real_job.records import source_line
from loaderdoctor.real_job.watching import Watched, WatchedRank, watch
from loaderdoctor.record import secrets
from loaderdoctor.record.base import Location, locations_in
from loaderdoctor.record.hangs import Hang
from loaderdoctor.record.history import FromOutside
from loaderdoctor.record.result import WORTH_A_WARNING, Failure, Machine, Narrowing, Rank, Result
from loaderdoctor.record.units import duration
from loaderdoctor.system.cgroups import Cgroups
from loaderdoctor.system.excerpts import add_excerpts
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
            self._candidates = processes.candidates_under(self.top)
            # Its folder, files and limits are taken for the job's.
            training = [one.process for one in self._candidates if one.shows_training]
            self._first = [*training, *(one.process for one in self._candidates), self.top][0]
            self._folder = self._first.cwd()
        except psutil.NoSuchProcess:
            raise UsageError(f"The job of process {pid} has just ended.") from None
        except psutil.AccessDenied:
            raise UsageError(
                f"Process {pid} may not be read by this user. Run this command with sudo."
            ) from None
        if not self._candidates:
            raise UsageError(
                f"Neither process {pid} nor any that it started has loaded torch. `loaderdoctor "
                "attach` lists your likely jobs."
            )
        self.words, self._variables = processes.words_of(self.top), processes.variables_of(self._first)
        self._told_ranks = {
            one.process.pid: processes.variables_of(one.process).get("RANK", "") for one in self._candidates
        }
        self._cgroups = Cgroups(Path(f"/proc/{self._first.pid}"))
        self._machine = self._describe_machine()

    def _describe_machine(self) -> Machine:
        machine = describe_machine(self._cgroups, f"/proc/{self._first.pid}/root")
        machine.variables = {
            name: self._variables[name] for name in REPORTED_VARIABLES if name in self._variables
        }
        with contextlib.suppress(psutil.Error):
            machine.open_files_limit = self._first.rlimit(psutil.RLIMIT_NOFILE)[0]
            # OpenMP narrows the mask from inside, so then the job was given that of whoever started it.
            given = self.top.parent() if machine.variables.keys() & AFFINITY_VARIABLES else None
            machine.cpu_mask = (given or self.top).cpu_affinity()
        return machine

    def _numbers_of(self, ranks: list[WatchedRank]) -> list[int]:
        """Ranks start in order. Only a launcher's word says where those of a second machine begin."""
        told = [self._told_ranks[rank.trainer.process.pid] for rank in ranks]
        is_told = all(map(str.isdecimal, told)) and len(set(told)) == len(told)
        return list(map(int, told) if is_told else range(len(ranks)))

    def diagnose(self, seconds: float) -> Result:
        """A job in a container has files of its own. Held open, its root outlasts it."""
        try:
            root = os.open(f"/proc/{self._first.pid}/root", os.O_PATH)
        except OSError:
            raise UsageError(f"The job of process {self.top.pid} has just ended.") from None
        try:
            return self._diagnose(seconds, f"/proc/self/fd/{root}")
        finally:
            os.close(root)

    def _diagnose(self, seconds: float, root: str) -> Result:
        secrets.remember_command(self.words)
        secrets.remember_variables(self._variables)
        secrets.remember_files([root + os.path.join(self._folder, ".env")])
        before = self._cgroups.throttling()
        stolen_before = stolen_seconds()
        cpu_before = processes.cpu_seconds_under(self.top)
        watched = watch(self._candidates, seconds)
        stolen = (stolen_seconds() - stolen_before) / max(1, watched.seconds)
        after = self._cgroups.throttling()

        def source_of(file: str, line: int) -> str:
            return source_line(root + os.path.join(self._folder, file), line)

        ranks = ranks_among(watched.ranks, watched.seconds)
        readings = [Reading(one, watched.seconds, source_of) for one in ranks]
        numbers = self._numbers_of(ranks)
        baselines = [one.baseline() for one in readings]
        reading, baseline = max(
            zip(readings, baselines, strict=True),
            key=lambda pair: (pair[0].knows_the_wait, pair[1].wait_share),
        )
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
            for number, seen, one in zip(numbers, readings, baselines, strict=True)
            if baseline.world_size > 1 and seen.knows_the_wait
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
        may_hang = watched.seconds >= _FEWEST_SECONDS_FOR_A_HANG and not watched.has_ended
        if may_hang and not any(_has_a_helper_at_work(one, cpu_before, watched.seconds) for one in ranks):
            _note_a_hang(result, dict(zip(numbers, readings, strict=True)))
        result.notes = _notes(watched)
        rules.add_findings(result)
        for place in locations_in(result):
            place.file = os.path.join(self._folder, place.file)
        add_excerpts(result, root)
        for place in locations_in(result):
            place.file = place.file.removeprefix(os.getcwd() + os.sep)
        return result


def _has_a_helper_at_work(rank: WatchedRank, before: dict[psutil.Process, float], seconds: float) -> bool:
    """A rank may stand still while it waits for a pool or a program that does not."""
    for process, cpu in processes.cpu_seconds_under(rank.trainer.process).items():
        at_rest = STILL if processes.has_torch(process) else BUSY  # a tracker's service ticks all the time
        if process not in before or cpu - before[process] > at_rest * seconds:
            return True
    return False


def _note_a_hang(result: Result, readings: dict[int, Reading]) -> None:
    stuck = {number: reading.standing_still() for number, reading in readings.items()}
    if not all(stuck.values()):
        return
    stacks: dict[str, list[Location]] = {
        who + f" of rank {number}" * (len(stuck) > 1): frames
        for number, own in stuck.items()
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
