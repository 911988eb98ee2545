"""From the recording of a candidate to its row in the table."""

from typing import Literal, NamedTuple

from loaderdoctor.measure import failures, one_offs, processes, timing
from loaderdoctor.measure.diagnosis import disk_bytes, ranks_of, slowest
from loaderdoctor.measure.recording import Recording, first
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Horizon, Parts, Reason, Trial
from loaderdoctor.record.settings import Settings

_FEWEST_BATCHES = 3


class Why(NamedTuple):
    code: Reason
    text: str


def timed_trial(candidate: Candidate, epoch: Parts, horizon: Horizon) -> Trial:
    return Trial(
        settings=candidate.in_force,
        status="ok",
        seconds_per_batch=max(epoch.total / horizon.batches, 1e-9),
        wait_share=epoch.wait_share,
        step_seconds=epoch.step / horizon.batches,
        startup_seconds=epoch.startup + epoch.shutdown,
    )


def untimed_trial(candidate: Candidate, status: Literal["skipped", "failed"], why: Why) -> Trial:
    return Trial(settings=candidate.in_force, status=status, because=why.code, reason=why.text)


def why_it_failed(recording: Recording) -> Why | None:
    if fault := first(fault for fault in recording.of(events.Fault) if fault.voids_trial):
        return Why(
            Reason.OWN_FAULT, f"A fault in loaderdoctor spoilt this run, and not your script: {fault.message}"
        )
    failure, obstruction = failures.abnormal_end(recording), recording.obstruction
    if failure is None:
        return None
    error = failures.last_error(failure.output) if failure.kind == "crash" and not obstruction else ""
    return Why(
        Reason.GUARD if failure.allow_write or failure.kind == "guard" else Reason.SCRIPT_FAILED,
        f"{failure.message} {error}".strip(),
    )


def read_trial(recording: Recording, candidate: Candidate, horizon: Horizon, cycle: int = 1) -> Trial:
    if why := why_it_failed(recording):
        return untimed_trial(candidate, "failed", why)
    if recording.ending == "budget":
        return untimed_trial(
            candidate, "skipped", Why(Reason.BUDGET, "The budget ran out during this trial.")
        )
    key = candidate.tuned.loop_key
    ranks = ranks_of(read_loops(recording, cycle, renewed=key if horizon.is_renewed else None), key)
    if not ranks or min(loop.batches for loop in ranks) < min(_FEWEST_BATCHES, candidate.tuned.batches_seen):
        why = Why(Reason.SCRIPT_FAILED, "The tuned loop did not run, or gave too few batches to time.")
        return untimed_trial(candidate, "failed", why)
    for loop in ranks:
        if problem := _not_in_effect(recording, loop, candidate.changes):
            why = Why(Reason.NOT_IN_EFFECT, f"The setting did not take effect: {problem}.")
            return untimed_trial(candidate, "failed", why)
    loop = slowest(ranks, horizon)
    row = timed_trial(candidate, timing.mean_epoch(loop, horizon), horizon)
    row.error = None if loop.is_pool else timing.pace_error(one_offs.left_out(loop).passes[0])
    row.busy_share, row.disk_bytes = recording.busy_share, disk_bytes(ranks)
    return row


def _not_in_effect(recording: Recording, loop: Loop, changes: Settings) -> str | None:
    """Compares what was asked for with what the trial's own processes reported."""
    live = loop.passes[-1].settings
    for name in changes.keys() & live.keys():
        if live[name] != changes[name]:
            return f"{name} was {live[name]}"
    main, workers = processes.main_process(recording, loop), processes.worker_processes(recording, loop)
    if "main_threads" in changes and main.pools.get("torch") != changes["main_threads"]:
        return f"the script set torch's threads back to {main.pools.get('torch')}"
    if "worker_threads" in changes:
        for worker in workers:
            for pool, threads in worker.pools.items():
                if threads > changes["worker_threads"] and pool not in ("torch", "OpenMP"):
                    return f"{pool} had {threads} threads in a worker"
    for process in (main, *workers):
        if "cpu_affinity" in changes and process.mask != changes["cpu_affinity"]:
            return "the CPU mask was narrowed again"
        for name, value in changes.get("env", {}).items():
            if process.variables.get(name) != value:
                return f"the script set {name} itself"
    return None
