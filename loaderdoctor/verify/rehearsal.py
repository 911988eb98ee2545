"""Runs the script as it is and as it would be, in short passes, and compares the data of every loader."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import WAVES
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.measure.trials import Why, why_it_failed
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import AUDIT, AUDITED_BATCHES, Plan
from loaderdoctor.record.proof import Compared, FirstDifference
from loaderdoctor.record.result import DataVerdict, Loader, Reason
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.version import Version
from loaderdoctor.verify.audits import Audit, read_audits
from loaderdoctor.verify.data_check import check_data
from loaderdoctor.verify.hazard import DataCheck, Hazard
from loaderdoctor.verify.task_check import TaskAudit, check_tasks, read_task_audit

_OTHER_SEED = 1000
_FEWEST_BATCHES = 10
_PASS_WINDOWS = 0.4


@dataclass
class Take:
    """One run."""

    audits: list[Audit] = field(default_factory=list)
    tasks: TaskAudit | None = None
    problem: Why | None = None
    is_complete: bool = True  # it ended by itself, or after all its rounds
    unbuilt: list[str] = field(default_factory=list)  # loaders that would have come later


@dataclass
class Pair:
    """One loader or pool on both sides."""

    loader: Loader | None  # as the first run saw it
    name: str
    before: Audit | TaskAudit
    after: Audit | TaskAudit
    check: DataCheck


@dataclass
class Outcome:
    pairs: list[Pair] = field(default_factory=list)
    problem: Why | None = None  # of the changed script
    no_baseline: Why | None = None
    gone: list[str] = field(default_factory=list)  # loaders that only the unchanged script ran
    unreached: list[str] = field(default_factory=list)
    ended_early: str | None = None  # on both sides alike

    @property
    def harmed(self) -> list[tuple[Pair, Hazard]]:
        """Causes first: what a change does to one loader may show in another's data."""
        found = [(pair, pair.check.hazard) for pair in self.pairs if pair.check.hazard]
        return sorted(found, key=lambda one: one[0].before.settings == one[0].after.settings)

    @property
    def verdict(self) -> DataVerdict:
        return (
            "identical" if all(pair.check.verdict == "identical" for pair in self.pairs) else "same-samples"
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
        missed = [f"The rehearsal did not reach {name}. Verify its data." for name in self.unreached[:3]]
        ended = [f"The rehearsal ended early, with and without the change. {self.ended_early}"]
        return list(dict.fromkeys(said + missed + ended * bool(self.ended_early)))

    def difference_of(self, pair: Pair) -> FirstDifference | None:
        place = pair.loader and (pair.loader.asked_for_at or pair.loader.created_at)
        first = pair.check.difference
        return first and first.model_copy(update={"loader": pair.name, "location": place})


class Rehearsal:
    """The unchanged script is run once, however many changes are held against it."""

    def __init__(self, job: Job, model: Model, is_exact: bool = False) -> None:
        """`is_exact` allows no rounding, and fetches the same indices in each pass."""
        self._job = job
        self._is_exact = is_exact
        self._model = model
        self._may_cut = job.may_cut_passes
        self._baselines: dict[tuple[object, ...], Take] = {}

    def of_versions(self, old: Version | None, new: Version, model: Model, calls_tasks: bool) -> Outcome:
        """The script with those files and that command, and nothing overridden."""
        return self._hold_against(old, model, {"calls_tasks": calls_tasks}, new)

    def of_overrides(self, model: Model, settings: Settings, others: dict[str, Settings]) -> Outcome:
        """As `run --with` would run it."""
        changes = {"settings": settings, "loader": model.loader.key, "others": others or None}
        return self._hold_against(None, model, changes, None)

    def _baseline(self, model: Model, unchanged: Version | None, control: int | None = None) -> Take:
        """`control` is the seed of a further run."""
        key = unchanged is None, control, model.loader.tasks and model.loader.key
        if key not in self._baselines:
            what = "Rehearsing the script as it is" + ("" if control is None else " again, as a control")
            plan = self._plan(model)._replace(stream_seed=control or 0, serial_threads=True)
            take, was_cut = self._take(what, plan, model, unchanged)
            if was_cut and take.problem and take.problem.code is Reason.SCRIPT_FAILED and control is None:
                self._may_cut = False  # it may count on whole epochs, which is no fault of its own
                return self._baseline(model, unchanged)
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
        after, _ = self._take(what, plan._replace(**changes), model, version)
        outcome = Outcome(problem=after.problem, unreached=list(after.unbuilt))
        if before.problem and after.problem == before.problem:
            outcome.problem, outcome.ended_early = None, before.problem.text
        elif not (after.problem or after.is_complete) and before.is_complete:
            outcome.problem = Why(Reason.UNCHECKED, "The changed script did not get through its rounds.")
        if before.tasks and after.tasks:
            check = check_tasks(before.tasks, after.tasks, lambda: self._baseline(model, unchanged, 0).tasks)
            outcome.pairs = [Pair(model.loader, model.loader.dataset, before.tasks, after.tasks, check)]
        elif before.tasks:
            outcome.gone = [model.loader.dataset]
        else:
            self._compare_loaders(before, after, outcome, functools.partial(self._baseline, model, unchanged))
        reached = {audit.key for audit in before.audits}
        loaders = (one for one in self._job.whole_result.loaders if one.traits.has_dataset)
        outcome.unreached += dict.fromkeys(one.name for one in loaders if one.key not in reached)
        return outcome

    def _compare_loaders(
        self, before: Take, after: Take, outcome: Outcome, control: Callable[[int], Take]
    ) -> None:
        result = self._job.whole_result
        known = {loader.key: loader for loader in reversed(result.loaders)}
        for audit, twin in match_loaders(before.audits, after.audits):
            loader = known.get(audit.key)
            name = loader.name if loader else audit.key.split(":")[3]
            audit.changed_in_first_run = loader.changes_between_epochs if loader else []
            audit.changed_in_trials = loader.changes_in_an_epoch if loader else []
            if twin is None:
                outcome.gone.append(name)
                continue
            if twin.error and not audit.error:
                text = f"{name} raised an error. {last_error(twin.error)}"
                outcome.problem = outcome.problem or Why(Reason.SCRIPT_FAILED, text)

            def again(other_draws: bool, key: str = audit.key) -> Audit | None:
                return next(
                    (one for one in control(_OTHER_SEED * other_draws).audits if one.key == key), None
                )

            check = check_data(audit, twin, again, result.machine, self._model.baseline.horizon)
            outcome.pairs.append(Pair(loader, name, audit, twin, check))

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
            repeats=self._is_exact,
            collates_alone=job.whole_result.kind == "verify",
            stream_seconds=linger,
            awaited=[one.dataset for one in seen],
        )

    def _take(self, what: str, plan: Plan, model: Model, version: Version | None) -> tuple[Take, bool]:
        job, baseline = self._job, self._model.baseline
        if job.seconds_left <= 0:
            return Take(problem=Why(Reason.BUDGET, "The budget ran out.")), False
        steps = 8 * plan.batches * (self._model.period + (baseline.own_step or 0))
        patience = (
            3 * (baseline.setup_seconds or 0) + steps + 6 * plan.linger_seconds + job.config.hang_timeout
        )
        recording = job.run(what, plan, patience, version)
        take = _read(recording, model, plan)
        if recording.ending == "budget" and job.seconds_left <= 0:
            take.problem = Why(Reason.BUDGET, "The budget ran out.")
        job.progress.end("failed" if take.problem else "done")
        return take, bool(recording.of(events.PassCut))


def _read(recording: Recording, model: Model, plan: Plan) -> Take:
    take = Take(problem=why_it_failed(recording))
    take.is_complete = recording.ending == "exited" or bool(recording.of(events.Done))
    for later in recording.of(events.LaterLoaders)[-1:]:
        take.unbuilt = [
            f"the loader at {os.path.basename(site['file'])}:{site['line']}" for site in later.sites
        ]
    if plan.tasks:
        take.tasks = read_task_audit(recording, model.loader, plan.settings)
    else:
        take.audits = read_audits(recording)
    if plan.repeats:  # without its sketch, a field is compared by its bytes alone
        for batch in recording.of(events.Delivered):
            batch.fields = [(*field[:4], None) for field in batch.fields]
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
