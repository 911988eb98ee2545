"""A choice of cures, and what the model expects of it before it has run."""

import math
from dataclasses import dataclass, replace
from statistics import median

from loaderdoctor.cures.cure import Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Rewrite
from loaderdoctor.measure.ranking import EXTRAS
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Reason, Trial
from loaderdoctor.record.settings import Settings
from loaderdoctor.verify.proof import OutOfBudget


class NotKept(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Cured:
    original: Model
    proposals: tuple[Proposal, ...] = ()
    others: tuple["Cured", ...] = ()  # for other loaders, each at its own call
    needs_no_workers: bool = False  # of another loader, which is quicker without them once it is cured
    with_collating: bool = False  # The proposals' shares are of the whole fetch.

    def plus(self, proposal: Proposal) -> "Cured":
        return replace(self, proposals=(*self.proposals, proposal))

    def beside(self, other: "Cured") -> "Cured":
        return replace(self, others=(*self.others, other))

    def of(self, model: Model) -> "Cured":
        """Returns the cures that reach another loop."""
        shared = self if self._left_by_its_own(model, True) < 1 else Cured(self.original)
        return next((one for one in self.others if one.original is model), shared)

    def that_follow(self, sharers: list[Model]) -> list[Model]:
        """Returns those of the loops that will still get the tuned loader's number of workers."""
        return [one for one in sharers if not self.of(one).needs_no_workers]

    @property
    def of_all_loaders(self) -> list[Proposal]:
        return [one for cured in (self, *self.others) for one in cured.proposals]

    @property
    def rewrites(self) -> list[Rewrite]:
        return [one.write for one in self.of_all_loaders if one.write]

    @property
    def cache_bytes(self) -> int:
        return sum(one.cache_bytes or 0 for one in self.proposals)

    @property
    def is_for_memory(self) -> bool:
        return any(one.is_for_memory for one in self.proposals)

    def has_room_for(self, proposal: Proposal, survey: Survey) -> bool:
        if any(survey.overlap(proposal.covers, one.covers) for one in self.proposals):
            return False
        both = (*self.proposals, proposal)
        if any(one.hides_waiting for one in both) and sum(one.needs_a_helper for one in both) > 1:
            return False
        if proposal.is_for_memory or not self.original.waits:
            return proposal.is_for_memory
        left = 1 - sum(one.share for one in self.proposals if one.cache_bytes is None)
        is_worth_a_cache = not self.cache_bytes and (bool(proposal.covers) or left > 0.2)
        return proposal.cache_bytes is None or is_worth_a_cache

    def suits(self, settings: Settings) -> bool:
        """Threads are never advised unasked. A cure for the workers' memory is no use without workers."""
        executor = settings["executor"]
        return bool(executor == "process" or (executor == "inline" and not self.is_for_memory))

    def fetch_left(self, model: Model, is_warm: bool = True) -> float:
        """Returns the share of that loop's fetch that remains."""
        return math.prod(one._left_by_its_own(model, is_warm) for one in (self, *self.others))

    def _left_by_its_own(self, model: Model, is_warm: bool) -> float:
        """A wrapped dataset serves one loader only."""
        is_tuned = model is self.original
        if not (is_tuned or model.loader.fetches_as(self.original.loader)):
            return 1
        serving = (
            one for one in self.proposals if (is_tuned or one.covers) and (is_warm or not one.cache_bytes)
        )
        surveyed = 1 if self.with_collating else model.baseline.read.wall / model.fetch_wall
        return 1 - min(1, sum(one.share for one in serving)) * surveyed

    def predict(self, model: Model, settings: Settings) -> float:
        """Returns the seconds that a batch of that loop will take, over the whole run."""
        candidate = model.candidate(settings)
        later, first = (
            model.predict_cheaper(candidate, self.fetch_left(model, warm)) for warm in (True, False)
        )
        return self.of(model).over_the_run(later, first)

    def over_the_run(self, later: float, first: float) -> float:
        """Seconds a batch. The first epoch fills a cache, and gains nothing from it."""
        epochs = self.original.baseline.horizon.epochs
        return (first + (epochs - 1) * self.once_filled(later, first)) / epochs if self.cache_bytes else later

    def once_filled(self, found: float, made: float) -> float:
        """Seconds a batch, from those with every sample found in the cache, and with every sample made."""
        kept = min((one.kept_share for one in self.proposals), default=1)
        return kept * found + (1 - kept) * made


def timed(row: Trial) -> float:
    if row.because is Reason.BUDGET:
        raise OutOfBudget
    if row.seconds_per_batch is None:
        raise NotKept(f"It could not be timed. {row.reason}")
    return row.seconds_per_batch


def uncured_pace(model: Model, trials: list[Trial], settings: Settings) -> float:
    """Seconds a batch in the epoch that fills a cache. An extra must earn its place in the later ones."""
    plain = model.candidate(settings).without(*EXTRAS)
    seen = [row.seconds_per_batch for row in trials if row.settings == plain.in_force]
    if not plain.changes:  # its first run is often the slowest of all, which would flatter every change
        seen += [before for row in trials for before, _ in row.confirmations]
    return median(filter(None, seen)) if any(seen) else model.predict(plain).seconds_per_batch
