"""The one formula for how fast a loop runs.

With step S, hand-over H, fetch time F, the fetch's CPU time C, the step's CPU time M, W workers and P usable
CPUs, a batch takes at least max(S + H, F / W, (C + M) / P). Starting the workers is added for each epoch.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from loaderdoctor.record.result import Horizon, Machine
from loaderdoctor.record.settings import Settings, uses_processes

_FORK_SECONDS = 0.02
_IMPORT_SECONDS = 2.0
_PICKLE_BYTES_A_SECOND = 300e6


class SeenStart(NamedTuple):
    forks: bool
    workers: int
    seconds: float  # to start and stop them once


@dataclass(frozen=True)
class Workload:
    """What the script asks of any machine. Times are seconds a batch."""

    fetch_cpu: float
    fetch_blocked: float
    step: float
    step_cpu: float
    horizon: Horizon
    ranks: int = 1  # that share the machine
    hand_over: float = 0  # from a worker process to the loop
    pickle_bytes: int = 0
    import_seconds: float | None = None
    seen_start: SeenStart | None = None


class Prediction(NamedTuple):
    pace: float  # seconds a batch, once the workers are up
    startup: float  # seconds to start and stop one set of workers
    seconds_per_batch: float  # of the mean epoch


def predict(workload: Workload, machine: Machine, settings: Settings) -> Prediction:
    """At best: threads are taken to run side by side."""
    cpus, fetch = machine.cpus_for_each(workload.ranks), workload.fetch_cpu + workload.fetch_blocked
    hand_over, startup = 0.0, 0.0
    if uses_processes(settings):
        hand_over, startup = workload.hand_over, _startup(workload, cpus, settings)
    if settings["executor"] == "inline":
        pace = workload.step + fetch
    else:
        computing = (workload.fetch_cpu + workload.step_cpu) / cpus
        pace = max(workload.step + hand_over, fetch / settings["num_workers"], computing)
    pace = max(pace, 1e-9)
    starts = starts_an_epoch(workload.horizon, settings)
    return Prediction(pace, startup, pace + starts * startup / workload.horizon.batches)


def starts_an_epoch(horizon: Horizon, settings: Settings) -> float:
    return 1 / horizon.epochs if settings.get("persistent_workers") or horizon.one_iterator else 1


def _startup(workload: Workload, cpus: float, settings: Settings) -> float:
    workers: int = settings["num_workers"]
    forks, seen = settings.get("start_method", "fork") == "fork", workload.seen_start

    def turns(count: int) -> int:
        """Forks happen one after another, and imports side by side."""
        return count if forks else math.ceil(count / cpus)

    if seen and seen.forks == forks:
        return seen.seconds * turns(workers) / turns(seen.workers)
    if forks:
        return workers * _FORK_SECONDS
    importing = turns(workers) * (workload.import_seconds or _IMPORT_SECONDS)
    return importing + workers * workload.pickle_bytes / _PICKLE_BYTES_A_SECOND
