"""Makes the untimed passes that the data check needs, each only once."""

from collections.abc import Callable
from typing import TypeVar

from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import WAVES
from loaderdoctor.measure.diagnosis import ranks_of
from loaderdoctor.measure.ranks import rank_of
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.measure.trials import why_it_failed
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import AUDIT, AUDITED_BATCHES, Plan
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.verify.audits import Audit, read_audit
from loaderdoctor.verify.data_check import DataCheck, Hazard, check_data, is_plain
from loaderdoctor.verify.sameness import compare
from loaderdoctor.verify.task_check import TaskAudit, check_tasks, read_task_audit

_CONTROL_SEED = 1000
_AUDIT_WINDOW_SECONDS = 0.2
_FEWEST_LIVE = 10  # batches
_Kind = TypeVar("_Kind", Audit, TaskAudit)
Outcome = Audit | TaskAudit | str  # the audit, or why there is none


class Auditor:
    def __init__(self, job: Job, model: Model, search_is_live: Callable[[], bool]) -> None:
        self._job = job
        self._model = model
        self._search_is_live = search_is_live
        self._baselines: dict[int, Outcome] = {}
        self._live_baselines: dict[int, Outcome] = {}
        self._live_start = 0
        self._may_be_live = not model.loader.stream  # a stream is compared over its whole epoch

    @property
    def is_live(self) -> bool:
        return self._may_be_live and self._search_is_live()

    def check(self, candidate: Candidate) -> DataCheck | None:
        """None if the budget ran out. The live process can only clear a candidate: doubt takes fresh runs."""
        is_up = self.is_live and not self._job.runner.would_start(Plan(AUDIT, {}, live=True))
        if is_up and (cleared := self._check_live(candidate)):
            return cleared
        baseline = audit = self._baseline()
        if not isinstance(baseline, str):
            serial = isinstance(baseline, Audit) and baseline.draws
            audit = self._audit(f"Checking the data with {candidate}", candidate, 0, serial)
        if isinstance(baseline, Audit) and isinstance(audit, Audit):
            stream, horizon = self._model.loader.stream, self._model.baseline.horizon
            check = check_data(baseline, audit, lambda: self._control(Audit), stream, horizon)
        elif isinstance(baseline, TaskAudit) and isinstance(audit, TaskAudit):
            check = check_tasks(baseline, audit, lambda: self._control(TaskAudit))
        else:
            reason = f"Its data could not be checked. {audit}"
            hazard = Hazard(
                reason, lambda other: other == candidate.settings or baseline is audit, is_seen=False
            )
            check = DataCheck(None, hazard)
        return check if check.hazard is None or self._job.seconds_left > 0 else None

    def _check_live(self, candidate: Candidate) -> DataCheck | None:
        def control() -> Audit | None:
            audit = self._baseline(_CONTROL_SEED, live=True)
            return audit if isinstance(audit, Audit) else None

        if self._live_start != self._job.result.script_starts:  # each process audits other batches
            self._live_start, self._live_baselines = self._job.result.script_starts, {}
        baseline = self._baseline(live=True)
        if not isinstance(baseline, Audit) or not is_plain(baseline):
            self._may_be_live = False
            return None
        what = f"Checking the data with {candidate}"
        audit = self._audit(what, candidate, 0, baseline.draws, live=True)
        if not isinstance(audit, Audit) or not is_plain(audit):
            return None
        check = check_data(baseline, audit, control, False, self._model.baseline.horizon, is_live=True)
        return None if check.hazard or not compare(baseline, audit, False).compared else check

    def _baseline(self, seed: int = 0, live: bool = False) -> Outcome:
        made = self._live_baselines if live else self._baselines
        if seed not in made:
            what = "Recording the script's own data" + (" again, as a control" if seed else "")
            made[seed] = self._audit(what, self._model.candidate(), seed, serial=True, live=live)
        return made[seed]

    def _control(self, kind: type[_Kind]) -> _Kind | None:
        control = self._baseline(_CONTROL_SEED)
        return control if isinstance(control, kind) else None

    def _audit(self, what: str, candidate: Candidate, seed: int, serial: bool, live: bool = False) -> Outcome:
        job, model, loader = self._job, self._model, self._model.loader
        if job.seconds_left <= 0:
            return "The budget ran out."
        plan = Plan(
            AUDIT,
            candidate.overrides,
            loader.key,
            loader.loop_key,
            window_seconds=job.config.window if loader.tasks else _AUDIT_WINDOW_SECONDS,
            linger_seconds=job.linger_seconds,
            waves=min(WAVES, loader.tasks.waves) if loader.tasks else 0,
            serial_threads=serial,
            stream_seed=seed,
            may_cut=bool(loader.needs_cuts) and job.may_cut_passes,
            cuts=loader.needs_cuts,
        )
        is_endless = loader.stream and not model.baseline.horizon.batches_known
        if is_endless and not plan.settings and model.settings["num_workers"] <= 1:
            plan = plan._replace(linger_seconds=job.config.window)  # this stream may never end
        if live:
            count = min(AUDITED_BATCHES, max(_FEWEST_LIVE, round(_AUDIT_WINDOW_SECONDS / model.period)))
            plan = plan._replace(live=True, linger_seconds=0, epoch_batches=count)
            if job.runner.would_start(plan):
                return "The live process has ended."
        recording = job.run(what, plan)
        problem = why_it_failed(recording)
        job.progress.end("failed" if problem else "done")
        return problem.text if problem else self._read(recording, candidate) or "The tuned loop did not run."

    def _read(self, recording: Recording, candidate: Candidate) -> Audit | TaskAudit | None:
        every = read_loops(recording)
        loops = ranks_of(every, self._model.loader.loop_key)
        if not loops:
            return None
        loop = min(loops, key=lambda loop: (rank.rank if (rank := rank_of(recording, loop)) else 0, loop.pid))
        if loop.is_pool:
            tasks = read_task_audit(recording, loop, every, candidate.settings)
            return tasks if tasks.tasks else None
        audit = read_audit(recording, loop, candidate.settings)
        return audit if audit.epochs else None
