"""The search: time the candidates that could win, check the best one's data, and confirm it."""

from loaderdoctor.job import OUT_OF_BUDGET, Job
from loaderdoctor.measure import intervals, trials
from loaderdoctor.measure.ranking import rank
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Trial
from loaderdoctor.record.settings import Settings, combine, describe, in_force
from loaderdoctor.search import candidates, pruning
from loaderdoctor.search.confirmation import Confirmation
from loaderdoctor.search.obstacles import known_to_start_slowly, obstacle
from loaderdoctor.search.stages import grid, stages
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.auditor import Auditor
from loaderdoctor.verify.data_check import Hazard
from loaderdoctor.verify.task_check import known_hazards

_MAX_DATA_CHECKS = 6
_REMATCHES = 2


class Sweep:
    def __init__(self, job: Job, model: Model) -> None:
        self.job = job
        self.model = model
        self.rows = job.result.trials
        self.hazards: list[Hazard] = known_hazards(model)
        self._rematches_left = 0 if job.config.exhaustive else _REMATCHES
        self.timer = Timer(job, model)
        self.auditor = Auditor(job, model, lambda: self.timer.is_live)
        # What the budget cut short is tried again on --resume.
        self.rows[:] = [
            row for row in self.rows if "budget" not in (row.reason or "") or row.status != "skipped"
        ]

    @property
    def _best(self) -> Trial:
        return rank(self.model, self.rows)[0]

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
        self.rows[0].predicted_seconds_per_batch = pruning.predict(self.model, self.model.settings)
        for _ in range(_MAX_DATA_CHECKS):
            self._search()
            best = self._best
            if best.baseline:
                result.no_recommendation_because = self._why_nothing_won()
                return
            if best.data is None and not self._check_data(best):
                result.no_recommendation_because = (
                    f"The data of the best setting so far ({describe(best.settings)}) could not be checked. "
                    f"{OUT_OF_BUDGET}"
                )
                return
            if best.status == "ok":
                confirmation = Confirmation(self.job, self.model, self.timer, best)
                confirmation.run()
                self._rule_out(best, confirmation.hazard)
            if best.status == "ok":
                return
        result.no_recommendation_because = (
            self._why_unchecked() or "Each of the faster settings would change the data, or failed."
        )

    def _why_unchecked(self) -> str | None:
        unchecked = [hazard.reason for hazard in self.hazards if not hazard.is_seen]
        return f"A faster setting was found, and is not advised. {unchecked[0]}" if unchecked else None

    def _why_nothing_won(self) -> str:
        if unchecked := self._why_unchecked():
            return unchecked
        if any("budget" in (row.reason or "") for row in self.rows):
            return f"Not every setting was tried. {OUT_OF_BUDGET}"
        if any(row.status == "unsafe" for row in self.rows):
            return "The faster settings would change the data. No safe one was measurably faster."
        if stopped := [row.reason for row in self.rows if "--allow-write" in (row.reason or "")]:
            return f"Not every setting could be tried. {stopped[0]}"
        return "No setting was measurably faster."

    def _search(self) -> None:
        for settings in grid(self.model, self.job.config):
            self._add_row(settings, may_prune=False)
        for stage in stages(self.model, self.job.config):
            for settings in stage(candidates.Search(self.model, self.rows)):
                self._add_row(settings, may_prune=True)
            self._settle_close_calls()

    def _settle_close_calls(self) -> None:
        """The best row owes its place partly to luck, so both are timed anew and the new figures stand."""
        while self._rematches_left and (rival := candidates.close_call(self.model, self.rows)):
            self._rematches_left -= 1
            for row in (rival, self._best):
                again = self.try_settings(combine(self.model.settings, row.settings))
                if again.seconds_per_batch and row.data is None:
                    again.predicted_seconds_per_batch = row.predicted_seconds_per_batch
                    self.rows[self.rows.index(row)] = again

    def _add_row(self, settings: Settings, may_prune: bool) -> None:
        if all(row.settings != in_force(settings) for row in self.rows):
            row = self.try_settings(settings, may_prune)
            row.predicted_seconds_per_batch = pruning.predict(self.model, settings)
            self.rows.append(row)
            self.job.save()

    def try_settings(self, settings: Settings, may_prune: bool = False) -> Trial:
        for hazard in self.hazards:
            if hazard.applies(settings):
                row = Trial(settings=in_force(settings), status="skipped")
                hazard.rule_out(row)
                return row
        best, reason = self._best, obstacle(self.model, settings)
        if reason is None and may_prune:
            reason = known_to_start_slowly(settings, self.rows) or pruning.why_it_cannot_win(
                self.model, settings, best, self.rows
            )
        if reason is None and self.job.seconds_left < self.timer.seconds_for(settings) + self._reserve(best):
            reason = "The budget has no room for it."
        if reason:
            return trials.untimed_trial(settings, reason, skipped=True)
        return self.timer.time("Trying", settings, pruning.steady_pace(self.model, best))

    def _reserve(self, best: Trial) -> float:
        """Time to check and confirm a winner, once there is one."""
        if best.baseline:
            return 0
        sides, seconds_for = (
            (self.model.settings, combine(self.model.settings, best.settings)),
            self.timer.seconds_for,
        )
        pair, fresh_pair = (sum(seconds_for(side, fresh) for side in sides) for fresh in (False, True))
        lingering = min(self.job.linger_seconds, self.model.baseline.epoch.total)
        audits = pair if self.auditor.is_live else fresh_pair + 2 * lingering
        last = self.job.config.confirm * fresh_pair or self.timer.is_live * seconds_for(sides[1], True)
        return audits + intervals.MIN_PAIRS * pair + last

    def _check_data(self, best: Trial) -> bool:
        check = self.auditor.check(combine(self.model.settings, best.settings))
        if check is None:
            return False
        best.data, best.data_caveats = check.verdict, check.verify
        self._rule_out(best, check.hazard)
        self.job.save()
        return True

    def _rule_out(self, best: Trial, hazard: Hazard | None) -> None:
        if hazard is None:
            return
        self.hazards.append(hazard)
        for row in self.rows:
            shares_it = row.status == "ok" and hazard.applies(combine(self.model.settings, row.settings))
            if row is best or (shares_it and not row.baseline):
                hazard.rule_out(row)
        # They were judged against a row that no longer counts.
        self.rows[:] = [row for row in self.rows if not (row.reason or "").startswith(pruning.CANNOT_WIN)]
