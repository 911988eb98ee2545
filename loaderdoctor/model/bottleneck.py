"""What limits the loop, from the diagnosis run."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from loaderdoctor.model.prediction import Prediction, SeenStart, Workload, predict
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import WORTH_A_WARNING, Baseline, Loader, Machine, Process, Result, Verdict
from loaderdoctor.record.settings import Settings, uses_processes

_FEWEST_BATCHES = 4
_BUSY = 0.1  # CPUs


@dataclass(frozen=True)
class Model:
    machine: Machine
    loader: Loader
    baseline: Baseline

    @classmethod
    def of(cls, result: Result) -> "Model | None":
        loader = result.tuned_loader
        return cls(result.machine, loader, result.baseline) if loader and result.baseline else None

    @property
    def settings(self) -> Settings:
        return self.loader.settings

    def candidate(self, settings: Settings | None = None) -> Candidate:
        """The script as it is, or with those settings of a row or of a recommendation."""
        as_it_is = Candidate.as_it_is(self.loader)
        return as_it_is.changed(settings) if settings else as_it_is

    @property
    def cpus(self) -> float:
        """The CPUs that each rank on this machine can count on."""
        return self.machine.cpus_for_each(self.baseline.ranks)

    @property
    def period(self) -> float:
        """Seconds per batch once the workers are up."""
        epoch = self.baseline.epoch
        return max((epoch.wait + epoch.step) / self.baseline.horizon.batches, 1e-9)

    def share(self, seconds_an_epoch: float) -> float:
        return seconds_an_epoch / max(self.baseline.epoch.total, 1e-9)

    @property
    def starved_share(self) -> float:
        return self.share(self.baseline.epoch.wait)

    @property
    def steady_share(self) -> float:
        return 1 - self.restart_share

    @property
    def fetch_pace(self) -> float:
        """Seconds from one finished batch to the next, if nothing else held the workers up."""
        busy = sum(map(bool, self.baseline.inside.batches_per_worker)) or self.settings["num_workers"]
        return self.fetch_wall / max(1, busy)

    @property
    def fetch_bound_share(self) -> float:
        """The part of the wait that a faster fetch would remove."""
        hidden = (
            self.baseline.step_seconds
            if self.loader.traits.has_dataset and self.settings["num_workers"]
            else 0
        )
        return max(0, min(self.starved_share, (self.fetch_pace - hidden) / self.period * self.steady_share))

    def saved_by_dropping(self, share: float) -> float:
        """The share of the loop's time that goes if that share of each fetch does."""
        return min(self.fetch_bound_share, share * self.fetch_pace / self.period * self.steady_share)

    @property
    def restart_share(self) -> float:
        return self.share(self.baseline.epoch.startup + self.baseline.epoch.shutdown)

    @property
    def fetch_cpu(self) -> float:
        return self.baseline.read.cpu + self.baseline.collate.cpu

    @property
    def fetch_queued(self) -> float:
        return self.baseline.read.queued + self.baseline.collate.queued

    @property
    def fetch_wall(self) -> float:
        return max(self.baseline.read.wall + self.baseline.collate.wall, 1e-9)

    @property
    def fetch_blocked(self) -> float:
        """Time blocked on I/O. Waiting for the fetch's own library threads is computing, and is left out."""
        if self.takes_turns:
            return 0
        fetchers = self.baseline.workers or [self.baseline.main]
        helpers = (
            sum((p.native_cpu + p.native_queued) / max(1, p.native_threads) for p in fetchers) * self.period
        )
        if not self.baseline.workers:  # these threads may be the step's
            helpers *= self.baseline.wait_share
        return max(0, self.baseline.read.blocked + self.baseline.collate.blocked - helpers)

    @property
    def python_cpus(self) -> float:
        """CPUs that the fetching threads and the loop's own thread use between them."""
        return self.fetch_cpu / self.period + self.baseline.main.cpu

    @property
    def takes_turns(self) -> bool:
        """Whether threads wait for the interpreter lock: they stand still, yet one CPU is always busy."""
        blocked = self.baseline.read.blocked + self.baseline.collate.blocked
        return (
            self.settings["executor"] == "thread"
            and blocked >= 0.25 * self.fetch_wall
            and self.fetch_cpu / self.period >= 0.3
            and 0.75 <= self.python_cpus + self.baseline.stolen_share <= 1.3
        )

    @property
    def step_cpu(self) -> float:
        main = self.baseline.main
        inline = self.fetch_cpu if self.settings["executor"] == "inline" else 0
        return min(
            max(0, (main.cpu + main.native_cpu) * self.period - inline),
            self.baseline.step_seconds * self.cpus,
        )

    @property
    def cpus_in_use(self) -> float:
        in_threads = self.fetch_cpu / self.period if self.settings["executor"] == "thread" else 0
        return in_threads + sum(p.cpu + p.native_cpu for p in (self.baseline.main, *self.baseline.workers))

    @property
    def worker_cpus(self) -> set[int]:
        return {
            cpu for process in self.baseline.workers or [self.baseline.main] for cpu in process.mask or []
        }

    @property
    def mask_is_narrowed(self) -> bool:
        return 0 < len(self.worker_cpus) < len(self.machine.cpu_mask or []) // self.baseline.ranks

    @property
    def step_slowdown(self) -> float:
        """The share of the loop for which the step's threads stood waiting for a CPU that loading held."""
        if self.settings["executor"] == "inline" or self.baseline.clock == "cuda":
            return 0
        main = self.baseline.main
        queued = main.queued + main.native_queued / max(1, main.native_threads)
        if self.takes_turns:  # the step waits for the lock as well, if it computes at all
            queued = max(queued, min(main.cpu, 1 - self.baseline.wait_share - main.cpu))
        return min(queued, self.fetch_cpu / self.period, 1 - self.baseline.wait_share)

    @cached_property
    def workload(self) -> Workload:
        baseline, own, seen = self.baseline, self.settings, None
        if uses_processes(own):
            starts = 1 / baseline.horizon.epochs if own.get("persistent_workers") else 1
            seconds = (baseline.epoch.startup + baseline.epoch.shutdown) / starts
            seen = SeenStart(own.get("start_method") == "fork", own["num_workers"], seconds)
        return Workload(
            self.fetch_cpu,
            self.fetch_blocked,
            baseline.step_seconds,
            self.step_cpu,
            baseline.horizon,
            baseline.ranks,
            baseline.inside.hand_over_seconds,
            self.loader.pickle.copied if self.loader.pickle else 0,
            baseline.import_seconds,
            seen,
        )

    def predict(self, candidate: Candidate) -> Prediction:
        return predict(self.workload, self.machine, candidate.settings)

    def at_best(self, workers: int, hand_over: float = 0) -> float:
        """Seconds per batch with that many forked workers, if starting them went smoothly."""
        smooth = replace(self.workload, hand_over=hand_over, seen_start=None)
        settings = {"executor": "process" if workers else "inline", "num_workers": workers}
        return predict(smooth, self.machine, settings).seconds_per_batch

    @property
    def most_workers(self) -> int:
        busy = (self.loader.tasks and self.loader.tasks.in_flight) or self.baseline.horizon.batches
        return max(1, min(max(32, 2 * math.ceil(self.cpus)), busy))

    @property
    def knee(self) -> int:
        """The fewest workers that come within 3% of what any number would give."""
        counts = range(1, self.most_workers + 1)
        best = min(map(self.at_best, counts))
        return next(count for count in counts if self.at_best(count) <= 1.03 * best)

    @property
    def verdict(self) -> Verdict:
        if self.baseline.batches_seen < _FEWEST_BATCHES:
            return "inconclusive"
        cost = self.baseline.wait_share + self.step_slowdown
        if self.only_hands_over:
            # Even ready batches take a moment to arrive, and longer when a hypervisor holds the CPUs back.
            # Where the workers keep up easily, that much of the wait does not count.
            cost -= min(self.starved_share, self.baseline.stolen_share + WORTH_A_WARNING)
        return "input-bound" if cost >= WORTH_A_WARNING else "compute-bound"

    @property
    def only_hands_over(self) -> bool:
        """Whether the workers stay well ahead of the loop, so that any wait is for taking their batches."""
        workers = len(self.baseline.workers)
        return (
            self.loader.traits.has_dataset
            and workers > 0
            and self.fetch_wall / workers < self.baseline.step_seconds / 4
        )


def is_busy(process: Process) -> bool:
    """Whether its OpenMP, BLAS or OpenCV threads do any work."""
    return process.native_cpu >= _BUSY and max(process.pools.values(), default=1) > 1
