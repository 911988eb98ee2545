"""The settings of all the loaders that matter: each is searched in turn, and one fix holds them all."""

from loaderdoctor.job import OUT_OF_BUDGET, Job
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.result import OtherLoop, Result
from loaderdoctor.record.settings import Settings
from loaderdoctor.search.confirmation import Confirmation
from loaderdoctor.search.sharing import sharers_of
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_STARTS_TO_SETTLE = 3  # That is one rehearsal, which is longer than a trial, and the fix's timed run.
_LISTED_VALUES = "The values that you listed were tried on the tuned loader only."
_COSTS_LITTLE = "It costs the run too little for a search of its own."


def settings_of(picks: list[Confirmation]) -> dict[str, Settings]:
    return {one.model.loader.key: one.candidate.changes for one in picks}


class Loaders:
    def __init__(self, job: Job, model: Model, prover: Prover) -> None:
        self._job, self._prover = job, prover
        self.sharers = sharers_of(job, model)
        self.tuned = Sweep(job, model, self.sharers)
        self.tuned.as_it_is += job.as_it_is
        self.others = [(self._beside(model, other), other) for model, other in Model.of_others(job.result)]
        # Where two loaders feed one loop, the gain of each shows only on top of the other's.
        feeds_one_loop = any(sweep.model.loader.trains for sweep, _ in self.others)
        self.go_together = model.loader.traits.has_dataset and not feeds_one_loop
        self.rows_as_it_is = 0  # that each other loop is to have, for a later comparison
        self.unsearched: list[Model] = []  # A cure is to settle their workers, so a search would be wasted.
        self.proof: Proof | None = None  # of all the advice
        self._failed: dict[tuple[Confirmation, ...], Proof] = {}
        self._is_settled = False

    def _beside(self, model: Model, other: OtherLoop) -> Sweep:
        own = Result(verdict=model.verdict, machine=model.machine, baseline=other.baseline)
        own.trials = other.trials
        sweep = Sweep(self._job.beside(own), model, is_brief=True)
        if self._job.config.has_axes:
            sweep.give_up(_LISTED_VALUES)
        elif other.is_minor:  # It is taken up again if it has to follow the tuned loader's workers.
            sweep.give_up(_COSTS_LITTLE)
        return sweep

    @property
    def sweeps(self) -> list[Sweep]:
        return [self.tuned, *(sweep for sweep, _ in self.others)]

    def picks(self, loaders: int | None = None) -> list[Confirmation]:
        """Returns the best settings of the first so many, each found with the earlier ones in force."""
        found: list[Confirmation] = []
        for sweep in self.sweeps[:loaders]:
            if sweep is not self.tuned:
                self._turn_to(sweep, found)
            if sweep.model not in self.unsearched and (pick := sweep.pick()):
                found.append(pick)
            if sweep is not self.tuned:
                sweep.time_as_it_is(self.rows_as_it_is)
        return found

    def _turn_to(self, sweep: Sweep, earlier: list[Confirmation]) -> None:
        job, model = sweep.job, sweep.model
        job.advised = settings_of(earlier)
        if model in self.sharers:
            counts = (
                one.candidate.changes.get("num_workers") for one in earlier if one.model is self.tuned.model
            )
            sweep.follow(self.tuned, next(counts, None))
        if not model.loader.trains:
            gain = next((one.gain for one in earlier if one.model is self.tuned.model), 1)
            sweep.weigh_against((self.tuned.model.loader.run_share or 0) / gain)
        if not sweep.is_open or model in self.unsearched:
            return
        if job.seconds_left <= 0:
            sweep.give_up(OUT_OF_BUDGET)
            return
        job.progress.begin(f"Turning to {model.loader.name}")
        job.progress.end("its loader costs the run too")
        # The first run may have sampled this loop's stacks, and the earlier advice may have sped it up.
        if len(sweep.rows) == 1 and (not sweep.timer.is_dear or (model.loader.trains and job.others)):
            again = sweep.timer.time("Timing", model.candidate(), STEADY_ONLY)
            if again.seconds_per_batch:
                again.baseline, sweep.rows[0] = True, again
                sweep.as_it_is.append(again)

    def seconds_to_settle(self) -> float:
        """About what it takes to rehearse and time the settings alone, if there are any left to prove."""
        picks = [] if self._is_settled else self.picks()
        timer, own = self.tuned.timer, self.tuned.model.candidate()
        return _STARTS_TO_SETTLE * timer.seconds_for(own, fresh=True) if picks else 0

    def settle(self) -> list[Confirmation]:
        """Proves and times one fix, and returns its parts. If it fails, they are proved one at a time."""
        self.unsearched = []
        count, proved = len(self.sweeps) if self.go_together else 1, list[Confirmation]()
        while not self._is_settled:
            picks = self.picks(count)
            if picks and picks != proved:
                try:
                    proof = self._prove(picks)
                except OutOfBudget:
                    self._give_up(picks, proved)
                    break
                if picks[1:] and self._reject_the_blamed([one for one in picks if one not in proved], proof):
                    continue
                if proof.hazard and picks[:-1] not in ([], proved):
                    count = self.sweeps.index(self._sweep_of(picks[-1]))
                elif proof.hazard:
                    self._sweep_of(picks[-1]).reject(proof.hazard)
                elif all(self._sweep_of(one).finish(proof) for one in picks):
                    self.proof, proved = proof, picks
            elif count < len(self.sweeps):
                count += 1
            else:
                break
        self._is_settled = True
        return [sweep.advised for sweep in self.sweeps if sweep.advised]

    def _reject_the_blamed(self, picks: list[Confirmation], proof: Proof) -> bool:
        """Returns whether there were any. That saves the starts which would tell them apart."""
        blamed = [(one, proof.blamed.get(one.model.loader.key)) for one in picks]
        found = [(one, hazard) for one, hazard in blamed if hazard and hazard.applies(one.candidate.settings)]
        for pick, hazard in found:
            self._sweep_of(pick).reject(hazard)
        return bool(found)

    def _sweep_of(self, pick: Confirmation) -> Sweep:
        return next(sweep for sweep in self.sweeps if sweep.model is pick.model)

    def _prove(self, picks: list[Confirmation]) -> Proof:
        *earlier, last = picks
        self._prover.likely_fix = " and ".join(
            f"{one.candidate} for {one.model.loader.name}" for one in picks
        )
        proof = self._failed.get(tuple(picks)) or self._prover.prove(
            last.model, last.candidate, settings_of(earlier)
        )
        if proof.hazard:
            self._failed[tuple(picks)] = proof
        return proof

    def _give_up(self, picks: list[Confirmation], proved: list[Confirmation]) -> None:
        for pick in picks:
            if pick not in proved:
                self._sweep_of(pick).run_out()
