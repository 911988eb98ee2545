"""The search: time the candidates that could win for one loader, and pick the best."""

import math
from collections.abc import Sequence
from statistics import median

from loaderdoctor.job import OUT_OF_BUDGET, Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import DRIFT
from loaderdoctor.measure.ranking import CLEAR_WIN, rank
from loaderdoctor.measure.trials import Why, untimed_trial
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.proof import Unconfirmed
from loaderdoctor.record.result import Reason, Trial
from loaderdoctor.record.settings import Settings, describe, uses_processes
from loaderdoctor.record.units import duration, ratio
from loaderdoctor.search import candidates, pruning
from loaderdoctor.search.confirmation import NOT_UNDONE, Confirmation
from loaderdoctor.search.obstacles import known_to_start_slowly, obstacle
from loaderdoctor.search.sharing import seconds_beside
from loaderdoctor.search.stages import grid, stages
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.hazard import Hazard
from loaderdoctor.verify.proof import Proof
from loaderdoctor.verify.task_check import known_hazards

_MOST_PICKS = 6
_REMATCHES = 2
_OUTWEIGHS = 2  # A gain for one loop must be this many times the loss for another, since both are estimates.
_ALL_FAILED = "Each of the faster settings failed."


class Sweep:
    def __init__(self, job: Job, model: Model, sharers: Sequence[Model] = (), is_brief: bool = False) -> None:
        """`sharers` get the same number of workers. `is_brief` leaves out the rows that only inform."""
        self.job = job
        self.model = model
        self.rows = job.result.trials
        self.hazards: list[Hazard] = known_hazards(model)
        self.timer = Timer(job, model)
        self.as_it_is: list[Trial] = []  # timed again, after the table's row
        self.postpones_pairs = False  # A cure may take the pick's place, which would waste them.
        self._sharers, self._is_brief = list(sharers), is_brief
        self._workers: int | None = None
        self._weight = 1.0  # of this loop, in the run with the fix
        self._leader: Sweep | None = None
        self._pick: Confirmation | None = None
        self._picks_left = _MOST_PICKS
        self._rematched: list[Settings] = []
        self._retimed_baseline = self._was_rejected = self._has_left_the_script_as_it_is = False
        job.result.recommendation = job.result.no_recommendation_because = job.result.unconfirmed = None
        self.rows[:] = [row for row in self.rows if not row.cures]
        # On --resume, what the budget cut short is tried again. Skipped rows with no code are decided anew.
        self.rows[:] = [
            row for row in self.rows if row.status != "skipped" or row.because not in (None, Reason.BUDGET)
        ]

    @property
    def _usable(self) -> list[Trial]:
        return [row for row in self.rows if row.baseline or self._has_its_workers(row.settings)]

    def _has_its_workers(self, settings: Settings) -> bool:
        if self._workers is None:
            return not self._costs_the_leader_too_much(settings["num_workers"])
        return bool(settings["num_workers"] == self._workers and settings["executor"] != "thread")

    def _costs_the_leader_too_much(self, workers: int) -> bool:
        if self._leader is None or not (lost := self._leader.run_share_lost_with(workers)):
            return False
        saved = (self.model.loader.run_share or 0) * (1 - self._time_with(workers))
        return _OUTWEIGHS * lost > saved

    def run_share_lost_with(self, workers: int) -> float:
        """Returns how much of the whole run this loop would add, if a shared flag gave it that many."""
        ratio = self._time_with(workers)
        return (self.model.loader.run_share or 1) * (ratio - 1) if ratio > intervals.SMALLEST_GAIN else 0

    def _time_with(self, workers: int) -> float:
        """Relative to the time with its own number. It is predicted, if that number has not been tried."""
        own = self.model.candidate()
        other = own.changed({"num_workers": workers})
        rows = (row for row in self.rows[1:] if row.settings == other.in_force)
        if measured := next((row.seconds_per_batch for row in rows if row.seconds_per_batch), None):
            again = (row.seconds_per_batch for row in (self.rows[0], *self.as_it_is))
            return measured / median(filter(None, again))
        return self.model.predict_cheaper(other, 1) / self.model.predict_cheaper(own, 1)

    @property
    def _best(self) -> Trial:
        """Threads make the script depend on loaderdoctor, so they are for when nothing else will do."""
        plain = rank(self.model, [row for row in self._usable if not self._needs_loaderdoctor(row)])[0]
        will_do = self._gain(plain) >= intervals.WORTH_AN_EDIT or not self.job.config.helpers
        return plain if will_do else self.ranked()[0]

    def ranked(self) -> list[Trial]:
        return rank(self.model, self._usable)

    def _needs_loaderdoctor(self, row: Trial) -> bool:
        is_new = row.settings["executor"] == "thread" != self.model.settings["executor"]
        is_asked_for = "thread" in self.job.config.executor and self.job.config.helpers
        return is_new and self.model.loader.traits.has_dataset and not is_asked_for

    def _gain(self, row: Trial) -> float:
        return (self.rows[0].seconds_per_batch or 0) / (row.seconds_per_batch or math.inf)

    @property
    def why_no_advice(self) -> str | None:
        return self.job.result.no_recommendation_because

    @property
    def is_open(self) -> bool:
        """Whether `pick` has yet to search."""
        return self._pick is None and self.why_no_advice is None

    @property
    def _is_over(self) -> bool:
        """Once a pick has failed, finer tuning is not worth a start, as long as some gain is left."""
        if not self._was_rejected or self.timer.is_up:
            return False
        best = self._best
        has_another = self._gain(best) >= intervals.WORTH_AN_EDIT and not self._needs_loaderdoctor(best)
        return self._is_brief or has_another

    @property
    def advised(self) -> Confirmation | None:
        return self._pick if self._pick and self._pick.advice else None

    def give_up(self, why: str) -> None:
        self._pick, self.job.result.no_recommendation_because = None, why

    def follow(self, leader: "Sweep", count: int | None) -> None:
        """`count` is the leader's new number of workers. What was found for an earlier one is void."""
        self._leader = leader
        if count != self._workers:
            self._workers, self._pick, self.job.result.no_recommendation_because = count, None, None

    def weigh_against(self, training: float) -> None:
        """`training` is what the training will take, as a share of the run as it is."""
        if share := self.model.loader.run_share:
            own = share * min(1, self._time_with(self._workers or self.model.knee))
            self._weight = own / (own + training)

    def pick(self) -> Confirmation | None:
        """Returns the best settings that are not ruled out. They have yet to be proved."""
        why = self.model.loader.not_swept_because or (
            not self.job.config.has_axes and self._why_try_nothing()
        )
        if why and self.is_open:
            self.give_up(why)
        while self.is_open:
            if not self._picks_left:
                self.give_up(self._why_unchecked() or self._why_withheld() or _ALL_FAILED)
            elif (best := self._search_for_the_best()).baseline:
                self.give_up(self._why_nothing_won())
            else:
                self._picks_left -= 1
                self._pick = Confirmation(self.timer, best, self.rows[0], self.as_it_is)
                if not self.postpones_pairs:
                    self.take_the_pairs()
        return self._pick

    def take_the_pairs(self) -> None:
        """A pick that they do not bear out is dropped."""
        self.postpones_pairs = False
        if self._pick and not self._pick.advice and not self._pick.is_worth_a_proof():
            self._conclude(self._pick)

    def _search_for_the_best(self) -> Trial:
        as_it_is = self.model.candidate()
        self.rows[0].predicted_seconds_per_batch = pruning.expected_seconds(self.model, as_it_is)
        self.search()
        if self._best.baseline and not self._is_over and self._replace_stale_baseline():
            self.search()
        return self._best_for_the_sharers_too(self._best)

    def _best_for_the_sharers_too(self, best: Trial) -> Trial:
        """They may gain more from another number of workers than this loop loses."""
        if not self._sharers or best.baseline or not uses_processes(best.settings):
            return best

        def seconds(row: Trial) -> float:
            beside = seconds_beside(self.model, self._sharers, row.settings["num_workers"])
            return (row.seconds_per_batch or math.inf) + beside

        candidate, own = self.model.candidate(best.settings), best.settings["num_workers"]
        wanted = max(one.knee for one in self._sharers)
        at_best = (best.seconds_per_batch or 0) + seconds_beside(self.model, self._sharers, wanted)
        if wanted > own and intervals.SMALLEST_GAIN * at_best < seconds(best):
            self._add_row(candidate.changed({"num_workers": wanted}), may_prune=False)
        alike = [
            row
            for row in self.ranked()
            if row.settings == candidate.changed({"num_workers": row.settings["num_workers"]}).in_force
            and (row is best or self._gain(row) >= intervals.WORTH_AN_EDIT)
        ]
        fastest = min(map(seconds, alike))
        return next(row for row in (best, *alike) if seconds(row) <= intervals.SMALLEST_GAIN * fastest)

    def time_as_it_is(self, rows: int) -> None:
        """Makes sure of that many further rows, as far as that takes no start."""
        for _ in range(rows - len(self.as_it_is)):
            if self.timer.is_up and self.job.seconds_left > 0:
                row = self.timer.time("Timing", self.model.candidate(), STEADY_ONLY)
                self.as_it_is += [row] if row.seconds_per_batch else []

    def allows(self, candidate: Candidate) -> bool:
        has_failed = any(row.settings == candidate.in_force and row.status == "failed" for row in self.rows)
        is_dangerous = any(hazard.applies(candidate.settings) for hazard in self.hazards)
        return not (has_failed or is_dangerous or obstacle(self.model, candidate))

    def reject(self, hazard: Hazard) -> None:
        assert self._pick is not None
        row, self._pick, self._was_rejected = self._pick.row, None, True
        self.rule_out(row, hazard)

    def run_out(self) -> None:
        assert self._pick is not None
        self._pick.run_out()
        self._pick.advice = None
        self._explain(self._pick)

    def finish(self, proof: Proof) -> bool:
        """Returns whether the pick is now advised."""
        pick = self._pick
        assert pick is not None
        if pick.advice is None:
            pick.finish(proof)
            self._conclude(pick)
        return pick.advice is not None

    def _conclude(self, pick: Confirmation) -> None:
        if pick.hazard:
            self.reject(pick.hazard)
        elif pick.row.status != "ok":
            self._pick = None
        else:
            pick.conclude()
            if pick.advice:
                pick.advice.verify += filter(None, [self._what_was_passed_over(pick.row)])
            else:
                self._explain(pick)

    def _explain(self, pick: Confirmation) -> None:
        withheld = None
        if pick.ran_out and self._gain(pick.row) >= intervals.WORTH_AN_EDIT:
            self.job.result.unconfirmed = Unconfirmed(
                settings=pick.candidate.changes,
                speedup=self._gain(pick.row),
                is_rehearsed=pick.proof is not None,
            )
        else:
            withheld = self._why_unchecked() or self._why_withheld()
        self.give_up(" ".join(filter(None, (withheld, pick.why_not(some_were_withheld=bool(withheld))))))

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
                "data unchecked. They need loaderdoctor at training time. To try them: --executor thread "
                f"--workers {threads.settings['num_workers']}."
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
        with_workers = [row for row in self.rows[1:] if uses_processes(row.settings)]
        if with_workers and all(row.because is Reason.OBSTACLE for row in with_workers):
            return f"Other workers could not be tried. {with_workers[0].reason}"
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
        if self._workers is not None:
            self._add_row(self.model.candidate({"num_workers": self._workers}), may_prune=False)
        for stage in stages(self.model, self.job.config, self.job.sees_the_epochs):
            for candidate in stage(candidates.Search(self.model, self._usable, self._is_brief, self._weight)):
                self._add_row(candidate, may_prune=True)
            self._settle_close_calls()

    def _settle_close_calls(self) -> None:
        """The best row owes its place partly to luck, so both are timed anew and the new figures stand."""
        while not self.job.config.exhaustive and len(self._rematched) < _REMATCHES:
            rival = candidates.close_call(self.model, self._usable)
            if rival is None or rival.settings in self._rematched or self._is_over:
                return
            self._rematched.append(rival.settings)
            for row in (rival, self._best):
                again = self.try_candidate(self.model.candidate(row.settings))
                if again.seconds_per_batch and row.data is None:
                    again.predicted_seconds_per_batch = row.predicted_seconds_per_batch
                    self.rows[self.rows.index(row)] = again

    def _add_row(self, candidate: Candidate, may_prune: bool) -> None:
        is_new = all(row.settings != candidate.in_force for row in self.rows)
        if is_new and self._has_its_workers(candidate.settings):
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
        if candidate.changes.keys() & NOT_UNDONE and not self._has_left_the_script_as_it_is:
            spare = self.job.seconds_left - self.timer.seconds_for(candidate) - self._reserve(self._best)
            if spare > intervals.PAIRS_APART * self.timer.seconds_for(self.model.candidate()):
                self.time_as_it_is(intervals.PAIRS_APART)  # Afterwards, each such trial would take a start.
            self._has_left_the_script_as_it_is = True
        return self.timer.time("Trying", candidate, pruning.steady_pace(self.model, self._best))

    def _why_skip(self, candidate: Candidate, may_prune: bool) -> Why | None:
        if text := obstacle(self.model, candidate):
            return Why(Reason.OBSTACLE, text)
        if may_prune and (text := known_to_start_slowly(candidate.settings, self.rows)):
            return Why(Reason.SLOW_START, text)
        is_of_a_fix = self.job.version is not None
        if may_prune and (
            text := pruning.why_it_cannot_win(self.model, candidate, self._best, self.rows, is_of_a_fix)
        ):
            return Why(Reason.CANNOT_WIN, text)
        if may_prune and self._is_over and not self._is_worth_a_start(candidate):
            return Why(Reason.CANNOT_WIN, "It would take another start, and is not predicted to gain much.")
        if self.job.seconds_left < self.timer.seconds_for(candidate) + self._reserve(self._best):
            return Why(Reason.BUDGET, "The budget has no room for it.")
        return None

    def _is_worth_a_start(self, candidate: Candidate) -> bool:
        best = self.model.candidate(self._best.settings)
        now, then = (pruning.expected_seconds(self.model, one) for one in (best, candidate))
        if now is None or then is None:  # Nothing is predicted for a pool.
            return True
        counts = (row.settings["num_workers"] for row in self.rows if row.seconds_per_batch)
        return now >= CLEAR_WIN * then and not (
            self._is_brief and candidate.settings["num_workers"] in counts
        )

    def _reserve(self, best: Trial) -> float:
        """Time to check and confirm a winner, once there is one."""
        if best.baseline:
            return 0
        sides, seconds_for = (
            (self.model.candidate(), self.model.candidate(best.settings)),
            self.timer.seconds_for,
        )
        pair, fresh_pair = (sum(seconds_for(side, fresh) for side in sides) for fresh in (False, True))
        # The rehearsal's two runs take about as long as a fresh pair, and the fix is then timed once.
        return intervals.MIN_PAIRS * pair + fresh_pair + (self.job.config.confirm * fresh_pair or pair / 2)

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
        self.rows[:] = [row for row in self.rows if row.because not in (Reason.CANNOT_WIN, Reason.SLOW_START)]
