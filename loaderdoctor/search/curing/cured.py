"""Proves one more cure bit for bit, and measures what it gains."""

from dataclasses import dataclass, replace

from loaderdoctor.cures.cure import Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Rewrite
from loaderdoctor.job import Job
from loaderdoctor.measure.intervals import SMALLEST_GAIN
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.cures import CureTrial
from loaderdoctor.record.result import Reason, Trial
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.units import ratio
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_FAR_SLOWER = 0.7  # in one trial, for a cure that saves memory
_CLEAR_SAVING = 10e6  # bytes in each worker
_CHEAPER_FETCH = 0.6  # then other settings may show a gain that the script's own hide


class NotKept(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Cured:
    """The script with some cures, and with its own settings."""

    original: Model
    model: Model
    row: Trial  # with a cache, of the epochs after the first
    proposals: tuple[Proposal, ...] = ()
    proof: Proof | None = None
    memory_saved: int = 0

    @classmethod
    def not_yet(cls, job: Job, model: Model) -> "Cured":
        return cls(model, model, job.result.trials[0])

    @property
    def rewrites(self) -> list[Rewrite]:
        return [one.write for one in self.proposals if one.write]

    @property
    def cache_bytes(self) -> int:
        return sum(one.cache_bytes or 0 for one in self.proposals)

    def has_room_for(self, proposal: Proposal, survey: Survey) -> bool:
        if any(survey.overlap(proposal.covers, one.covers) for one in self.proposals):
            return False
        if proposal.is_for_memory or not self.proposals:
            return proposal.is_for_memory or self.original.waits
        left = 1 - sum(one.share for one in self.proposals if one.cache_bytes is None)
        is_worth_a_cache = not self.cache_bytes and (bool(proposal.covers) or left > 0.2)
        return self.model.waits and (proposal.cache_bytes is None or is_worth_a_cache)

    def suits(self, settings: Settings) -> bool:
        """Threads are never advised unasked. A cure for the workers' memory is no use without workers."""
        needs_workers = any(one.is_for_memory for one in self.proposals)
        return settings["executor"] == "process" or (settings["executor"] == "inline" and not needs_workers)

    def over_the_run(self, later: float, first: float) -> float:
        """Seconds a batch. The first epoch fills a cache, and gains nothing from it."""
        epochs = self.original.baseline.horizon.epochs
        return (first + (epochs - 1) * later) / epochs if self.cache_bytes else later


def timed(row: Trial) -> float:
    if row.because is Reason.BUDGET:
        raise OutOfBudget
    if row.seconds_per_batch is None:
        raise NotKept(f"It could not be timed. {row.reason}")
    return row.seconds_per_batch


def add_cure(job: Job, prover: Prover, before: Cured, proposal: Proposal, record: CureTrial) -> Cured:
    after, original = replace(before, proposals=(*before.proposals, proposal)), before.original
    proof = prover.prove_cures(original, after.rewrites)
    if proof.hazard or proof.patched is None:
        raise NotKept(proof.hazard.reason if proof.hazard else "The rehearsal did not reach the tuned loop.")
    if after.cache_bytes and not any(one.passes > 1 for one in proof.compared):
        raise NotKept("No second epoch could be rehearsed.")
    timer = Timer(job.with_cache("warm" if after.cache_bytes else ""), original)
    row, hazard = timer.time_the_fix(original.candidate(), proof.patched, True, "Timing the cure, with")
    seconds, (_, loader) = timed(row), proof.patched
    model = timer.last_model(Candidate(loader, {loader.key: original.settings}))
    if hazard or model is None:
        raise NotKept(hazard.reason if hazard else "The tuned loop did not run.")
    model.loader.needs_cuts = loader.needs_cuts
    model.loader.changes_between_epochs = original.loader.changes_between_epochs
    row.baseline, record.compared = True, proof.compared
    was = timed(before.row)
    record.speedup = was / (after.over_the_run(seconds, was) if proposal.cache_bytes else seconds)
    saved = _private_memory(before.model) - _private_memory(model) if proposal.is_for_memory else 0
    if proposal.is_for_memory:
        record.memory_saved = max(0, saved) * original.settings["num_workers"] * original.baseline.ranks
        if saved < _CLEAR_SAVING or record.speedup < _FAR_SLOWER:
            raise NotKept("It saved no clear amount of memory, or cost too much time.")
    elif record.speedup < SMALLEST_GAIN and model.fetch_wall > _CHEAPER_FETCH * before.model.fetch_wall:
        raise NotKept(f"It gained too little: {ratio(record.speedup)}x.")
    return replace(
        after,
        model=model,
        row=row,
        proof=proof,
        memory_saved=before.memory_saved + (record.memory_saved or 0),
    )


def _private_memory(model: Model) -> int:
    return max((worker.private_memory or 0 for worker in model.baseline.workers), default=0)
