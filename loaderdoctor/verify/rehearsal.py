"""Runs the script as it is and as it would be, in short passes, and compares the data of every loader."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import WAVES
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.measure.trials import Why
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import AUDIT, AUDITED_BATCHES, Plan
from loaderdoctor.record.base import Location
from loaderdoctor.record.proof import Compared, FirstDifference
from loaderdoctor.record.result import DataVerdict, Loader, Reason
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.version import Version
from loaderdoctor.verify.audits import OF_LIBRARIES, Audit
from loaderdoctor.verify.beyond_reach import frozen_by_an_edit
from loaderdoctor.verify.data_check import Controls, check_data, moves_the_fetch, moves_the_seeds
from loaderdoctor.verify.hazard import DataCheck, Hazard
from loaderdoctor.verify.sameness import is_bit_for_bit
from loaderdoctor.verify.take import Take, read_take
from loaderdoctor.verify.task_check import TaskAudit, check_tasks

_OTHER_SEED = 1000
_FEWEST_BATCHES = 10
_PASS_WINDOWS = 0.4
_OUT_OF_BUDGET = Why(Reason.BUDGET, "The budget ran out.")
_ON_THE_LAST_BATCH = "That was on an epoch's last batch, which loaderdoctor had handed it early."
_LAST_UNSEEN = "The loop could not be led to its last batch, which may be shorter than the others."


@dataclass
class Pair:
    """One loader or pool on both sides."""

    loader: Loader | None  # as the first run saw it
    name: str
    before: Audit | TaskAudit
    after: Audit | TaskAudit
    check: DataCheck

    @property
    def is_left_as_it_is(self) -> bool:
        return self.before.settings == self.after.settings


@dataclass
class Outcome:
    pairs: list[Pair] = field(default_factory=list)
    problem: Why | None = None  # of the changed script
    no_baseline: Why | None = None
    gone: list[str] = field(default_factory=list)  # loaders that only the unchanged script ran
    added: list[str] = field(default_factory=list)  # and that only the changed one ran
    unreached: list[Loader] = field(default_factory=list)
    unbuilt: list[Location] = field(default_factory=list)  # as the unchanged script has them
    ended_early: str | None = None  # on both sides alike
    setup_seconds: tuple[float, float] = 0, 0  # without the change, and with it

    @property
    def harmed(self) -> list[tuple[Pair, Hazard]]:
        """Causes first: what a change does to one loader may show in another's data."""
        found = [(pair, pair.check.hazard) for pair in self.pairs if pair.check.hazard]
        return sorted(found, key=lambda one: (one[1].because is Reason.UNCHECKED, one[0].is_left_as_it_is))

    @property
    def missed(self) -> list[str]:
        later = (f"the loader at {os.path.basename(place.file)}:{place.line}" for place in self.unbuilt)
        return list(dict.fromkeys([*later, *(one.name for one in self.unreached), *self.gone]))

    @property
    def verdict(self) -> DataVerdict:
        return (
            "identical" if all(pair.check.verdict == "identical" for pair in self.pairs) else "same-samples"
        )

    @property
    def has_the_same_bits(self) -> bool:
        """Workers that would draw other numbers in a real run do not here, where each fetch is seeded."""
        return all(
            isinstance(pair.before, Audit)
            and isinstance(pair.after, Audit)
            and is_bit_for_bit(pair.before, pair.after)
            for pair in self.pairs
        )

    @property
    def compared(self) -> list[Compared]:
        return [
            Compared(
                name=pair.name, unit=pair.check.unit, count=pair.check.compared, passes=pair.check.passes
            )
            for pair in self.pairs
        ]

    @property
    def caveats(self) -> list[str]:
        several = len(self.pairs) > 1
        said = [f"{pair.name}: " * several + line for pair in self.pairs for line in pair.check.verify]
        missed = [f"The rehearsal did not reach {name}. Verify its data." for name in self.missed[:3]]
        ended = [f"The rehearsal ended early, with and without the change. {self.ended_early}"]
        return list(dict.fromkeys(said + missed + ended * bool(self.ended_early)))

    def difference_of(self, pair: Pair) -> FirstDifference | None:
        place = pair.loader and (pair.loader.asked_for_at or pair.loader.created_at)
        first = pair.check.difference
        return first and first.model_copy(update={"loader": pair.name, "location": place})


class Rehearsal:
    """The unchanged script is run once, however many changes are held against it."""

    def __init__(self, job: Job, model: Model) -> None:
        self._job = job
        self.repeats = False  # Each pass fetches the same indices, so that a stale cache shows.
        self.dropped: set[str] = set()  # The loop never reads these fields, so the change may leave them out.
        self.longest_seconds = 0.0  # of one run
        self._model = model
        self._may_cut, self._hands_last = job.may_cut_passes, True
        self._is_an_edit = job.whole_result.kind == "verify"
        self._baselines: dict[tuple[object, ...], Take] = {}

    def of_versions(self, old: Version | None, new: Version, model: Model, calls_tasks: bool) -> Outcome:
        """The script with those files and that command, and nothing overridden."""
        return self._hold_against(old, model, {"calls_tasks": calls_tasks}, new)

    def of_overrides(self, model: Model, settings: Settings, others: dict[str, Settings]) -> Outcome:
        """As `run --with` would run it."""
        changes = {"settings": settings, "loader": model.loader.key, "others": others or None}
        return self._hold_against(None, model, changes, None)

    def has_unpinned_draws(self, unchanged: Version | None, model: Model) -> bool:
        """Other workers then give other values. No rehearsal pins a stream, or the user's own generators."""
        return any(
            (one.is_stream and one.draws)
            or (one.changed_by_fetching("generators") and OF_LIBRARIES not in one.draws)
            for one in self._baseline(model, unchanged).audits
        )

    def run_the_controls(self, unchanged: Version | None, model: Model) -> None:
        """Ahead of their turn, so that the change comes last and can be timed in the same start."""
        for seed in (_OTHER_SEED, 0):
            self._baseline(model, unchanged, seed)

    def of_the_last_batches(self) -> Take:
        """Runs the script once, with nothing to compare it to."""
        loader = next(one for one in self._job.result.loaders if one.traits.has_dataset)
        model, window = replace(self._model, loader=loader), self._job.config.window
        plan = self._plan(model)._replace(batches=_FEWEST_BATCHES, linger_seconds=3 * window)
        return self._take(
            "Stepping on an epoch's last batch", plan._replace(stream_seconds=window), model, None
        )

    def _key(self, model: Model, unchanged: Version | None, control: int | None) -> tuple[object, ...]:
        return unchanged is None, self.repeats, control, model.loader.tasks and model.loader.key

    def _baseline(self, model: Model, unchanged: Version | None, control: int | None = None) -> Take:
        """`control` is the seed of a further run."""
        key = self._key(model, unchanged, control)
        if key not in self._baselines:
            what = "Rehearsing the script as it is" + ("" if control is None else " again, as a control")
            plan = self._plan(model)._replace(stream_seed=control or 0, serial_threads=True)
            take = self._take(what, plan, model, unchanged)
            if take.failed and control is None and (take.ended_on_a_last_batch or take.was_cut):
                # It may count on whole epochs in their order, which is no fault of its own.
                self._hands_last &= not take.ended_on_a_last_batch
                self._may_cut &= take.ended_on_a_last_batch
                return self._baseline(model, unchanged)
            if take.problem is _OUT_OF_BUDGET:  # Part of the budget may only have been kept back.
                return take
            self._baselines[key] = take
        return self._baselines[key]

    def _hold_against(
        self, unchanged: Version | None, model: Model, changes: dict[str, Any], version: Version | None
    ) -> Outcome:
        before = self._baseline(model, unchanged)
        if not (before.audits or before.tasks) or (
            before.problem and before.problem.code is not Reason.SCRIPT_FAILED
        ):
            return Outcome(no_baseline=before.problem or Why(Reason.UNCHECKED, "No loader ran."))
        plan = self._plan(model)._replace(serial_threads=any(audit.draws for audit in before.audits))
        if before.tasks:
            plan = plan._replace(tasks=list(dict.fromkeys([model.loader.dataset, *before.tasks.names])))
        elif not any(audit.is_stream and audit.epochs[0].is_whole for audit in before.audits):
            plan = plan._replace(stream_seconds=self._job.config.window)
        what = "Rehearsing the change" if version else "Rehearsing the settings"
        plan = plan._replace(**changes)
        # The fix is timed next, in this same start.
        after = self._take(what, plan._replace(stays=self._job.goes_on and not plan.tasks), model, version)
        outcome = Outcome(problem=after.problem, unbuilt=before.unbuilt if after.unbuilt else [])
        outcome.setup_seconds = before.setup_seconds, after.setup_seconds
        if before.problem and after.problem == before.problem:
            outcome.problem, outcome.ended_early = None, before.problem.text
        elif not (after.problem or after.is_complete) and before.is_complete:
            outcome.problem = Why(Reason.UNCHECKED, "The changed script did not get through its rounds.")
        elif after.problem and after.ended_on_a_last_batch:
            outcome.problem = after.problem._replace(text=f"{after.problem.text} {_ON_THE_LAST_BATCH}")
        if before.tasks and after.tasks:
            check = check_tasks(before.tasks, after.tasks, lambda: self._baseline(model, unchanged, 0).tasks)
            outcome.pairs = [Pair(model.loader, model.loader.dataset, before.tasks, after.tasks, check)]
        elif before.tasks:
            outcome.gone = [model.loader.dataset]
        else:
            control = functools.partial(self._baseline, model, unchanged)
            unmoved = functools.cache(lambda: self._unmoved(before, after, plan, model, version))
            self._compare_ranks(before, after, outcome, control, unmoved if self._is_an_edit else None)
            if self._is_an_edit and not (outcome.problem or outcome.harmed):
                outcome.problem = self._on_a_short_batch(after, plan, model, unchanged, version)
            if outcome.pairs and outcome.has_the_same_bits and not (outcome.problem or outcome.gone):
                # A further run with the same seeds could only show once more that they fix the data.
                self._baselines.setdefault(self._key(model, unchanged, 0), before)
        if self._job.seconds_left <= 0 and any(one.because is Reason.UNCHECKED for _, one in outcome.harmed):
            outcome.problem = _OUT_OF_BUDGET
        reached = {audit.key for audit in before.audits}
        loaders = (one for one in self._job.whole_result.loaders if one.traits.has_dataset)
        outcome.unreached = [one for one in loaders if one.key not in reached and not before.tasks]
        return outcome

    def _compare_ranks(
        self,
        before: Take,
        after: Take,
        outcome: Outcome,
        control: Callable[[int], Take],
        unmoved: Callable[[], Take] | None,
    ) -> None:
        """Without `unmoved`, only settings have changed, and the unchanged script stands for it."""
        result = self._job.whole_result
        known = {loader.key: loader for loader in reversed(result.loaders)}

        def find(take: Take, rank: int, key: str, twin: Audit) -> Audit | None:
            audits = take.ranks.get(rank, []) if take.problem in (None, before.problem) else []
            return next((one.without(self.dropped, twin) for one in audits if one.key == key), None)

        def controls(rank: int, audit: Audit, twin: Audit, has_other_seeds: bool) -> Controls:
            return Controls(
                lambda other_draws: find(control(_OTHER_SEED * other_draws), rank, audit.key, twin),
                lambda: find(
                    unmoved() if unmoved else control(0), rank, (twin if unmoved else audit).key, twin
                ),
                frozenset(path for pair in outcome.pairs for path in pair.check.ignored_fields),
                has_other_seeds,
            )

        for rank, audits in before.ranks.items():
            is_lowest, theirs = audits is before.audits, after.ranks.get(rank, [])
            matches, where = match_loaders(audits, theirs), "" if is_lowest else f" on rank {rank}"
            unmatched = (one for one in theirs if all(one is not twin for _, twin in matches))
            outcome.added += [one.key.split(":")[3] + where for one in unmatched]
            has_other_seeds = any(twin and moves_the_seeds(audit, twin) for audit, twin in matches)
            for audit, twin in sorted(matches, key=lambda match: not match[0].trains):
                loader = known.get(audit.key)
                name = (loader.name if loader else audit.key.split(":")[3]) + where
                audit.changed_in_first_run = loader.changes_between_epochs if loader else []
                audit.changed_in_trials = loader.changes_in_an_epoch if loader else []
                if twin is None:
                    outcome.gone.append(name)
                    continue
                audit = audit.without(self.dropped, twin)
                if twin.error and not audit.error:
                    text = f"{name} raised an error later in its epoch. {last_error(twin.error)}"
                    outcome.problem = outcome.problem or Why(Reason.SCRIPT_FAILED, text)
                horizon = self._model.baseline.horizon
                further = controls(rank, audit, twin, has_other_seeds)
                check = check_data(audit, twin, further, result.machine, horizon)
                if not (check.doubt or self._saw_the_last_batch(twin)):
                    check = replace(check, doubt=_LAST_UNSEEN)
                if self._is_an_edit and not check.doubt:
                    check = replace(check, doubt=frozen_by_an_edit(audit, twin))
                is_odd = check.verdict != "identical" or (self.repeats and not is_bit_for_bit(audit, twin))
                if is_lowest or check.hazard or check.doubt or is_odd:
                    outcome.pairs.append(Pair(loader, name, audit, twin, check))

    def _saw_the_last_batch(self, audit: Audit) -> bool:
        """Only an edit can have changed the step. For anything else, it is enough to compare that batch."""
        if any(one.was_handed_last or (one.is_whole and not one.last) for one in audit.epochs):
            return True
        is_held_back = any(one.last and not (one.began.is_played or one.is_whole) for one in audit.epochs)
        was_missed = any(one.began.misses_last for one in audit.epochs)
        if self._is_an_edit:
            return not (was_missed or is_held_back)
        return not was_missed or any(one.last for one in audit.epochs)

    def _unmoved(self, before: Take, after: Take, plan: Plan, model: Model, version: Version | None) -> Take:
        others = {
            twin.key: {
                name: audit.settings[name] for name in ("executor", "num_workers", "persistent_workers")
            }
            for audit, twin in match_loaders(before.audits, after.audits)
            if twin and moves_the_fetch(audit.settings, twin.settings)
        }
        what = "Rehearsing the change with the old workers"
        return self._take(what, plan._replace(others=others, serial_threads=True), model, version)

    def _on_a_short_batch(
        self, after: Take, plan: Plan, model: Model, old: Version | None, new: Version | None
    ) -> Why | None:
        """A stream whose end is out of reach may end on a short batch, so one is made."""
        if all(not one.is_stream or one.epochs[0].is_whole for one in after.audits):
            return None

        def error_in(version: Version | None, side: str) -> Why | None:
            short = plan._replace(shortens=True, stream_seconds=0)
            take = self._take(f"Rehearsing a short batch {side} the change", short, model, version)
            errors = (Why(Reason.SCRIPT_FAILED, last_error(one.error)) for one in take.audits if one.error)
            return take.problem or next(errors, None)

        if (error := error_in(new, "with")) is None or error.code is not Reason.SCRIPT_FAILED:
            return error
        if (old_error := error_in(old, "without")) and old_error.code is Reason.SCRIPT_FAILED:
            return None
        text = f"It fails on a short batch, and its stream is too long to see if it ends on one. {error.text}"
        return Why(Reason.UNCHECKED, text)

    def _plan(self, model: Model) -> Plan:
        job, tuned = self._job, self._model
        window, linger = job.config.window, job.linger_seconds
        plan = Plan(AUDIT, {}, window_seconds=window, linger_seconds=linger)
        if tasks := model.loader.tasks:
            return plan._replace(
                loop=model.loader.loop_key, tasks=[model.loader.dataset], waves=min(WAVES, tasks.waves)
            )
        count = min(
            AUDITED_BATCHES, round(_PASS_WINDOWS * window / (tuned.period + (tuned.baseline.own_step or 0)))
        )
        seen = [one for one in job.whole_result.loaders if one.tuned and one.traits.has_dataset]
        return plan._replace(
            batches=max(count, _FEWEST_BATCHES, min(AUDITED_BATCHES, 2 * tuned.baseline.cycle + 2)),
            may_cut=self._may_cut,
            repeats=self.repeats,
            is_of_an_edit=self._is_an_edit,
            hands_last=self._hands_last,
            stream_seconds=linger,
            awaited=[one.dataset for one in seen],
        )

    def _take(self, what: str, plan: Plan, model: Model, version: Version | None) -> Take:
        job, baseline = self._job, self._model.baseline
        if job.seconds_left <= 0:
            return Take(problem=_OUT_OF_BUDGET)
        steps = 8 * plan.batches * (self._model.period + (baseline.own_step or 0))
        patience = (
            3 * (baseline.setup_seconds or 0) + steps + 6 * plan.linger_seconds + job.config.hang_timeout
        )
        recording = job.run(what, plan, patience, version)
        self.longest_seconds = max(self.longest_seconds, recording.seconds)
        take = read_take(recording, model, plan)
        if recording.ending == "budget" and job.seconds_left <= 0:
            take.problem = _OUT_OF_BUDGET
        outcome = "the budget ran out" if take.problem is _OUT_OF_BUDGET else "failed"
        job.progress.end(outcome if take.problem else "done")
        return take


def match_loaders(before: list[Audit], after: list[Audit]) -> list[tuple[Audit, Audit | None]]:
    """An edit changes the text by which a loader is known. Then its loop tells, or else its turn."""

    def loop_lines(audit: Audit) -> object:
        return {loop.rpartition("@")[2] for loop in audit.loops}

    if len(before) == len(after) and list(map(loop_lines, before)) == list(map(loop_lines, after)):
        return list(zip(before, after, strict=True))
    twins: dict[str, Audit] = {}
    signs: list[Callable[[Audit], object]] = [lambda audit: audit.key, loop_lines, lambda _: None]
    for sign in signs:
        for audit in (one for one in before if one.key not in twins):
            free = (one for one in after if all(one is not taken for taken in twins.values()))
            if twin := next((one for one in free if sign(one) == sign(audit)), None):
                twins[audit.key] = twin
    return [(audit, twins.get(audit.key)) for audit in before]
