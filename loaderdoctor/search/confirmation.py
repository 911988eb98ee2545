"""Confirms the gain of the best row by further trials, since the one that picked it favours it."""

import math
from statistics import geometric_mean, median

from loaderdoctor.fix.edits import edits_for
from loaderdoctor.job import OUT_OF_BUDGET
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import Conditions
from loaderdoctor.measure.ranking import CLEAR_WIN
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.result import Reason, Recommendation, Trial
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import ratio
from loaderdoctor.search.side_effects import side_effects
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.hazard import Hazard
from loaderdoctor.verify.proof import Proof

_AGREES = 1.5  # a fresh run further than this from the live ones overrules them
_WORTH_KNOWING = 1.2  # a gain that the interval must rule out before "no faster" is the answer
_SAME_PACE = 1.2  # Drift below this moves a promise by less than 15%.
_LONG_STEP = 0.25  # of a batch's time
_SAVES_A_START, _SAVES_TRIALS = 1.4, 2  # Gains from which the search's own trials count as a pair.
NOT_UNDONE = {"env", "cpu_affinity"}  # threads that have started keep their masks


def _are_alike(one: Trial, other: Trial) -> bool:
    """Both have the same settings. A pace holds fixed costs, so a long step shows drift more clearly."""
    paces, steps = (
        sorted(seconds or 0 for seconds in pair)
        for pair in ((one.seconds_per_batch, other.seconds_per_batch), (one.step_seconds, other.step_seconds))
    )
    is_step_long = steps[1] >= _LONG_STEP * paces[0]
    return paces[1] < _SAME_PACE * paces[0] and not (is_step_long and steps[1] >= _SAME_PACE * steps[0])


class Confirmation:
    def __init__(self, timer: Timer, best: Trial, first: Trial, again: list[Trial]) -> None:
        """`first` is the table's row of the script as it is. Each later one is added to `again`."""
        self._job = timer.job
        self.model = model = timer.model
        self._first = first
        self._timer = timer
        self.row = best
        self.candidate = model.candidate(best.settings)
        self._changes = self.candidate.changes
        is_threads = self._changes.get("executor") == "thread"
        self._needed = CLEAR_WIN if is_threads else intervals.WORTH_AN_EDIT
        self._again = again
        self._spare = [row for row in again if row is not first]  # They are in none of this row's pairs.
        self._has_drifted = False  # A trial of the fix was unlike its row in the search.
        self._timeline: Timeline | None = None
        self._problem: str | None = None
        self._is_unwatched = True  # the rules have not been run on the fix yet
        self.proof: Proof | None = None
        self.hazard: Hazard | None = None
        self.advice: Recommendation | None = None

    @property
    def _conditions(self) -> Conditions:
        return Conditions(
            self.model.baseline, self._job.result.trials[1:], self._again, self.row.confirmations
        )

    @property
    def _floor(self) -> float:
        return max(self._conditions.noise_floor, intervals.NOISE_APART if self.row.pairs_lie_apart else 0)

    @property
    def _is_shown(self) -> bool:
        return intervals.is_shown(self.row.confirmations, self._needed, self._floor)

    @property
    def _may_go_on(self) -> bool:
        return self._problem is None and self.hazard is None

    @property
    def ran_out(self) -> bool:
        return self._problem == OUT_OF_BUDGET

    @property
    def gain(self) -> float:
        as_it_is = median(row.seconds_per_batch or 0 for row in (self._first, *self._again))
        pairs = self.row.confirmations or [(as_it_is, self.row.seconds_per_batch or 0)]
        return geometric_mean(before / after for before, after in pairs)

    @property
    def _needs_fresh_pairs(self) -> bool:
        return bool(self.row.fresh_pairs or self._changes.keys() & NOT_UNDONE)

    def is_worth_a_proof(self) -> bool:
        """Its pairs come first where the script is up for them, since the rehearsal ends that start."""
        is_asked_for = self._job.config.confirm or self._job.config.exhaustive
        if is_asked_for and self.row.pairs_lie_apart:
            self._forget_the_pairs()
        if self._is_plain and not (self.row.confirmations or is_asked_for):
            return self._pair_the_rows_of_the_search()
        if self._pairs_take_a_start:
            return True
        self._add_pairs(fresh=False)
        return self._may_go_on and self._is_shown

    @property
    def _pairs_take_a_start(self) -> bool:
        return self._needs_fresh_pairs or not self._timer.is_up

    @property
    def _is_plain(self) -> bool:
        """Whether new pairs are dear, and the gain is far more than the luck that may have picked the row."""
        takes_a_start = self._pairs_take_a_start
        if not (takes_a_start or self._timer.is_dear):
            return False
        as_it_is = min(row.seconds_per_batch or 0 for row in (self._first, *self._again))
        needed = _SAVES_A_START if takes_a_start else _SAVES_TRIALS
        return as_it_is >= needed * (self.row.seconds_per_batch or math.inf)

    def _pair_the_rows_of_the_search(self) -> bool:
        """They are the first pair. The second is the script as it is once more, against the fix's own run.

        The first run is often the slowest of all, so it counts only if a later one bears it out.
        """
        later = max((row.seconds_per_batch or 0 for row in self._spare), default=0)
        first_holds = (self._first.seconds_per_batch or 0) <= intervals.WORTH_AN_EDIT * later
        if len(self._spare) + first_holds < intervals.MIN_PAIRS:
            if (again := self._time(False, fresh=self._needs_fresh_pairs, is_of_the_fix=False)) is None:
                return False
            self._again.append(again)
            self._spare.append(again)
            return self.is_worth_a_proof()
        self._pair_apart(self._first if first_holds else self._spare.pop(), self.row)
        return True

    def _pair_apart(self, before: Trial, after: Trial) -> None:
        self.row.confirmations.append((before.seconds_per_batch or 0, after.seconds_per_batch or 0))
        self.row.fresh_pairs += not self._timer.is_live
        self.row.pairs_lie_apart = True
        self._has_drifted |= not _are_alike(self.row, after)
        self._job.save()

    def run_out(self) -> None:
        self._problem = OUT_OF_BUDGET

    def finish(self, proof: Proof) -> None:
        """Times the very fix that was proved."""
        best, self.proof = self.row, proof
        best.data, best.data_caveats = proof.verdict, proof.caveats
        self._job.save()
        is_live = self._timer.is_live and not (self._needs_fresh_pairs or self._job.config.confirm)
        if is_live or best.pairs_lie_apart:
            self._add_run_of_the_fix()  # It goes on in the start that was rehearsed.
        if best.pairs_lie_apart:
            self._go_on_in_the_fix(proof)
        self._add_pairs(self._needs_fresh_pairs)
        while self._may_go_on and best.asked_pairs < self._job.config.confirm:
            best.asked_pairs += self._add_pair(fresh=True)
        if self._may_go_on and self._is_shown and self._is_unwatched:
            self._add_run_of_the_fix()
        if self._may_go_on and self._is_shown and not self._fresh_runs_agree:
            self._job.note(
                f"A fresh run did not bear out the earlier trials ({self.candidate}), so its gain is "
                "from fresh runs alone."
            )
            self._forget_the_pairs()
            best.fresh_seconds_per_batch = None
            self._add_pairs(fresh=True)

    def _lacks_a_pair(self, most: int) -> bool:
        return self._may_go_on and intervals.needs_another_pair(
            self.row.confirmations, self._needed, self._floor, most
        )

    def _add_pairs(self, fresh: bool) -> None:
        while not fresh and self._timer.is_live and self._lacks_a_pair(intervals.MAX_LIVE_PAIRS):
            self._add_pair(fresh=False)
        # A trial may have given the live process up.
        while (fresh or not self._timer.is_live) and self._lacks_a_pair(intervals.MAX_PAIRS):
            self._add_pair(fresh=True)

    def _go_on_in_the_fix(self, proof: Proof) -> None:
        """Pairs spare rows with trials of the running fix, which takes no start.

        The sides do not take turns. So these pairs stand only if the fix is as fast as its row was in the
        search, which limits drift, and they never deny a gain.
        """
        timer = self._timer.of_the_fix(self.candidate, proof)
        while self._spare and timer.is_up and self._lacks_a_pair(intervals.MAX_LIVE_PAIRS):
            before, after = self._spare.pop(), timer.time_the_fix("Confirming the fix, with", fresh=False)
            if after.seconds_per_batch:
                self._pair_apart(before, after)
        if self._may_go_on and (self._has_drifted or not self._is_shown):
            self._forget_the_pairs()

    def _forget_the_pairs(self) -> None:
        self.row.confirmations, self.row.fresh_pairs, self.row.pairs_lie_apart = [], 0, False
        if self._needs_fresh_pairs or not self._timer.is_live:
            self.row.fresh_seconds_per_batch = None

    def _add_pair(self, fresh: bool) -> bool:
        """In the order AB, BA, AB: drift and the page cache then favour neither."""
        best, rows = self.row, {}
        for is_best in (False, True) if len(best.confirmations) % 2 == 0 else (True, False):
            row = self._time(is_best, fresh, is_of_the_fix=is_best and fresh)
            if row is None:
                return False
            rows[is_best] = row
        self._again.append(rows[False])
        best.confirmations.append((rows[False].seconds_per_batch or 0, rows[True].seconds_per_batch or 0))
        best.fresh_pairs += not rows[True].live
        self._job.save()
        return True

    def _time(self, is_best: bool, fresh: bool, is_of_the_fix: bool) -> Trial | None:
        if self._job.seconds_left <= 0:
            self._problem = OUT_OF_BUDGET
            return None
        timer, verb = (
            self._timer,
            "Confirming, in a fresh run," if fresh and self._timer.is_live else "Confirming",
        )
        if is_of_the_fix and self.proof:
            timer, verb = timer.of_the_fix(self.candidate, self.proof), "Timing the fix, with"
            row, self.hazard = (
                timer.watch(verb, fresh) if self._is_unwatched else (timer.time_the_fix(verb), None)
            )
            self._is_unwatched &= row.seconds_per_batch is None
        else:
            candidate = self.candidate if is_best else self.model.candidate()
            row = timer.time(verb, candidate, STEADY_ONLY, fresh)
        if row.seconds_per_batch is None:
            if is_best and row.status == "failed":
                self.row.status, self.row.because, self.row.reason = "failed", row.because, row.reason
            self._problem = OUT_OF_BUDGET if row.because is Reason.BUDGET else row.reason
            return None
        self._timeline = timer.last_timeline() if is_best else self._timeline
        return row

    def _add_run_of_the_fix(self) -> None:
        """Times the very fix that is printed, in a script that was started with it."""
        if row := self._time(is_best=True, fresh=False, is_of_the_fix=True):
            self.row.fresh_seconds_per_batch = row.seconds_per_batch
            if self._spare and self.row.pairs_lie_apart:
                self._pair_apart(self._spare.pop(), row)
            self._job.save()

    @property
    def _fresh_runs_agree(self) -> bool:
        """Whether the fix has been timed in a fresh run, and gained there about what it did before."""
        best = self.row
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
        seconds = self.row.fresh_seconds_per_batch
        return geometric_mean(pair[0] for pair in self.row.confirmations) / seconds if seconds else None

    def conclude(self) -> None:
        best = self.row
        for note in self._conditions.notes():
            self._job.note(note)
        if self.proof is None or not (self._is_shown and self._fresh_runs_agree):
            return
        measured, pairs = (
            intervals.speedup(best.confirmations, self._floor),
            len(best.confirmations),
        )
        fresh = self._fresh_gain or measured.ratio
        verify = best.data_caveats + side_effects(self.model, self._changes)
        self.advice = Recommendation(
            settings=self._changes,
            speedup=(measured.ratio**pairs * fresh) ** (1 / (pairs + 1)),
            interval=(min(measured.low, fresh), max(measured.high, fresh)),
            pairs=pairs,
            live_pairs=0 if best.pairs_lie_apart else pairs - best.fresh_pairs,
            data=best.data or "identical",
            compared=self.proof.compared,
            verify=verify,
            timeline=self._timeline,
            edits=edits_for(self.model, self.candidate),
        )

    def why_not(self, some_were_withheld: bool) -> str:
        pairs, none = self.row.confirmations, "No other setting" if some_were_withheld else "No setting"
        if self._problem is not None:
            return f"The best setting so far ({self.candidate}) could not be confirmed. {self._problem}"
        measured = intervals.speedup(pairs, self._floor)
        seen = (
            f"In {len(pairs)} new pairs of trials the best ({self.candidate}) "
            f"ran at {ratio(measured.ratio)} times the speed ({ratio(measured.low)} to "
            f"{ratio(measured.high)})."
        )
        if measured.high >= (_WORTH_KNOWING if measured.ratio >= self._needed else intervals.MAY_HIDE_MUCH):
            return f"Inconclusive: the timings were too noisy. {seen} Add --confirm 5, or raise --window."
        if measured.low > 1:
            return f"{none} gains enough to be worth an edit. {seen}"
        return f"{none} was measurably faster. {seen}"
