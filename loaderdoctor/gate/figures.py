"""Compares the figures of two sets of runs."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean

from loaderdoctor.gate import differences, statistics
from loaderdoctor.measure.conditions import is_busy_machine
from loaderdoctor.measure.intervals import Estimate
from loaderdoctor.record.checks import Item, Outcome, Run
from loaderdoctor.record.units import fine_duration, percent, size

FETCH, CPU, WAITING, WAIT_SHARE = (
    "Loading a sample",
    "CPU for a sample",
    "Loop time, by loading",
    "Wait share",
)
PICKLE, BATCH, MEMORY = "Dataset pickle", "Batch bytes a sample", "Memory a worker"
CLOSER_LOOK = " `check --against` measures it more closely."
# How far the calibration may misjudge a dataset: at another time, and on another CPU.
_LATER, ELSEWHERE = 0.03, 0.15
_SINGLE_RUN, _SINGLE_RUN_OF_CPU = 0.02, 0.06
_TINY = 1e-9
# Less than this is not worth a failed build.
_LEAST_SECONDS, _LEAST_PICKLE, _LEAST_BATCH, _LEAST_MEMORY = 2e-6, 1e6, 100, 30e6


@dataclass(frozen=True)
class Figures:
    """Of one source."""

    old: list[Run]
    new: list[Run]
    threshold: float
    is_paired: bool  # measured in turn, on one machine
    differing: Collection[str] = ()
    sources: int = 1  # that the check compares
    is_lead: bool = True  # the tuned loop's
    least_cost: float = 0  # a smaller growth in the cost of a sample is ignored
    moved: float = 0  # and so is this much more, which the loop used to spend itself

    def items(self) -> list[Item]:
        both = self.having(lambda run: run)
        return both._items() if both.old and both.new else []

    def having(self, read: Callable[[Run], object]) -> "Figures":
        """With only the runs in which that was measured, and with only whole pairs."""
        old, new = ([run for run in side if read(run)] for side in (self.old, self.new))
        if self.is_paired:
            whole = {run.number for run in old} & {run.number for run in new}
            old, new = ([run for run in side if run.number in whole] for side in (old, new))
        return replace(self, old=old, new=new)

    def estimate(self, old: list[float], new: list[float], assumed: float) -> Estimate:
        """From one value for each run. Where samples differ in cost, the seeded pairs alone say more."""
        of_all = statistics.paired(old, new) if self.is_paired else statistics.unpaired(old, new, assumed)
        seeded = (
            [(run.seed, value) for run, value in zip(runs, values, strict=True)]
            for runs, values in ((self.old, old), (self.new, new))
        )
        return statistics.narrowest(of_all, statistics.by_seed(*seeded))

    def sure(self, is_calibrated: bool = False) -> float:
        """Each source is another chance of a false alarm, so they share what one alone is allowed."""
        return 1 - (1 - (statistics.SURE if is_calibrated else statistics.VERY_SURE)) / self.sources

    @property
    def can_tighten(self) -> bool:
        return self.is_paired or (len(self.old) > 1 and len(self.new) > 1)

    @property
    def _is_calibrated(self) -> bool:
        """Whether most of the cost is CPU time, corrected for the CPU's speed."""
        runs = self.old + self.new
        return (
            all(run.calibrated_alongside for run in runs) and sum(run.cpu - run.blocked for run in runs) > 0
        )

    def _items(self) -> list[Item]:
        items = self._fetching()
        if self.is_lead or not self.old[0].feeds_steps:  # the tuned loop's wait is for all that feed it
            items.append(self._waiting() if self.is_paired else self._wait_share())
        sizes: list[tuple[str, Callable[[Run], float | None], float]] = [
            (PICKLE, lambda run: run.pickle_bytes, _LEAST_PICKLE),
            (BATCH, lambda run: run.batch_bytes, _LEAST_BATCH),
            (MEMORY, lambda run: run.worker_memory, _LEAST_MEMORY),
        ]
        for name, read, least in sizes:
            if name == MEMORY and (
                reason := self.differs_in(differences.PYTHON, differences.TORCH, differences.SYSTEM)
            ):
                items.append(left_out(name, reason))
                continue
            both = self.having(read)
            old, new = ([read(run) or 0 for run in side] for side in (both.old, both.new))
            if old and new:
                items.append(both._ratio(name, old, new, size, least))
        return items

    def differs_in(self, *facts: str) -> str | None:
        names = [name for name in facts if name in self.differing]
        return f"The machines differ in: {', '.join(names)}." if names else None

    def _fetching(self) -> list[Item]:
        """What a sample costs to fetch, whether or not the loop waits for it."""
        runs = self.old + self.new
        known = [run.calibration for run in runs if run.calibration]
        is_alongside = all(run.calibrated_alongside for run in runs)
        other_cpu = self.differs_in(differences.CPU, differences.SYSTEM)
        # One calibration after the loop is rough. On the same machine it is used only if the CPU got slower.
        scaled = len(known) == len(runs) and (
            is_alongside or bool(other_cpu) or (not self.is_paired and known[-1] > 1.1 * known[0])
        )
        speed = geometric_mean(known) if scaled else 0

        def cpu(run: Run) -> float:
            return run.cpu * (speed / run.calibration if scaled and run.calibration else 1)

        cpu_share = sum(run.cpu for run in runs) / max(_TINY, sum(run.cpu + run.blocked for run in runs))
        assumed = _SINGLE_RUN + _SINGLE_RUN_OF_CPU * cpu_share
        least = max(_LEAST_SECONDS, self.least_cost)
        if reason := self.differs_in(differences.PYTHON):
            return [left_out(CPU, f"{reason} The calibration itself runs at another speed there.")]
        if not (
            elsewhere := self.differs_in(
                differences.CPU, differences.SYSTEM, differences.CPUS, differences.GPUS
            )
        ):
            old, new = ([cpu(run) + run.blocked for run in side] for side in (self.old, self.new))
            margin = 0 if self.is_paired else cpu_share * _LATER
            return [self._ratio(FETCH, old, new, fine_duration, least, margin, assumed, is_cost=True)]
        blocked = left_out("Time blocked on storage", elsewhere)
        if other_cpu and not scaled:
            return [
                left_out(CPU, f"{other_cpu} One result holds no calibration: update the baseline."),
                blocked,
            ]
        old, new = ([cpu(run) for run in side] for side in (self.old, self.new))
        # The CPU time of a fetch that mostly sleeps is the cost of waking up, and no property of the code.
        least = max(least, self.threshold / 2 * fmean(run.cpu + run.blocked for run in self.new))
        margin = _LATER if scaled and not other_cpu else ELSEWHERE
        return [
            self._ratio(CPU, old, new, fine_duration, least, margin, _SINGLE_RUN_OF_CPU, is_cost=True),
            blocked,
        ]

    def _waiting(self) -> Item:
        """Counts only time that both the wait and the whole loop gained.

        A slower step lengthens just the loop, and a faster step just the wait. Neither is loading's fault.
        """

        def by_loading(old: Run, new: Run) -> float:
            wait = new.seconds - new.step_seconds
            excused = wait * _share_from_a_slower_cpu(old, new)
            longer = new.seconds - excused - old.seconds
            waits_more = wait - excused - (old.seconds - old.step_seconds)
            return old.seconds + sorted([0, longer, waits_more])[1]

        after = [by_loading(*pair) for pair in zip(self.old, self.new, strict=True)]
        return self._ratio(WAITING, [run.seconds for run in self.old], after, fine_duration, _LEAST_SECONDS)

    def _wait_share(self) -> Item:
        if reason := self.differs_in(differences.CPUS, differences.GPUS, differences.VARIABLES):
            return left_out(WAIT_SHARE, reason)
        # The first release measured the wait on the tuned loader alone.
        is_own = any(run.elsewhere_share is None for run in (*self.old, *self.new))
        old, new = (
            [run.wait_share - is_own * (run.elsewhere_share or 0) for run in side]
            for side in (self.old, self.new)
        )
        estimate = self.estimate(old, new, 2 * _SINGLE_RUN)
        margin = ELSEWHERE if self.differs_in(differences.CPU) else 0
        outcome = only_if_suspect(
            statistics.judge(estimate, self.threshold, margin, self.sure()), estimate, self.threshold
        )
        item = Item(name=WAIT_SHARE, outcome=outcome, before=percent(fmean(old)), now=percent(fmean(new)))
        item.change, item.needs_more_runs = f"{100 * estimate.mean:+.0f} points", outcome == "inconclusive"
        if outcome != "pass":
            item.message = f"The loop waits {item.now} of its time, in place of {item.before}."
        if outcome == "regression" and is_busy_machine(fmean(run.busy_share for run in self.new)):
            item.outcome, item.message = "inconclusive", f"{item.message} Other programs were using the CPUs."
        return item

    def _ratio(
        self,
        name: str,
        old: list[float],
        new: list[float],
        show: Callable[[float], str],
        least: float,
        margin: float = 0,
        assumed: float = _SINGLE_RUN,
        is_cost: bool = False,
    ) -> Item:
        before, after = ([math.log(max(value, _TINY)) for value in side] for side in (old, new))
        estimate, must_be_clear = self.estimate(before, after, assumed), is_cost and self.is_lead
        was, ratio = math.exp(fmean(before)), math.exp(estimate.mean)
        allowed = max(self.threshold, least / was)
        limit = math.log1p(allowed + (1 + self.threshold) * self.moved / was * is_cost)
        outcome = statistics.judge(estimate, limit, margin, self.sure(is_cost and self._is_calibrated))
        if not (must_be_clear and self.can_tighten):
            outcome = only_if_suspect(outcome, estimate, limit)
        item = Item(name=name, outcome=outcome, before=show(was), now=show(was * ratio), ratio=ratio)
        item.change = f"{ratio - 1:+.0%}"
        if estimate.bound(0.975) - estimate.mean < 5:
            item.interval = low, high = math.exp(estimate.bound(0.025)), math.exp(estimate.bound(0.975))
            item.change += (
                f" ({low - 1:+.0%} to {high - 1:+.0%})"
                if high / low > 1.001 and len({*old}) + len({*new}) > 2
                else ""
            )
        self.explain(item, estimate, limit, margin)
        return item

    def explain(self, item: Item, estimate: Estimate, limit: float, margin: float) -> None:
        if item.outcome == "regression":
            item.message = f"{item.name} went from {item.before} to {item.now}: {item.change}."
        elif item.outcome == "inconclusive":
            is_in_the_margin = limit < estimate.bound(0.1) < estimate.bound(0.9) < limit + margin
            item.needs_more_runs = self.can_tighten and not is_in_the_margin
            unclear = f"not clearly over or under {self.threshold:.0%}"
            if estimate.bound(0.05) > limit + margin:
                unclear = f"probably over {self.threshold:.0%}, but from too few runs to be sure"
            item.message = f"{item.name} changed by {item.change}, which is {unclear}."
            item.message += "" if item.needs_more_runs else CLOSER_LOOK


def _share_from_a_slower_cpu(old: Run, new: Run) -> float:
    """Of the fetch that the new run waits for most. It is negative if the CPU was faster then."""
    if not (old.calibrated_alongside and new.calibrated_alongside and old.calibration and new.calibration):
        return 0
    feeding = [new, *(other for other in (new.others or {}).values() if other.feeds_steps)]
    awaited = max(feeding, key=lambda run: run.own_wait_share)
    return awaited.cpu / max(_TINY, awaited.cpu + awaited.blocked) * (1 - old.calibration / new.calibration)


def only_if_suspect(outcome: Outcome, estimate: Estimate, limit: float) -> Outcome:
    """A noisy figure that looks no worse does not hold a check open."""
    return "pass" if outcome == "inconclusive" and estimate.mean <= limit else outcome


def left_out(name: str, reason: str) -> Item:
    return Item(name=name, outcome="left out", message=reason)
