"""Proves the best row, and confirms its gain on new samples: those that picked it favour it."""

from statistics import geometric_mean

from loaderdoctor.fix.edits import edits_for
from loaderdoctor.job import OUT_OF_BUDGET, Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import Conditions
from loaderdoctor.measure.ranking import CLEAR_WIN
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.result import Reason, Recommendation, Trial
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import ratio
from loaderdoctor.search.side_effects import side_effects
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.hazard import Hazard
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_AGREES = 1.5  # a fresh run further than this from the live ones overrules them
_WORTH_KNOWING = 1.2  # a gain that the interval must rule out before "no faster" is the answer
_NOT_UNDONE = {"env", "cpu_affinity"}  # threads that have started keep their masks


class Confirmation:
    def __init__(self, job: Job, model: Model, timer: Timer, prover: Prover, best: Trial) -> None:
        self._job = job
        self._model = model
        self._timer = timer
        self._prover = prover
        self._best = best
        self._candidate = model.candidate(best.settings)
        self._changes = self._candidate.changes
        is_threads = self._changes.get("executor") == "thread"
        self._needed = CLEAR_WIN if is_threads else intervals.WORTH_AN_EDIT
        self._again: list[Trial] = []
        self._timeline: Timeline | None = None
        self._problem: str | None = None
        self._is_unwatched = True  # the rules have not been run on the fix yet
        self.proof: Proof | None = None
        self.hazard: Hazard | None = None

    @property
    def _conditions(self) -> Conditions:
        return Conditions(
            self._model.baseline, self._job.result.trials[1:], self._again, self._best.confirmations
        )

    @property
    def _is_shown(self) -> bool:
        return intervals.is_shown(self._best.confirmations, self._needed, self._conditions.noise_floor)

    @property
    def _may_go_on(self) -> bool:
        return self._problem is None and self.hazard is None

    @property
    def ran_out(self) -> bool:
        return self._problem == OUT_OF_BUDGET

    def run(self) -> None:
        best = self._best
        fresh = bool(best.fresh_pairs or self._changes.keys() & _NOT_UNDONE)
        is_timed_first = self._timer.is_up and not fresh  # the rehearsal ends the live process
        if is_timed_first:
            self._add_pairs(fresh)
        if self._may_go_on and (self._is_shown or not is_timed_first):
            self._rehearse()
            self._add_pairs(fresh)
        while self._may_go_on and best.asked_pairs < self._job.config.confirm:
            best.asked_pairs += self._add_pair(fresh=True)
        if self._may_go_on and self._is_shown and self.proof is None:
            self._rehearse()
        if self._may_go_on and self._is_shown and self._is_unwatched:
            self._add_fresh_run()
        if self._may_go_on and self._is_shown and not self._fresh_runs_agree:
            self._job.note(
                f"A fresh run did not bear out the earlier trials ({self._candidate}), so they were "
                "not counted."
            )
            best.confirmations, best.fresh_pairs, best.fresh_seconds_per_batch = [], 0, None
            self._add_pairs(fresh=True)
        if best.status == "ok" and self.hazard is None:
            self._conclude()

    def _rehearse(self) -> None:
        try:
            proof = self._prover.prove(self._model, self._candidate, self._job.advised)
        except OutOfBudget:
            self._problem = OUT_OF_BUDGET
            return
        self.proof, self.hazard = proof, proof.hazard
        self._best.data, self._best.data_caveats = proof.verdict, proof.caveats
        self._job.save()

    def _add_pairs(self, fresh: bool) -> None:
        while self._may_go_on:
            fresh = fresh or not self._timer.is_live
            most = intervals.MAX_PAIRS if fresh else intervals.MAX_LIVE_PAIRS
            floor = self._conditions.noise_floor
            if not intervals.needs_another_pair(self._best.confirmations, self._needed, floor, most):
                return
            self._add_pair(fresh)

    def _add_pair(self, fresh: bool) -> bool:
        """In the order AB, BA, AB: drift and the page cache then favour neither."""
        best, rows = self._best, {}
        for is_best in (False, True) if len(best.confirmations) % 2 == 0 else (True, False):
            row = self._time(is_best, fresh)
            if row is None:
                return False
            rows[is_best] = row
        self._again.append(rows[False])
        best.confirmations.append((rows[False].seconds_per_batch or 0, rows[True].seconds_per_batch or 0))
        best.fresh_pairs += not rows[True].live
        self._job.save()
        return True

    def _time(self, is_best: bool, fresh: bool) -> Trial | None:
        if self._job.seconds_left <= 0:
            self._problem = OUT_OF_BUDGET
            return None
        if is_best and fresh and self.proof:
            row, self.hazard = self._timer.time_the_fix(
                self._candidate, self.proof.patched, self._is_unwatched
            )
            self._is_unwatched &= row.seconds_per_batch is None
        else:
            verb = "Confirming" if not fresh or not self._timer.is_live else "Confirming, in a fresh run,"
            candidate = self._candidate if is_best else self._model.candidate()
            row = self._timer.time(verb, candidate, STEADY_ONLY, fresh)
        if row.seconds_per_batch is None:
            if is_best and row.status == "failed":
                self._best.status, self._best.because, self._best.reason = "failed", row.because, row.reason
            self._problem = OUT_OF_BUDGET if row.because is Reason.BUDGET else row.reason
            return None
        self._timeline = self._timer.last_timeline() if is_best else self._timeline
        return row

    def _add_fresh_run(self) -> None:
        """Times the very fix that is printed, in a script that was started with it."""
        if row := self._time(is_best=True, fresh=True):
            self._best.fresh_seconds_per_batch = row.seconds_per_batch
            self._job.save()

    @property
    def _fresh_runs_agree(self) -> bool:
        """Whether the fix has been timed in a fresh run, and gained there about what it did before."""
        best = self._best
        if self._is_unwatched or not (best.fresh_pairs or self._fresh_gain):
            return False
        gains = [before / after for before, after in best.confirmations]
        live = len(gains) - best.fresh_pairs
        if not (live or self._fresh_gain):
            return True
        fresh = self._fresh_gain or geometric_mean(gains[live:])
        return fresh > 1 and geometric_mean(gains[:live] or gains) / _AGREES <= fresh

    @property
    def _fresh_gain(self) -> float | None:
        seconds = self._best.fresh_seconds_per_batch
        return geometric_mean(pair[0] for pair in self._best.confirmations) / seconds if seconds else None

    def _conclude(self) -> None:
        result, best, conditions = self._job.result, self._best, self._conditions
        for note in conditions.notes():
            self._job.note(note)
        if self.proof is None or not (self._is_shown and self._fresh_runs_agree):
            return
        measured, pairs = (
            intervals.speedup(best.confirmations, conditions.noise_floor),
            len(best.confirmations),
        )
        fresh = self._fresh_gain or measured.ratio
        verify = best.data_caveats + side_effects(self._model, self._changes)
        result.recommendation = Recommendation(
            settings=self._changes,
            speedup=(measured.ratio**pairs * fresh) ** (1 / (pairs + 1)),
            interval=(min(measured.low, fresh), max(measured.high, fresh)),
            pairs=pairs,
            live_pairs=pairs - best.fresh_pairs,
            data=best.data or "identical",
            compared=self.proof.compared,
            verify=verify,
            timeline=self._timeline,
            edits=edits_for(self._model, self._candidate),
        )

    def why_not(self, some_were_withheld: bool) -> str:
        pairs, none = self._best.confirmations, "No other setting" if some_were_withheld else "No setting"
        if self._problem is not None:
            return f"The best setting so far ({self._candidate}) could not be confirmed. {self._problem}"
        measured = intervals.speedup(pairs, self._conditions.noise_floor)
        seen = (
            f"In {len(pairs)} new pairs of trials the best ({self._candidate}) "
            f"ran at {ratio(measured.ratio)} times the speed ({ratio(measured.low)} to "
            f"{ratio(measured.high)})."
        )
        if measured.high >= (_WORTH_KNOWING if measured.ratio >= self._needed else intervals.MAY_HIDE_MUCH):
            return f"Inconclusive: the timings were too noisy. {seen} Add --confirm 5, or raise --window."
        if measured.low > 1:
            return f"{none} gains enough to be worth an edit. {seen}"
        return f"{none} was measurably faster. {seen}"
