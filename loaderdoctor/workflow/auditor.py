"""Makes the untimed runs that the data check needs, each only once."""

from typing import TypeVar

from loaderdoctor.analysis.audits import Audit, read_audit
from loaderdoctor.analysis.data_check import DataCheck, Hazard, check_data
from loaderdoctor.analysis.diagnosis import ranks_of
from loaderdoctor.analysis.model import Model
from loaderdoctor.analysis.ranks import rank_of
from loaderdoctor.analysis.recording import Recording
from loaderdoctor.analysis.task_check import TaskAudit, check_tasks, read_task_audit
from loaderdoctor.analysis.timeline import read_loops
from loaderdoctor.analysis.trials import why_it_failed
from loaderdoctor.probe.protocol import AUDIT, Plan
from loaderdoctor.settings import Settings, changes_from, describe
from loaderdoctor.workflow.diagnose import LINGER_WINDOWS, WAVES
from loaderdoctor.workflow.job import Job

_CONTROL_SEED = 1000
_AUDIT_WINDOW_SECONDS = 0.2
_Kind = TypeVar("_Kind", Audit, TaskAudit)
Outcome = Audit | TaskAudit | str  # the audit, or why there is none


class Auditor:
    def __init__(self, job: Job, model: Model) -> None:
        self._job = job
        self._model = model
        self._baselines: dict[int, Outcome] = {}

    def check(self, settings: Settings) -> DataCheck | None:
        """None if the budget ran out."""
        baseline = candidate = self._baseline()
        if not isinstance(baseline, str):
            serial = isinstance(baseline, Audit) and baseline.draws
            candidate = self._audit(f"Checking the data with {describe(settings)}", settings, 0, serial)
        if isinstance(baseline, Audit) and isinstance(candidate, Audit):
            stream, horizon = self._model.loader.stream, self._model.baseline.horizon
            check = check_data(baseline, candidate, lambda: self._control(Audit), stream, horizon)
        elif isinstance(baseline, TaskAudit) and isinstance(candidate, TaskAudit):
            check = check_tasks(baseline, candidate, lambda: self._control(TaskAudit))
        else:
            reason = f"Its data could not be checked. {candidate}"
            check = DataCheck(
                "different", Hazard(reason, lambda other: other == settings or baseline is candidate)
            )
        return check if check.hazard is None or self._job.seconds_left > 0 else None

    def _baseline(self, seed: int = 0) -> Outcome:
        if seed not in self._baselines:
            what = "Recording the script's own data" + (" again, as a control" if seed else "")
            self._baselines[seed] = self._audit(what, self._model.settings, seed, serial=True)
        return self._baselines[seed]

    def _control(self, kind: type[_Kind]) -> _Kind | None:
        control = self._baseline(_CONTROL_SEED)
        return control if isinstance(control, kind) else None

    def _audit(self, what: str, settings: Settings, seed: int, serial: bool) -> Outcome:
        job, loader = self._job, self._model.loader
        if job.seconds_left <= 0:
            return "The budget ran out."
        plan = Plan(
            AUDIT,
            changes_from(loader.settings, settings),
            loader.key,
            loader.loop_key,
            window_seconds=job.config.window if loader.tasks else _AUDIT_WINDOW_SECONDS,
            linger_seconds=LINGER_WINDOWS * job.config.window,
            waves=min(WAVES, loader.tasks.waves) if loader.tasks else 0,
            serial_threads=serial,
            stream_seed=seed,
        )
        recording = job.run(what, plan)
        problem = why_it_failed(recording, job.config.hang_timeout)
        job.progress.end("failed" if problem else "done")
        return problem or self._read(recording, settings) or "The tuned loop did not run."

    def _read(self, recording: Recording, settings: Settings) -> Audit | TaskAudit | None:
        every = read_loops(recording)
        loops = ranks_of(every, self._model.loader.loop_key)
        if not loops:
            return None
        loop = min(loops, key=lambda loop: (rank_of(recording, loop).get("rank", 0), loop.pid))
        if loop.is_pool:
            tasks = read_task_audit(recording, loop, every, settings)
            return tasks if tasks.tasks else None
        audit = read_audit(recording, loop, settings)
        return audit if audit.epochs else None
