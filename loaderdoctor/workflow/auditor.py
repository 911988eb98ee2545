"""Makes the untimed runs that the data check needs, each only once."""

from loaderdoctor.analysis.audits import Audit, read_audit
from loaderdoctor.analysis.data_check import DataCheck, Hazard, check_data
from loaderdoctor.analysis.model import Model
from loaderdoctor.analysis.timeline import read_loops
from loaderdoctor.analysis.trials import why_it_failed
from loaderdoctor.probe.protocol import AUDIT, Plan
from loaderdoctor.settings import Settings, changes_from, describe
from loaderdoctor.workflow.diagnose import LINGER_WINDOWS
from loaderdoctor.workflow.job import Job

_CONTROL_SEED = 1000
_AUDIT_WINDOW_SECONDS = 0.2


class Auditor:
    def __init__(self, job: Job, model: Model) -> None:
        self._job = job
        self._model = model
        self._baselines: dict[int, Audit | str] = {}

    def check(self, settings: Settings) -> DataCheck | None:
        """None if the budget ran out."""
        baseline = self._baseline()
        candidate = baseline
        if isinstance(baseline, Audit):
            candidate = self._audit(
                f"Checking the data with {describe(settings)}", settings, 0, baseline.draws
            )
        if isinstance(baseline, Audit) and isinstance(candidate, Audit):
            check = check_data(
                baseline, candidate, self._control, self._model.loader.stream, self._model.baseline.horizon
            )
            return check if check.hazard is None or self._job.seconds_left > 0 else None
        if self._job.seconds_left <= 0:
            return None
        reason = f"Its data could not be checked. {candidate}"
        return DataCheck(
            "different", Hazard(reason, lambda other: other == settings or isinstance(baseline, str))
        )

    def _baseline(self, seed: int = 0) -> Audit | str:
        if seed not in self._baselines:
            what = "Recording the script's own data" + (" again, as a control" if seed else "")
            self._baselines[seed] = self._audit(what, self._model.settings, seed, serial=True)
        return self._baselines[seed]

    def _control(self) -> Audit | None:
        control = self._baseline(_CONTROL_SEED)
        return control if isinstance(control, Audit) else None

    def _audit(self, what: str, settings: Settings, seed: int, serial: bool) -> Audit | str:
        """The audit, or why there is none."""
        job, loader = self._job, self._model.loader
        if job.seconds_left <= 0:
            return "The budget ran out."
        plan = Plan(
            AUDIT,
            changes_from(loader.settings, settings),
            loader.key,
            loader.loop_key,
            window_seconds=_AUDIT_WINDOW_SECONDS,
            linger_seconds=LINGER_WINDOWS * job.config.window,
            serial_threads=serial,
            stream_seed=seed,
        )
        recording = job.run(what, plan)
        loops = [loop for loop in read_loops(recording) if loop.key == loader.loop_key and loop.passes]
        problem = why_it_failed(recording, job.config.hang_timeout)
        # Ranks start in the order of their pids, so this is the same rank in each audit.
        audit = read_audit(recording, min(loops, key=lambda loop: loop.pid), settings) if loops else None
        job.progress.end("failed" if problem else "done")
        return problem or (audit if audit and audit.epochs else "The tuned loop did not run.")
