"""One patch of cures and settings: proves it, times it against the script as it is, and words its advice."""

from loaderdoctor.fix.cured_script import cured_script
from loaderdoctor.fix.edits import edits_for
from loaderdoctor.job import Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.ranking import handicaps
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.cures import CureTrial
from loaderdoctor.record.result import Edit, Recommendation, Result, Trial
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.units import size
from loaderdoctor.search.curing.cured import Cured, NotKept, timed, uncured_pace
from loaderdoctor.search.curing.other_loaders import settings_once_cured
from loaderdoctor.search.curing.outlook import best_settings
from loaderdoctor.search.curing.pairs import Pairs
from loaderdoctor.search.joined_advice import Advised
from loaderdoctor.search.loaders import Loaders, settings_of
from loaderdoctor.search.sharing import seconds_beside
from loaderdoctor.search.side_effects import side_effects
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_MOST_RETUNINGS = 2
_CLEAR_SAVING = 10e6  # bytes in each worker


def worth_a_change(
    cured: Cured, model: Model, ranked: list[Trial], uncured: list[Trial], sharers: list[Model]
) -> Trial | None:
    """Returns the cured code's best row over the whole run, if it clearly beats the patch as it stands."""
    handicap, original = handicaps(model, ranked), cured.original

    def pace(row: Trial) -> float:
        first = uncured_pace(original, uncured, row.settings)
        beside = seconds_beside(original, sharers, row.settings["num_workers"], cured.fetch_left)
        return cured.over_the_run(timed(row) * handicap(row), first) + beside

    plain = [row for row in ranked if row.baseline or cured.suits(row.settings)]
    best = next(row for row in plain if pace(row) <= intervals.SMALLEST_GAIN * min(map(pace, plain)))
    as_it_stands = next(row for row in ranked if row.baseline)
    return best if pace(as_it_stands) >= intervals.WORTH_AN_EDIT * pace(best) else None


class CuredPatch:
    """Raises `NotKept` wherever it turns out to be of no use."""

    def __init__(
        self, job: Job, loaders: Loaders, prover: Prover, cured: Cured, records: list[CureTrial]
    ) -> None:
        self._job, self._loaders, self._prover = job, loaders, prover
        self._cured, self._model, self.records = cured, cured.original, records
        self._memory_saved = 0
        self._others: dict[str, Settings] = {}
        self._cured_rows: list[Trial] = []
        self._time(*self._prove())
        before, after = self._pairs.times[0]
        if before / after > self._by_settings()[0]:  # The settings alone will hardly need their proof.
            job.keep_nothing_back()
        if cured.is_for_memory:
            self._pairs.take_the_first()
            self._memory_saved = self._saved_memory()
        self._retune()
        self._pairs.take_the_first()

    def _beside(self, candidate: Candidate) -> dict[str, Settings]:
        """Returns the settings of the other loaders. One that shares the number of workers follows that."""
        loaders, count = self._loaders, candidate.settings["num_workers"]
        found = settings_of(
            [
                pick
                for pick in loaders.picks()
                if pick.model is not self._model
                and (pick.model not in loaders.sharers or pick.candidate.settings["num_workers"] == count)
            ]
        )
        for sweep in (one for one in loaders.sweeps if one.model in loaders.unsearched):
            follows = sweep.model in loaders.sharers and "num_workers" in candidate.changes
            if changes := settings_once_cured(self._cured, sweep, count if follows else None):
                found[sweep.model.loader.key] = changes
        for model in (one.original for one in self._cured.others if one.needs_no_workers):
            if model.settings["num_workers"] or (count and model in loaders.sharers):
                found[model.loader.key] = {"executor": "inline", "num_workers": 0}
            else:
                found.pop(model.loader.key, None)
        return found

    def _try(self, candidate: Candidate) -> Proof:
        return self._prover.prove(self._model, candidate, self._beside(candidate), self._cured.rewrites)

    def _prove(self) -> tuple[Candidate, Proof, dict[str, Settings]]:
        """Cures and settings together, in one start. Only if that shows a difference are they taken apart."""
        own, candidate = self._model.candidate(), best_settings(self._loaders, self._cured)
        others = self._beside(candidate)
        cures = [f"{one.summary[0].lower()}{one.summary[1:]}" for one in self._cured.proposals]
        self._prover.likely_fix = f"{', '.join(cures)}; {candidate}"
        together = self._try(candidate) if candidate.changes or others else None
        if together and together.is_exact:
            return candidate, together, others
        alone = self._prover.prove_cures(self._model, self._cured.rewrites)
        if alone.hazard:
            raise NotKept(alone.hazard.reason)
        if together and together.hazard:
            self._loaders.settle()  # That finds which of the settings are safe.
            failed, candidate = (candidate, others), best_settings(self._loaders, self._cured)
            others = self._beside(candidate)
            is_new = (candidate, others) != failed and (candidate.changes or others)
            together = self._try(candidate) if is_new else None
        return (candidate, together, others) if together and not together.hazard else (own, alone, {})

    def _time(self, candidate: Candidate, proof: Proof, others: dict[str, Settings]) -> None:
        self._candidate, self.proof, self._others = candidate, proof, others
        self._pairs = Pairs(self._loaders.tuned, self._cured, candidate, proof)
        self._pairs.add()

    def _saved_memory(self) -> int:
        before, after = (
            max((worker.private_memory or 0 for worker in model.baseline.workers), default=0)
            for model in (self._model, self._pairs.watched_model)
        )
        if before - after < _CLEAR_SAVING:
            raise NotKept("It saved no clear amount of memory.")
        return int((before - after) * self._model.settings["num_workers"] * self._model.baseline.ranks)

    def _retune(self) -> None:
        """The settings were only predicted. If the loop still waits, others are timed on the cured code."""
        model, row = self._pairs.later_model, self._pairs.later_row.model_copy(update={"baseline": True})
        # Where little is left to gain, the best of several rows would owe its place to luck.
        if model.baseline.wait_share + model.step_slowdown < 1 - 1 / intervals.WORTH_AN_EDIT:
            return
        own = Result(verdict=model.verdict, machine=model.machine, baseline=model.baseline)
        own.trials = self._cured_rows = [row]
        sweep = Sweep(self._pairs.later_job.beside(own, keeps_notes=False), model, is_brief=True)
        sweep.hazards += self._loaders.tuned.hazards
        for _ in range(_MOST_RETUNINGS):
            sweep.search()
            if (best := self._worth_a_change(model, sweep.ranked())) is None:
                return
            if self._job.seconds_left < self._seconds_for_another(sweep):
                return  # What has been proved must not be lost for it.
            if not self._wins_again(sweep, best):
                return
            candidate = self._model.candidate(best.settings)
            if (proof := self._try(candidate)).hazard is None:
                self._time(candidate, proof, self._beside(candidate))
                return
            sweep.rule_out(best, proof.hazard)

    def _worth_a_change(self, model: Model, ranked: list[Trial]) -> Trial | None:
        sharers = self._cured.that_follow(self._loaders.sharers)
        return worth_a_change(self._cured, model, ranked, self._loaders.tuned.rows, sharers)

    def _wins_again(self, sweep: Sweep, best: Trial) -> bool:
        """The best of several rows owes its place partly to luck, and a change costs a start."""
        model = sweep.model
        rival, as_it_stands = (
            sweep.timer.time("Confirming the cure, with", one, STEADY_ONLY)
            for one in (model.candidate(best.settings), model.candidate())
        )
        as_it_stands.baseline = True
        are_timed = bool(rival.seconds_per_batch and as_it_stands.seconds_per_batch)
        return are_timed and self._worth_a_change(model, [rival, as_it_stands]) is rival

    def _seconds_for_another(self, sweep: Sweep) -> float:
        """A second pair, its rehearsal, a new start if that fails, and each loop's cold and warm trials."""
        trials = 2 + 2 * intervals.PAIRS_APART * len(self._loaders.sweeps)
        return 2 * self._prover.seconds_to_prove_another + trials * sweep.timer.seconds_for(
            sweep.model.candidate()
        )

    def _by_settings(self) -> tuple[float, Settings]:
        """Returns the gain of the best settings alone, as far as they have been proved, and their changes."""
        pick = next((one for one in self._loaders.picks() if one.model is self._model), None)
        return (pick.gain, pick.candidate.changes) if pick else (1, {})

    def advise(self) -> Advised:
        by_settings, changes = self._by_settings()
        measured = self._pairs.until_clear(by_settings, changes)
        advice = self._advice(self._model, self._candidate, self._pairs, measured)
        advice.edits[:0] = [
            Edit(instruction=one.summary, code="", location=one.location)
            for one in self._cured.of_all_loaders
        ]
        advice.verify[:0] = [
            *self.proof.caveats,
            *(line for one in self._cured.of_all_loaders for line in one.caveats),
            *self._pairs.caveats(),
        ]
        advice.cures = list(dict.fromkeys(one.id for one in self.records))
        advice.settings_speedup, advice.memory_saved = by_settings, self._memory_saved or None
        assert self.proof.fix is not None
        advice.cured_script = cured_script(self.proof.fix.version, self.proof.keys)
        advised = [(self._model, advice), *filter(None, (self._of(one) for one, _ in self._loaders.others))]
        self._record(advice)
        return advised

    def _advice(
        self, model: Model, candidate: Candidate, pairs: Pairs, measured: intervals.Speedup
    ) -> Recommendation:
        return Recommendation(
            settings=candidate.changes,
            speedup=measured.ratio,
            interval=(measured.low, measured.high),
            pairs=len(pairs.times),
            data=self.proof.verdict or "identical",
            verify=side_effects(model, candidate.changes),
            timeline=pairs.timeline,
            edits=edits_for(model, candidate),
        )

    def _of(self, sweep: Sweep) -> tuple[Model, Recommendation] | None:
        """Times another loop under the patch, if that reaches its settings or its code."""
        model, key = sweep.model, sweep.model.loader.key
        if model.loader.trains:  # Its gain is part of the tuned loop's.
            changes = self._others.get(key, {})
            edits = edits_for(model, model.candidate(changes))
            advice = Recommendation(settings=changes, speedup=1, interval=(1, 1), edits=edits)
            return (model, advice) if changes else None
        changes = {**self._others.get(key, {}), **self.proof.reached.get(key, {})}
        is_cured = self._cured.fetch_left(model) < 1
        if not (changes or is_cured) or self.proof.patched(model.loader) is None:
            return None
        candidate = model.candidate(changes)
        cured = self._cured.of(model)
        pairs = Pairs(sweep, cured, candidate, self.proof, first=intervals.MIN_PAIRS)
        try:
            pairs.take_the_first()
        except OutOfBudget:  # Its data has been proved, and the tuned loop's gain stands.
            self._job.note(f"The budget ran out before {model.loader.name} was timed with the fix.")
            return None
        advice = self._advice(model, candidate, pairs, pairs.speedup)
        if cured.original is model and cured.cache_bytes:
            advice.verify.append(
                f"The cache of {model.loader.name} grows to about {size(cured.cache_bytes)}."
            )
        return model, advice

    def _record(self, advice: Recommendation) -> None:
        result, pairs = self._job.result, self._pairs
        row = pairs.later_row.model_copy(update={"cures": advice.cures, "live": False})
        row.seconds_per_batch = pairs.seconds_per_batch
        row.wait_share = max(0, 1 - (row.step_seconds or 0) / row.seconds_per_batch)
        row.data, row.confirmations = self.proof.verdict, pairs.times
        result.trials.append(row)
        result.cured_trials = self._cured_rows
        for record, proposal in zip(self.records, self._cured.of_all_loaders, strict=True):
            record.left_out_because, record.compared = None, self.proof.compared
            record.memory_saved = self._memory_saved if proposal.is_for_memory else None
            if len(self.records) == 1 and not self._candidate.changes:
                record.speedup = advice.speedup
