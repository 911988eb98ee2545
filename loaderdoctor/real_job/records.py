"""Reads the records that `monitor` keeps, into the result beside them."""

import itertools
import json
import linecache
import os
from pathlib import Path

from loaderdoctor import rules
from loaderdoctor.errors import UsageError
from loaderdoctor.measure.history import RankHistory
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.history import RECORD_FOLDER, RECORD_SUFFIX, RankRecord
from loaderdoctor.record.base import locations_in
from loaderdoctor.record.history import History
from loaderdoctor.record.piling import MemoryGrowth
from loaderdoctor.record.result import Result
from loaderdoctor.record.store import FolderInUse, ResultFolder


def source_line(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()[:200]


def claim_beside_other_runs(wanted: Path) -> ResultFolder:
    """Each machine of a job, and each restart of it, runs the same command. None may be turned away."""
    base = Path(os.path.abspath(wanted))
    for number in itertools.count(1):
        path = wanted if number == 1 else base.with_name(f"{base.name}-{number}")
        try:
            folder = ResultFolder.claim(path)
        except UsageError as error:
            if isinstance(error, FolderInUse) or (path / RECORD_FOLDER).exists():
                continue
            raise
        try:
            (path / RECORD_FOLDER).mkdir()  # only one can, also where locks do not reach other machines
        except FileExistsError:
            folder.close()
            continue
        except OSError as error:
            raise UsageError(
                f"Cannot write to {path}: {error.strerror}. Give --out another folder."
            ) from None
        return folder
    raise AssertionError


def read_records(folder: Path) -> list[RankRecord]:
    """Each is replaced whole, so only a crash of the machine leaves one that cannot be read."""
    found = []
    for file in sorted((folder / RECORD_FOLDER).glob(f"*{RECORD_SUFFIX}")):
        try:
            found.append(json.loads(file.read_bytes()))
        except (OSError, ValueError):
            continue
    return found


def bring_up_to_date(result: Result, records: list[RankRecord], is_running: bool) -> None:
    every = [one for one in (RankHistory(record, source_line) for record in records) if one.figures]
    # A rank that was started again, or a second script, leaves a further record.
    ranks = {one.record["rank"]: one for one in sorted(every, key=lambda one: one.figures["batches"])}
    result.history, result.finished = History(is_running=is_running), True
    faults = dict.fromkeys(fault for record in records for fault in record["faults"])
    result.notes = [
        f"A measurement is missing, because of a fault in loaderdoctor's probe: {one}" for one in faults
    ]
    if not ranks:
        return
    slowest = max(ranks.values(), key=lambda one: one.figures["wait_share"])
    result.loaders, result.history.periods = slowest.loaders(), slowest.periods()
    baseline = result.baseline = slowest.baseline()
    baseline.ranks, result.seconds = len(ranks), sum(one.seconds for one in result.history.periods)
    baseline.per_rank = [ranks[number].rank() for number in sorted(ranks)] if baseline.world_size > 1 else []
    result.verdict = Model(result.machine, next(one for one in result.loaders if one.tuned), baseline).verdict
    if slowest.main_loop["is_wait_hidden"]:
        result.verdict, result.history.is_wait_hidden = "inconclusive", True
    if not is_running and not slowest.record["has_ended"]:
        result.notes.append("The job was killed or crashed hard, so its last seconds are not in the record.")
    if len(every) > len(ranks):
        result.notes.append(
            "Several processes trained as one rank. These figures are of the one with the most batches."
        )
    baseline.inside.over_time.memory = _worst_growth(list(ranks.values()))
    rules.add_findings(result)
    for place in locations_in(result):
        place.file = place.file.removeprefix(os.getcwd() + os.sep)


def _worst_growth(ranks: list[RankHistory]) -> MemoryGrowth | None:
    """It is often the one rank that logs which keeps things, and any rank can end the job."""
    growing = []
    for one in ranks:
        if growth := one.memory_growth():
            growth.rank = one.record["rank"] if one.record["world_size"] > 1 else None
            growing.append(growth)
    return max(growing, key=lambda growth: growth.per_step, default=None)
