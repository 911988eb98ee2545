"""The gate's measuring: runs in turn, until the answer is clear or the time is up."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from loaderdoctor import rules
from loaderdoctor.config.budgets import Budgets
from loaderdoctor.config.options import Config
from loaderdoctor.gate import blame, cut_short, last_batch, preparation, verdict
from loaderdoctor.gate.figures import CPU, FETCH, WAITING
from loaderdoctor.gate.statistics import FEWEST_RUNS
from loaderdoctor.job import Job, Progress, Runner
from loaderdoctor.job.diagnose import diagnose, first_plan
from loaderdoctor.job.second_look import sample_the_fetches
from loaderdoctor.measure import clusters, failures
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import Plan
from loaderdoctor.record.checks import Item
from loaderdoctor.record.result import Failure, Result

BASELINE_RUNS = 5
_MOST_RUNS = 100
# With no --budget, an unclear check ends after this long, or after this many runs if they are slow.
_USUAL_SECONDS, _USUAL_RUNS = 85, 6
_SAMPLED_FETCH_SECONDS, _MOST_SAMPLED_SECONDS = 0.8, 10


@dataclass
class Side:
    name: str
    runner: Runner
    result: Result  # of its first run, which looks inside; later runs only add to its `runs`
    begins_late: bool = False  # its loop follows many passes of another, which a run must sit out


@dataclass
class Gate:
    name: str
    config: Config
    budgets: Budgets
    progress: Progress
    new: Side
    old: Side | None = None  # to be measured in turn with the new
    stored: Result | None = None
    against: str = ""
    makes_baseline: bool = False
    no_old_because: str | None = None
    pick: str | None = None
    budget: float | None = None  # its share of the seconds, where one command checks several scripts
    clock: Callable[[], float] = time.monotonic
    _is_cut_short: bool = False  # a side has joined a running Ray cluster
    _last_batch: list[Item] = field(default_factory=list)

    @property
    def _most_seconds(self) -> float:
        return self.config.budget if self.budget is None else self.budget

    def run(self) -> None:
        """Leaves the answer in the new side's result, unless that script fails."""
        began, result, longest = self.clock(), self.new.result, 0.0
        for number in range(_MOST_RUNS):
            started = self.clock()
            if not self._add_round(number, began + self._most_seconds):
                break
            spent = self.clock() - started
            if number == 0:
                self._try_the_last_batch(began + self._most_seconds)
            self._judge()
            assert result.check is not None
            now, runs = self.clock(), number + 1
            longest = max(longest, spent) if number > 1 else spent
            wanted = BASELINE_RUNS if self.makes_baseline else FEWEST_RUNS
            if self._is_cut_short or (runs >= wanted and not verdict.needs_more_runs(result.check)):
                break
            is_usual = self.config.given_budget is None and runs >= _USUAL_RUNS
            if number and now + longest - began > (_USUAL_SECONDS if is_usual else self._most_seconds):
                break
        self._find_the_lines(began + self._most_seconds)
        if self._is_cut_short and result.check and (loader := result.tuned_loader):
            cut_short.for_a_cluster(result.check, tasks_ran_there=loader.traits.tuned_as == "ray")
        result.seconds, result.finished = self.clock() - began, True

    def _try_the_last_batch(self, deadline: float) -> None:
        new, old = self.new, self.old
        if not (self._is_cut_short or self.makes_baseline) and last_batch.may_be_short(new.result):
            self._last_batch = last_batch.check(
                self._job(new, new.result, deadline),
                lambda: self._job(old, old.result, deadline) if old else None,
            )

    def _find_the_lines(self, deadline: float) -> None:
        """A fetch that is a small part of its step gets few stack samples, and is then sampled for longer."""
        check = self.new.result.check
        if check is None or self._is_cut_short:
            return
        is_dearer = any(
            item.name.endswith((FETCH, CPU, WAITING)) and item.outcome == "regression" for item in check.items
        )
        for side in filter(None, (self.new, self.old)) if is_dearer or self.makes_baseline else ():
            model = Model.of(side.result)
            if model and model.fetch_wall and blame.lacks_lines(model) and self.clock() < deadline:
                seconds = min(_SAMPLED_FETCH_SECONDS * model.period / model.fetch_wall, _MOST_SAMPLED_SECONDS)
                job = self._job(side, side.result, deadline)
                sample_the_fetches(job, model, max(seconds, 2 * self.config.window))
                self._judge()

    def _job(self, side: Side, result: Result, deadline: float) -> Job:
        left, runner = max(0.01, deadline - self.clock()), side.runner
        return Job(
            result,
            self.config,
            runner,
            self.progress,
            lambda _: None,
            self.clock,
            budget=left,
            pick=self.pick,
        )

    def _add_round(self, number: int, deadline: float) -> bool:
        """In the order BA, AB, BA: drift and the page cache then favour neither."""
        sides = [self.new, self.old] if self.old else [self.new]
        for side in reversed(sides) if number % 2 else sides:
            if self._is_cut_short:  # the other side would most likely join the cluster too
                return self._without(side, number, sides)
            seen = self._measure(side, number, deadline)
            ran_out = self.clock() >= deadline
            if seen.failure is None and not (ran_out and number):
                continue
            if side is self.new and not (ran_out and number):
                self.new.result.failure, self.new.result.verdict = seen.failure, "failed"
                self.new.result.check = None
            elif seen.failure and not number:
                error = failures.last_error(seen.failure.output)
                self.old, self.no_old_because = (
                    None,
                    f"{side.name} could not be measured. {seen.failure.message} {error}",
                )
                return True
            for one in sides:
                del one.result.runs[number:]
            return False
        return True

    def _without(self, side: Side, number: int, sides: list[Side]) -> bool:
        """Ends a round that lacks this side's run. Whether the other's is still to be judged."""
        if number:
            for one in sides:
                del one.result.runs[number:]
            return False
        self.old, self.no_old_because = (
            None,
            f"{side.name} was not run, since the script joins a running Ray cluster and is started only "
            "once. Check it against a stored baseline instead: --baseline.",
        )
        return True

    def _note_cluster(self, job: Job) -> None:
        if job.once_because:
            self._is_cut_short, result = True, self.new.result
            result.notes += [job.once_because] if job.once_because not in result.notes else []
            if job.result is result and result.tuned_loader:
                result.tuned_loader.not_swept_because = clusters.NOT_SWEPT

    def _measure(self, side: Side, number: int, deadline: float) -> Result:
        first, loader = side.result, side.result.tuned_loader
        seen = (
            first if loader is None else Result(kind="profile", verdict="inconclusive", machine=first.machine)
        )
        job = self._job(side, seen, deadline)
        linger = min(job.linger_seconds, self._most_seconds / 6)
        plan = first_plan(job)._replace(
            calibrates=True, sizes_batches=True, looks_anyway=True, linger_seconds=linger
        )
        if self._holds_one_loop:
            plan = plan._replace(is_thorough=False, may_cut=False)
        if loader is None:
            # This run is not seeded: that would hide a stale shuffle, and make all ranks draw alike.
            diagnose(job, f"Watching {side.name}", plan)
            self._note_cluster(job)
            job.save()
            seen.findings = rules.find(seen, always=self.budgets.fail_on)
            return seen
        plan = self._for_timing(plan, first, number)
        if side.begins_late:
            plan = plan._replace(linger_seconds=max(linger, first.seconds))
        diagnose(job, f"Timing {side.name}", plan)
        self._note_cluster(job)
        first.script_starts += seen.script_starts
        if seen.tuned_loader and seen.tuned_loader.loop_key != loader.loop_key:
            if not (side.begins_late or self._is_cut_short):
                side.begins_late = True
                return self._measure(side, number, deadline)
            message = (
                f"A later run never got to the loop at {loader.iterated_at}, which the first one measured."
            )
            seen.failure, seen.runs = Failure(kind="no-data", message=message), []
        for run in seen.runs:
            for one in (run, *(run.others or {}).values()):
                one.number, one.seed = number, plan.seed
        first.runs += seen.runs
        return seen

    @property
    def _holds_one_loop(self) -> bool:
        """Whether the baseline does, as those of the first release. Runs are then made as its own were."""
        return self.stored is not None and all(run.others is None for run in self.stored.runs)

    def _for_timing(self, plan: Plan, first: Result, number: int) -> Plan:
        """A later run does only what the first runs showed a need for."""
        loader = first.tuned_loader
        assert loader is not None
        plan = plan._replace(loop=loader.loop_key)
        if self._holds_one_loop:
            return plan._replace(looks=False, linger_seconds=0)
        results = [self.new.result, self.old.result if self.old else self.stored]
        firsts = [run for result in results if result for run in result.runs[:1]]
        is_compared = bool(self.old or self.stored or self.makes_baseline)  # budgets are on the tuned loop
        evaluates = is_compared and not all(one.feeds_steps for one in (first.runs[0].others or {}).values())
        seeds = [run.seed for run in self.stored.runs if run.seed] if self.stored else []
        return plan._replace(
            seed=seeds[(number - 1) % len(seeds)] if seeds else number,
            looks=is_compared and (not loader.traits.has_batches or preparation.is_worth_timing(firsts)),
            linger_seconds=plan.linger_seconds if evaluates else 0,
            may_cut=plan.may_cut and (evaluates or bool(loader.needs_cuts)),
        )

    def _judge(self) -> None:
        new = self.new.result
        old = self.old.result if self.old else self.stored
        check = verdict.judge(self.name, old, new, self.budgets, self.config.threshold, self.old is not None)
        check.against, check.earlier_runs = self.against, list(self.old.result.runs) if self.old else []
        check.items += self._last_batch
        if self.no_old_because:
            check.items.insert(
                0, Item(name="Comparison", outcome="inconclusive", message=self.no_old_because.strip())
            )
        if self.makes_baseline:
            for item in check.items:
                if (
                    item.now == "error"
                    and item.outcome == "regression"
                    and item.name not in self.budgets.fail_on
                ):
                    item.outcome, item.message = (
                        "accepted",
                        f"Now in the baseline, so it will not fail. {item.message}",
                    )
        check.outcome = verdict.worst([item.outcome for item in check.items])
        new.check = check
