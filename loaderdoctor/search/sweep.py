"""The search: time the candidates that could win, and prove and confirm the best."""

import math

from loaderdoctor.job import OUT_OF_BUDGET, Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import DRIFT
from loaderdoctor.measure.ranking import rank
from loaderdoctor.measure.trials import Why, untimed_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.proof import Unconfirmed
from loaderdoctor.record.result import Reason, Trial
from loaderdoctor.record.settings import describe
from loaderdoctor.record.units import duration, ratio
from loaderdoctor.search import candidates, pruning
from loaderdoctor.search.confirmation import Confirmation
from loaderdoctor.search.obstacles import known_to_start_slowly, obstacle
from loaderdoctor.search.stages import grid, stages
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.hazard import Hazard
from loaderdoctor.verify.proof import Proof, Prover
from loaderdoctor.verify.task_check import known_hazards

_MAX_REHEARSALS = 6
_REMATCHES = 2
_ALL_FAILED = "Each of the faster settings failed."


class Sweep:
    def __init__(self, job: Job, model: Model, prover: Prover) -> None:
        self.job = job
        self.model = model
        self.rows = job.result.trials
        self.hazards: list[Hazard] = known_hazards(model)
        self._rematches_left = 0 if job.config.exhaustive else _REMATCHES
        self._retimed_baseline = False
        self.timer = Timer(job, model)
        self._prover = prover
        self.proof: Proof | None = None  # of the advice
        self.rows[:] = [row for row in self.rows if not row.cures]
        # On --resume, what the budget cut short is tried again. Skipped rows with no code are decided anew.
        self.rows[:] = [
            row for row in self.rows if row.status != "skipped" or row.because not in (None, Reason.BUDGET)
        ]

    @property
    def _best(self) -> Trial:
        """Threads make the script depend on loaderdoctor, so they are for when nothing else will do."""
        plain = rank(self.model, [row for row in self.rows if not self._needs_loaderdoctor(row)])[0]
        return plain if self._gain(plain) >= intervals.WORTH_AN_EDIT else self.ranked()[0]

    def ranked(self) -> list[Trial]:
        return rank(self.model, self.rows)

    def _needs_loaderdoctor(self, row: Trial) -> bool:
        is_new = row.settings["executor"] == "thread" != self.model.settings["executor"]
        return is_new and self.model.loader.traits.has_dataset and "thread" not in self.job.config.executor

    def _gain(self, row: Trial) -> float:
        return (self.rows[0].seconds_per_batch or 0) / (row.seconds_per_batch or math.inf)

    def run(self) -> None:
        result = self.job.result
        result.recommendation = result.no_recommendation_because = result.unconfirmed = None
        if self.model.loader.not_swept_because:
            result.no_recommendation_because = self.model.loader.not_swept_because
            return
        if (why := self._why_try_nothing()) and not self.job.config.has_axes:
            result.no_recommendation_because = why
            return
        self.rows[0].predicted_seconds_per_batch = pruning.expected_seconds(
            self.model, self.model.candidate()
        )
        for _ in range(_MAX_REHEARSALS):
            self.search()
            if self._best.baseline and self._replace_stale_baseline():
                self.search()
            best = self._best
            if best.baseline:
                result.no_recommendation_because = self._why_nothing_won()
                return
            confirmation = Confirmation(self.job, self.model, self.timer, self._prover, best)
            confirmation.run()
            self.rule_out(best, confirmation.hazard)
            if best.status == "ok":
                self._conclude(best, confirmation)
                return
        result.no_recommendation_because = self._why_unchecked() or self._why_withheld() or _ALL_FAILED

    def _conclude(self, best: Trial, confirmation: Confirmation) -> None:
        result, advice = self.job.result, self.job.result.recommendation
        if advice:
            self.proof = confirmation.proof
            advice.verify += filter(None, [self._what_was_passed_over(best)])
            return
        withheld = None
        if confirmation.ran_out and self._gain(best) >= intervals.WORTH_AN_EDIT:
            result.unconfirmed = Unconfirmed(
                settings=self.model.candidate(best.settings).changes,
                speedup=self._gain(best),
                is_rehearsed=confirmation.proof is not None,
            )
        else:
            withheld = self._why_unchecked() or self._why_withheld()
        reasons = (withheld, confirmation.why_not(some_were_withheld=bool(withheld)))
        result.no_recommendation_because = " ".join(filter(None, reasons))

    def _what_was_passed_over(self, best: Trial) -> str | None:
        """A faster row that the user may want to make possible."""
        usable = (row for row in self.rows if row.status == "ok" and self._needs_loaderdoctor(row))
        danger, threads = self._withheld(), max(usable, key=self._gain, default=None)
        said = []
        if danger and self._gain(danger):
            said.append(f"Ruled out: {describe(danger.settings)}. {danger.reason}")
        if threads and (more := self._gain(threads) / self._gain(best)) >= intervals.SMALLEST_GAIN:
            said.append(
                f"{describe(threads.settings)} ran {ratio(more)}x faster still, in one trial, with their "
                "data unchecked. They need loaderdoctor at training time. To try them: --executor thread."
            )
        return " ".join(said) or None

    def _withheld(self) -> Trial | None:
        """The danger of plain workers comes first: they are what people would try."""

        def plainness(row: Trial) -> tuple[bool, bool, bool, float]:
            gain, persists = self._gain(row), row.settings.get("persistent_workers")
            return not self._needs_loaderdoctor(row), gain > 0, not persists, gain

        return max((row for row in self.rows if row.status == "unsafe"), key=plainness, default=None)

    def _why_withheld(self) -> str | None:
        fastest = self._withheld()
        if fastest is None:
            return None
        harm = "break the run" if fastest.because is Reason.BREAKS_THE_RUN else "change the data"
        return f"The faster settings would {harm}. {fastest.reason}"

    def _why_try_nothing(self) -> str | None:
        if self.model.has_too_few_batches:
            return "The loop gave too few batches to compare settings. Let it run for longer."
        if self.model.waits or self.model.verdict == "inconclusive":
            return None
        return "The loader keeps up with the step, so no other setting was tried."

    def _replace_stale_baseline(self) -> bool:
        """It was timed before all its rivals, so it also wins if the machine has slowed down since.

        It is timed once more. A slower figure stands, and a rival that then leads must still be confirmed.
        """
        as_it_is, first = self.model.candidate(), self.rows[0]
        has_rivals = any(row.status == "ok" for row in self.rows[1:])
        if self._retimed_baseline or not has_rivals or not self.model.waits:
            return False
        if self.job.seconds_left < self.timer.seconds_for(as_it_is):
            return False
        self._retimed_baseline = True
        again = self.timer.time("Confirming", as_it_is, STEADY_ONLY)
        if (again.seconds_per_batch or 0) < intervals.SMALLEST_GAIN * (first.seconds_per_batch or 0):
            return False
        again.baseline, again.predicted_seconds_per_batch = True, first.predicted_seconds_per_batch
        self.rows[0] = again
        self._reopen_pruned()
        self.job.save()
        return True

    def _why_unchecked(self) -> str | None:
        unchecked = [hazard.reason for hazard in self.hazards if hazard.because is Reason.UNCHECKED]
        return f"A faster setting was found, and is not advised. {unchecked[0]}" if unchecked else None

    def _why_nothing_won(self) -> str:
        if unchecked := self._why_unchecked():
            return unchecked
        if any(row.because is Reason.BUDGET for row in self.rows):
            return f"Not every setting was tried. {OUT_OF_BUDGET}"
        if withheld := self._why_withheld():
            return withheld
        if stopped := [row.reason for row in self.rows if row.because is Reason.GUARD]:
            return f"Not every setting could be tried. {stopped[0]}"
        if lost := [row for row in self.rows if row.because in (Reason.NOT_IN_EFFECT, Reason.OWN_FAULT)]:
            return f"Not sure: loaderdoctor could not try {describe(lost[0].settings)}. {lost[0].reason}"
        first, later = self.model.baseline.seconds_per_batch, self.rows[0].seconds_per_batch or 0
        if later >= DRIFT * first:
            return (
                f"Inconclusive: the timings were too noisy. The script as it is took {duration(first)} a "
                f"{self.model.loader.unit} at first and {duration(later)} later, which may hide a gain. "
                "Sweep again, or raise --window."
            )
        return "No setting was measurably faster."

    def search(self) -> None:
        for candidate in grid(self.model, self.job.config):
            self._add_row(candidate, may_prune=False)
        for stage in stages(self.model, self.job.config, self.job.sees_the_epochs):
            for candidate in stage(candidates.Search(self.model, self.rows)):
                self._add_row(candidate, may_prune=True)
            self._settle_close_calls()

    def _settle_close_calls(self) -> None:
        """The best row owes its place partly to luck, so both are timed anew and the new figures stand."""
        while self._rematches_left and (rival := candidates.close_call(self.model, self.rows)):
            self._rematches_left -= 1
            for row in (rival, self._best):
                again = self.try_candidate(self.model.candidate(row.settings))
                if again.seconds_per_batch and row.data is None:
                    again.predicted_seconds_per_batch = row.predicted_seconds_per_batch
                    self.rows[self.rows.index(row)] = again

    def _add_row(self, candidate: Candidate, may_prune: bool) -> None:
        if all(row.settings != candidate.in_force for row in self.rows):
            row = self.try_candidate(candidate, may_prune)
            row.predicted_seconds_per_batch = pruning.expected_seconds(self.model, candidate)
            self.rows.append(row)
            self.job.save()

    def try_candidate(self, candidate: Candidate, may_prune: bool = False) -> Trial:
        for hazard in self.hazards:
            if hazard.applies(candidate.settings):
                row = Trial(settings=candidate.in_force, status="skipped")
                hazard.rule_out(row)
                return row
        if why := self._why_skip(candidate, may_prune):
            return untimed_trial(candidate, "skipped", why)
        return self.timer.time("Trying", candidate, pruning.steady_pace(self.model, self._best))

    def _why_skip(self, candidate: Candidate, may_prune: bool) -> Why | None:
        if text := obstacle(self.model, candidate):
            return Why(Reason.OBSTACLE, text)
        if may_prune and (text := known_to_start_slowly(candidate.settings, self.rows)):
            return Why(Reason.SLOW_START, text)
        if may_prune and (text := pruning.why_it_cannot_win(self.model, candidate, self._best, self.rows)):
            return Why(Reason.CANNOT_WIN, text)
        if self.job.seconds_left < self.timer.seconds_for(candidate) + self._reserve(self._best):
            return Why(Reason.BUDGET, "The budget has no room for it.")
        return None

    def _reserve(self, best: Trial) -> float:
        """Time to check and confirm a winner, once there is one."""
        if best.baseline:
            return 0
        sides, seconds_for = (
            (self.model.candidate(), self.model.candidate(best.settings)),
            self.timer.seconds_for,
        )
        pair, fresh_pair = (sum(seconds_for(side, fresh) for side in sides) for fresh in (False, True))
        fresh = seconds_for(sides[1], True)  # the rehearsal's two runs take about as long as a fresh pair
        return intervals.MIN_PAIRS * pair + fresh_pair + (self.job.config.confirm * fresh_pair or fresh)

    def rule_out(self, best: Trial, hazard: Hazard | None) -> None:
        if hazard is None:
            return
        self.hazards.append(hazard)
        for row in self.rows:
            shares_it = row.status == "ok" and hazard.applies(self.model.candidate(row.settings).settings)
            if row is best or (shares_it and not row.baseline):
                hazard.rule_out(row)
        self._reopen_pruned()
        if hazard.remedy and not self.job.config.has_axes:
            self._add_row(self.model.candidate(best.settings).changed(hazard.remedy), may_prune=False)

    def _reopen_pruned(self) -> None:
        """Rows that could not beat the former best may be able to win now."""
        self.rows[:] = [row for row in self.rows if row.because is not Reason.CANNOT_WIN]
