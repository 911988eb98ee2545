"""What limits the loop, from the diagnosis run."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from loaderdoctor.model.prediction import Prediction, SeenStart, Workload, predict, starts_an_epoch
from loaderdoctor.probe.protocol.survey import MOSTLY_BLOCKED
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import (
    WORTH_A_REWRITE,
    WORTH_A_WARNING,
    Baseline,
    Loader,
    Machine,
    OtherLoop,
    Process,
    Result,
    Verdict,
)
from loaderdoctor.record.settings import Settings, uses_processes

_FEWEST_BATCHES = 4
_BUSY = 0.1  # CPUs
_FULL = 0.8  # of the CPUs
_HAND_OVER_SECONDS = 0.001  # of a batch from a worker process, where none was seen
_MAY_MATTER = 0.2  # of the time


@dataclass(frozen=True)
class Model:
    machine: Machine
    loader: Loader
    baseline: Baseline

    @classmethod
    def of(cls, result: Result) -> "Model | None":
        loader = result.tuned_loader
        return cls(result.machine, loader, result.baseline) if loader and result.baseline else None

    @classmethod
    def of_others(cls, result: Result) -> "list[tuple[Model, OtherLoop]]":
        found = ((result.loader_of(other), other) for other in result.others)
        return [(cls(result.machine, loader, other.baseline), other) for loader, other in found if loader]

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
        """Spent waiting for this loader."""
        return self.share(self.baseline.epoch.wait - self.baseline.epoch.elsewhere)

    @property
    def between_batches(self) -> float:
        """Seconds for which the loop does not ask for this loader's next batch."""
        return self.baseline.step_seconds + self.baseline.epoch.elsewhere / self.baseline.horizon.batches

    @property
    def seconds_if_free(self) -> float:
        """For a batch, if neither loading nor the loop's own preparing took any time."""
        baseline = self.baseline
        preparing = baseline.preparation_share * baseline.seconds_per_batch if self.prepares_slowly else 0
        return (baseline.free_seconds_per_batch or baseline.step_seconds) - preparing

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
            self.between_batches if self.loader.traits.has_dataset and self.settings["num_workers"] else 0
        )
        return max(0, min(self.starved_share, (self.fetch_pace - hidden) / self.period * self.steady_share))

    def saved_by_dropping(self, share: float) -> float:
        """The share of the loop's time that goes if that share of each fetch does."""
        return min(self.fetch_bound_share, share * self.fetch_pace / self.period * self.steady_share)

    @property
    def restart_share(self) -> float:
        return self.share(self.baseline.epoch.startup + self.baseline.epoch.shutdown)

    @property
    def first_fetch_seconds(self) -> float:
        """What each new worker pays for its first batch. A stream pays in every pass, whoever reads it."""
        found = self.baseline.inside.first_batch
        return found.seconds if found and not self.loader.stream else 0

    @property
    def fetch_cpu(self) -> float:
        return self.baseline.read.cpu + self.baseline.collate.cpu + self._passing_cpu

    @property
    def _passing_cpu(self) -> float:
        """Of threads and programs that a fetch starts and waits for, as a video decoder does."""
        baseline = self.baseline
        passing = sum(process.passing_cpu for process in baseline.workers or [baseline.main]) * self.period
        return min(passing, (baseline.read.blocked + baseline.collate.blocked) * self.cpus)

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
        blocked = self.baseline.read.blocked + self.baseline.collate.blocked
        if self._passing_cpu >= blocked / 4 and self.cpus_in_use >= _FULL * self.cpus:
            return 0  # those threads also queue for a CPU, which nothing records
        return max(0, blocked - helpers - self._passing_cpu)

    @property
    def waits_for_storage(self) -> bool:
        return self.fetch_blocked >= MOSTLY_BLOCKED * self.fetch_wall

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
        processes = (self.baseline.main, *self.baseline.workers)
        return in_threads + sum(one.cpu + one.native_cpu + one.passing_cpu for one in processes)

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
            starts = starts_an_epoch(baseline.horizon, own)
            seconds = (baseline.epoch.startup + baseline.epoch.shutdown) / starts
            seen = SeenStart(own.get("start_method") == "fork", own["num_workers"], seconds)
        return Workload(
            self.fetch_cpu,
            self.fetch_blocked,
            self.between_batches,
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

    def predict_with_step(self, candidate: Candidate, step_seconds: float) -> float:
        """Returns the seconds per batch, if the step took that long."""
        step = self.between_batches - self.baseline.step_seconds + step_seconds
        return predict(replace(self.workload, step=step), self.machine, candidate.settings).seconds_per_batch

    def predict_cheaper(self, candidate: Candidate, fetch_left: float, step: float | None = None) -> float:
        """Seconds per batch, if only that share of the fetch remained. The hand-over then weighs more."""
        now = self.workload
        fetch, blocked = now.fetch_cpu + now.fetch_blocked, now.fetch_blocked * fetch_left
        if self.waits_for_storage:  # Then it is the waiting that a cure takes away first.
            blocked = max(0, now.fetch_blocked - fetch * (1 - fetch_left))
        cheaper = replace(
            now,
            fetch_cpu=fetch * fetch_left - blocked,
            fetch_blocked=blocked,
            step=now.step if step is None else step,
            hand_over=now.hand_over or _HAND_OVER_SECONDS,
        )
        return predict(cheaper, self.machine, candidate.settings).seconds_per_batch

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
        baseline = self.baseline
        if self.has_too_few_batches:
            return "inconclusive"
        if self.prepares_slowly or self.waits_for_simulators:
            return "input-bound"
        low, high = baseline.wait_interval or (baseline.wait_share, baseline.wait_share)
        if low < WORTH_A_WARNING and high - low >= _MAY_MATTER and baseline.wait_share < _MAY_MATTER:
            return "inconclusive"
        return "input-bound" if self.waits else "compute-bound"

    @property
    def has_too_few_batches(self) -> bool:
        return self.loader.counts_batches and self.baseline.batches_seen < _FEWEST_BATCHES

    @property
    def waits(self) -> bool:
        """Whether loading holds the loop up, apart from what the loop prepares itself."""
        cost = self.baseline.wait_share + self.step_slowdown
        if self.only_hands_over or self.is_too_quick_for_workers:
            # Even ready batches take a moment to arrive, and longer when a hypervisor holds the CPUs back.
            # No setting cures that much of the wait, so it does not count.
            cost -= min(self.starved_share, self.baseline.stolen_share + WORTH_A_WARNING)
            if not self.loader.counts_batches and self.baseline.wait_interval:  # it is from few samples
                cost -= self.baseline.wait_share - self.baseline.wait_interval[0]
        return cost >= WORTH_A_WARNING

    @property
    def prepares_slowly(self) -> bool:
        baseline = self.baseline
        return baseline.preparation_share >= WORTH_A_WARNING and (baseline.data_share or 0) >= WORTH_A_REWRITE

    @property
    def waits_for_simulators(self) -> bool:
        return self.baseline.environment is not None and self.baseline.environment.share >= _MAY_MATTER

    @property
    def is_too_quick_for_workers(self) -> bool:
        """Whether taking a batch from a worker would cost about as much as making it."""
        is_inline = self.loader.traits.has_dataset and self.settings["executor"] == "inline"
        return is_inline and self.fetch_wall < _HAND_OVER_SECONDS

    @property
    def only_hands_over(self) -> bool:
        """Whether the workers stay well ahead of the loop, so that any wait is for taking their batches."""
        workers = len(self.baseline.workers)
        return (
            self.loader.traits.has_dataset
            and workers > 0
            and self.fetch_wall / workers < self.between_batches / 2
        )


def is_busy(process: Process) -> bool:
    """Whether its OpenMP, BLAS or OpenCV threads do any work."""
    return process.native_cpu >= _BUSY and max(process.pools.values(), default=1) > 1
