"""The search: time candidates in fresh runs, check the best one's data, and confirm it on new samples."""

from functools import cached_property

from loaderdoctor.analysis import candidates, intervals, trials
from loaderdoctor.analysis.data_check import Hazard
from loaderdoctor.analysis.edits import edits_for
from loaderdoctor.analysis.model import Model
from loaderdoctor.analysis.obstacles import known_to_start_slowly, obstacle
from loaderdoctor.analysis.stages import stages
from loaderdoctor.analysis.task_check import known_hazards
from loaderdoctor.probe.protocol import TIME, Plan
from loaderdoctor.result import Recommendation, Trial
from loaderdoctor.settings import Settings, changes_from, combine, describe, in_force
from loaderdoctor.units import duration, ratio
from loaderdoctor.workflow.auditor import Auditor
from loaderdoctor.workflow.diagnose import WAVES
from loaderdoctor.workflow.job import Job

_RUNS_TO_CONCLUDE = 2 + 2 * intervals.MIN_PAIRS  # two audits, then the pairs
_MAX_DATA_CHECKS = 6
_OUT_OF_BUDGET = "The budget ran out first. Raise --budget, and add --resume to go on from here."


class Sweep:
    def __init__(self, job: Job, model: Model) -> None:
        self.job = job
        self.model = model
        self.rows = job.result.trials
        self.hazards: list[Hazard] = known_hazards(model)
        self.run_seconds = job.result.seconds / max(1, job.result.script_starts)
        # What the budget cut short is tried again on --resume.
        self.rows[:] = [
            row for row in self.rows if "budget" not in (row.reason or "") or row.status != "skipped"
        ]

    @cached_property
    def auditor(self) -> Auditor:
        return Auditor(self.job, self.model)

    def run(self) -> None:
        result = self.job.result
        result.recommendation = result.no_recommendation_because = None
        if self.model.loader.not_swept_because:
            result.no_recommendation_because = self.model.loader.not_swept_because
            return
        if self.model.verdict != "input-bound" and not self.job.config.has_axes:
            result.no_recommendation_because = (
                "The loader keeps up with the step, so no other setting was tried."
                if self.model.verdict == "compute-bound"
                else "The loop gave too few batches to compare settings. Let it run for longer."
            )
            return
        for _ in range(_MAX_DATA_CHECKS):
            self._search()
            best = candidates.rank(self.model, self.rows)[0]
            if best.baseline:
                result.no_recommendation_because = self._why_nothing_won()
                return
            if best.data is None and not self._check_data(best):
                result.no_recommendation_because = (
                    f"The best setting's data could not be checked. {_OUT_OF_BUDGET}"
                )
                return
            if best.status == "ok":
                self._confirm(best)
            if best.status == "ok":
                return
        result.no_recommendation_because = "Each of the faster settings would change the data, or failed."

    def _why_nothing_won(self) -> str:
        if any("budget" in (row.reason or "") for row in self.rows):
            return f"Not every setting was tried. {_OUT_OF_BUDGET}"
        if any(row.status == "unsafe" for row in self.rows):
            return "The faster settings would change the data. No safe one was measurably faster."
        return "No setting was measurably faster."

    def _search(self) -> None:
        for stage in stages(self.model, self.job.config):
            for settings in stage(candidates.Search(self.model, self.rows)):
                if all(row.settings != in_force(settings) for row in self.rows):
                    self.rows.append(self.try_settings(settings))
                    self.job.save()

    def try_settings(self, settings: Settings) -> Trial:
        for hazard in self.hazards:
            if hazard.applies(settings):
                return Trial(
                    settings=in_force(settings), status="unsafe", reason=hazard.reason, data="different"
                )
        reason = obstacle(self.model, settings)
        if reason is None and not self.job.config.start_method:
            reason = known_to_start_slowly(settings, self.rows)
        # Leave time to check and confirm a winner, once there is one.
        has_winner = not candidates.rank(self.model, self.rows)[0].baseline
        if reason is None and self.job.seconds_left < self.run_seconds * (1 + has_winner * _RUNS_TO_CONCLUDE):
            reason = "The budget has no room for it."
        return (
            trials.untimed_trial(settings, reason, skipped=True) if reason else self._time("Trying", settings)
        )

    def _time(self, verb: str, settings: Settings) -> Trial:
        job, loader = self.job, self.model.loader
        changes = changes_from(loader.settings, settings)
        plan = Plan(
            TIME, changes, loader.key, loader.loop_key, window_seconds=job.config.window, linger_seconds=0
        )._replace(waves=min(WAVES, loader.tasks.waves) if loader.tasks else 0)
        recording = job.run(f"{verb} {describe(settings) if changes else 'the script as it is'}", plan)
        row = trials.read_trial(
            recording, loader, settings, self.model.baseline.horizon, job.config.hang_timeout
        )
        if row.seconds_per_batch:
            self.run_seconds = (self.run_seconds + recording.seconds) / 2
        job.progress.end(
            f"{duration(row.seconds_per_batch)} a {loader.unit}" if row.seconds_per_batch else row.status
        )
        return row

    def _check_data(self, best: Trial) -> bool:
        check = self.auditor.check(combine(self.model.settings, best.settings))
        if check is None:
            return False
        best.data, best.data_caveats = check.verdict, check.verify
        if check.hazard is not None:
            self.hazards.append(check.hazard)
            for row in self.rows:
                shares_it = row.status == "ok" and check.hazard.applies(
                    combine(self.model.settings, row.settings)
                )
                if row is best or (shares_it and not row.baseline):
                    row.status, row.reason, row.data = "unsafe", check.hazard.reason, "different"
        self.job.save()
        return True

    def _confirm(self, best: Trial) -> None:
        """The samples that picked the winner favour it, so they take no part."""
        result, pairs = self.job.result, best.confirmations
        settings = combine(self.model.settings, best.settings)
        changes = changes_from(self.model.settings, settings)
        needed = candidates.CLEAR_WIN if changes.get("executor") == "thread" else intervals.SMALLEST_GAIN
        problem = None
        while problem is None and intervals.needs_another_pair(pairs, needed):
            problem = self._add_pair(best, settings)
            self.job.save()
        if best.status == "ok" and intervals.is_shown(pairs, needed):
            measured = intervals.speedup(pairs)
            result.recommendation = Recommendation(
                settings=changes,
                speedup=measured.ratio,
                interval=(measured.low, measured.high),
                pairs=len(pairs),
                data=best.data or "identical",
                verify=best.data_caveats + (self.model.loader.verify if "num_workers" in changes else []),
                edits=edits_for(self.model, changes),
            )
        elif problem is not None:
            result.no_recommendation_because = f"The best setting could not be confirmed. {problem}"
        else:
            measured = intervals.speedup(pairs)
            result.no_recommendation_because = (
                "No setting was measurably faster. "
                f"In {len(pairs)} new pairs of runs the best ({describe(settings)}) "
                f"ran at {ratio(measured.ratio)} times the speed ({ratio(measured.low)} to "
                f"{ratio(measured.high)})."
            )

    def _add_pair(self, best: Trial, settings: Settings) -> str | None:
        """In the order AB, BA, AB: drift and the page cache then favour neither."""
        sides = [("baseline", self.model.settings), ("best", settings)]
        times = {}
        for name, side in sides if len(best.confirmations) % 2 == 0 else reversed(sides):
            if self.job.seconds_left <= 0:
                return _OUT_OF_BUDGET
            row = self._time("Confirming", side)
            if row.seconds_per_batch is None:
                if name == "best" and row.status == "failed":
                    best.status, best.reason = "failed", row.reason
                return _OUT_OF_BUDGET if row.status == "skipped" else row.reason
            times[name] = row.seconds_per_batch
        best.confirmations.append((times["baseline"], times["best"]))
        return None
