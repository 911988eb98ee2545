"""Confirms the best row on new samples: those that picked it favour it, so they take no part."""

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
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.data_check import Hazard, frozen_hazard, unseen_changes

_AGREES = 1.5  # a fresh run further than this from the live ones overrules them
_WORTH_KNOWING = 1.2  # a gain that the interval must rule out before "no faster" is the answer
_NOT_UNDONE = {"env", "cpu_affinity"}  # threads that have started keep their masks


class Confirmation:
    def __init__(self, job: Job, model: Model, timer: Timer, best: Trial) -> None:
        self._job = job
        self._model = model
        self._timer = timer
        self._best = best
        self._candidate = model.candidate(best.settings)
        self._changes = self._candidate.changes
        is_threads = self._changes.get("executor") == "thread"
        self._needed = CLEAR_WIN if is_threads else intervals.SMALLEST_GAIN
        self._again: list[Trial] = []
        self._timeline: Timeline | None = None
        self._problem: str | None = None
        self.hazard: Hazard | None = None  # what only a fresh run could show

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

    def run(self) -> None:
        best = self._best
        self._add_pairs(fresh=bool(best.fresh_pairs or self._changes.keys() & _NOT_UNDONE))
        while self._may_go_on and best.asked_pairs < self._job.config.confirm:
            best.asked_pairs += self._add_pair(fresh=True)
        has_live = len(best.confirmations) > best.fresh_pairs
        if self._may_go_on and self._is_shown and has_live and not self._fresh_run_agrees():
            self._job.note("A fresh run did not bear out the live trials, so only fresh runs were counted.")
            del best.confirmations[: len(best.confirmations) - best.fresh_pairs]
            best.fresh_seconds_per_batch = None
            self._add_pairs(fresh=True)
        if best.status == "ok" and self.hazard is None:
            self._conclude()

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
        candidate = self._candidate if is_best else self._model.candidate()
        # A live process never sees an epoch end, so the first fresh run of persistent workers waits for one.
        watches = is_best and self._best.awaits_second_epoch and not self._best.fresh_pairs
        linger = self._job.linger_seconds if watches else 0
        verb = "Confirming" if not fresh or not self._timer.is_live else "Confirming, in a fresh run,"
        row = self._timer.time(verb, candidate, STEADY_ONLY, fresh, linger)
        if row.seconds_per_batch is None:
            if is_best and row.status == "failed":
                self._best.status, self._best.because, self._best.reason = "failed", row.because, row.reason
            self._problem = OUT_OF_BUDGET if row.because is Reason.BUDGET else row.reason
            return None
        self._timeline = self._timer.last_timeline() if is_best else self._timeline
        changed = self._timer.changed_between_epochs if linger and not row.live else None
        if changed:
            self.hazard = frozen_hazard(changed)
        elif changed is not None:
            self._best.awaits_second_epoch = False
            self._best.data_caveats.remove(unseen_changes(1))
            horizon = self._model.baseline.horizon
            self._best.data_caveats += (
                [] if horizon.epochs_known and horizon.epochs <= 2 else [unseen_changes(2)]
            )
        return row

    def _fresh_run_agrees(self) -> bool:
        """The very fix that is printed, in a script that was started with it."""
        best = self._best
        if best.fresh_seconds_per_batch is None and not best.fresh_pairs:
            row = self._time(is_best=True, fresh=True)
            if row is None:
                return True
            best.fresh_seconds_per_batch = row.seconds_per_batch
            self._job.save()
        gains, live = (
            [before / after for before, after in best.confirmations],
            len(best.confirmations) - best.fresh_pairs,
        )
        fresh = self._fresh_gain or geometric_mean(gains[live:])
        return self.hazard is not None or (fresh > 1 and geometric_mean(gains[:live]) / _AGREES <= fresh)

    @property
    def _fresh_gain(self) -> float | None:
        seconds = self._best.fresh_seconds_per_batch
        return geometric_mean(pair[0] for pair in self._best.confirmations) / seconds if seconds else None

    def _conclude(self) -> None:
        result, best, conditions = self._job.result, self._best, self._conditions
        for note in conditions.notes():
            self._job.note(note)
        if not self._is_shown:
            result.no_recommendation_because = self._why_not(conditions)
            return
        measured, pairs = (
            intervals.speedup(best.confirmations, conditions.noise_floor),
            len(best.confirmations),
        )
        fresh = self._fresh_gain or measured.ratio
        verify = best.data_caveats + (self._model.loader.verify if "num_workers" in self._changes else [])
        if not best.fresh_pairs and best.fresh_seconds_per_batch is None:
            verify.append(f"It was not checked in a fresh run. {self._problem}")
        result.recommendation = Recommendation(
            settings=self._changes,
            speedup=(measured.ratio**pairs * fresh) ** (1 / (pairs + 1)),
            interval=(min(measured.low, fresh), max(measured.high, fresh)),
            pairs=pairs,
            live_pairs=pairs - best.fresh_pairs,
            data=best.data or "identical",
            verify=verify,
            timeline=self._timeline,
            edits=edits_for(self._model, self._candidate),
        )

    def _why_not(self, conditions: Conditions) -> str:
        pairs = self._best.confirmations
        if self._problem is not None:
            return f"The best setting so far ({self._candidate}) could not be confirmed. {self._problem}"
        measured = intervals.speedup(pairs, conditions.noise_floor)
        seen = (
            f"In {len(pairs)} new pairs of trials the best ({self._candidate}) "
            f"ran at {ratio(measured.ratio)} times the speed ({ratio(measured.low)} to "
            f"{ratio(measured.high)})."
        )
        if measured.ratio >= self._needed and measured.high >= _WORTH_KNOWING:
            return f"Inconclusive: the timings were too noisy. {seen} Add --confirm 5, or raise --window."
        return f"No setting was measurably faster. {seen}"
