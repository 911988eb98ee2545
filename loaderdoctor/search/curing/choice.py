"""Chooses among the cures that suit the dataset's code, and tries them."""

from loaderdoctor.cures import CURES
from loaderdoctor.cures.cure import WORTH_A_CURE, Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.job import OUT_OF_BUDGET, Job, NoMoreRuns
from loaderdoctor.measure.intervals import MIN_PAIRS, PAIRS_APART, WORTH_AN_EDIT
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.cures import CureTrial
from loaderdoctor.search.curing.cured import Cured, NotKept
from loaderdoctor.search.curing.cured_patch import CuredPatch
from loaderdoctor.search.curing.offers import Offer, offers_for, survey_of
from loaderdoctor.search.curing.other_loaders import Other, survey_the_others, with_the_others
from loaderdoctor.search.curing.outlook import best_settings, expected_seconds
from loaderdoctor.search.joined_advice import Advised
from loaderdoctor.search.loaders import Loaders
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_MOST_PATCHES = 3
_A_LARGE_PART = 0.35  # of a sample's time
_WORTH_TELLING = 0.2  # of a sample's time
_NOT_TOGETHER = "The patch that held it with another cure was of no use."


def cure_the_code(job: Job, loaders: Loaders, prover: Prover) -> tuple[Advised, Proof] | None:
    """What it returns takes the place of the advice for settings alone."""
    records, found, why_not = job.result.cures, None, ""
    try:
        if survey := survey_of(job, loaders.tuned):
            found = _Curing(job, loaders, prover, survey).best()
            if not records:
                job.note(f"No cure fits the dataset's code, as seen on {survey.found.samples} samples.")
    except OutOfBudget:
        job.note(f"Cures of the dataset's code were not tried to the end. {OUT_OF_BUDGET}")
        why_not = "The budget ran out."
    except (NoMoreRuns, OwnFault, UsageError):
        raise
    except Exception as fault:  # code that the analysis did not foresee must not cost the settings' advice
        job.note(f"No cure is advised, because of a fault in loaderdoctor: {type(fault).__name__}.")
        why_not = "A fault in loaderdoctor stopped the cures."
    for record in records if why_not else ():
        record.left_out_because = record.left_out_because or why_not
    job.save()
    return found


class _Curing:
    def __init__(self, job: Job, loaders: Loaders, prover: Prover, survey: Survey) -> None:
        self._job, self._loaders, self._prover, self._survey = job, loaders, prover, survey
        self._offers = offers_for(job, survey, CURES)
        self._others: list[Other] = []
        self._failed: list[Offer] = []
        self._kept = Cured(survey.model)

    def best(self) -> tuple[Advised, Proof] | None:
        try:
            return self._best() if any(map(_may_stand_alone, self._offers)) else None
        finally:
            self._tell_of_the_unsafe()

    def _best(self) -> tuple[Advised, Proof] | None:
        loaders = self._loaders
        self._others = survey_the_others(self._job, loaders)
        loaders.unsearched = [one.model for one in self._others]
        cured = self._choose(is_alone=False)[0]
        loaders.unsearched += [one.model for one, _ in loaders.others if _follows(one.model, cured)]
        # Where cures save much, the settings alone will hardly be advised, and need no pairs of their own.
        if not (loaders.go_together and sum(one.share for one in cured.proposals) >= _A_LARGE_PART):
            loaders.tuned.take_the_pairs()
        loaders.tuned.time_as_it_is(PAIRS_APART)
        loaders.rows_as_it_is = MIN_PAIRS
        if not loaders.go_together:
            loaders.settle()
        with self._job.keeping_back(loaders.seconds_to_settle()):
            return self._first_that_holds()

    def _first_that_holds(self) -> tuple[Advised, Proof] | None:
        loaders, beaten, is_alone = self._loaders, [], False
        for _ in range(_MOST_PATCHES):
            cured, offers = self._choose(is_alone)
            if not offers:
                break
            cured, beside = with_the_others(cured, self._others)
            loaders.unsearched = [one for one in loaders.unsearched if cured.fetch_left(one) < 1]
            records, patch = [one.record for one in (*offers, *beside)], None
            self._job.result.cures += [one for one in records if not _is_among(one, self._job.result.cures)]
            try:
                patch = CuredPatch(self._job, loaders, self._prover, cured, records)
                advised, self._kept = patch.advise(), cured
                return advised, patch.proof
            except NotKept as reason:
                beaten += [(patch, cured)] if patch else []
                is_unclear = patch is None and len(records) > 1  # Any of them may be at fault.
                is_alone, self._others = is_unclear and not beside, []
                self._failed += [] if is_unclear else offers
                for record in records:
                    record.left_out_because = f"{_NOT_TOGETHER} {reason}" if is_unclear else str(reason)
        picks = loaders.picks() if beaten else []
        for patch, cured in beaten if beaten and loaders.settle() != picks else ():
            try:  # The settings that beat it have failed their proof.
                advised, self._kept = patch.advise(), cured
                return advised, patch.proof
            except NotKept as reason:
                for record in patch.records:
                    record.left_out_because = str(reason)
        return None

    def _choose(self, is_alone: bool) -> tuple[Cured, list[Offer]]:
        """A further cure for speed must be expected to add a clear gain to those before it."""
        cured, offers = (
            Cured(self._survey.model, with_collating=self._survey.found.together > 1),
            list[Offer](),
        )
        for offer in self._offers * 2:  # A cure that adds little at first may add much after a later one.
            proposal = offer.proposal
            if any(offer is one for one in offers):
                continue
            has_failed = any(
                one.record.id == offer.record.id and self._are_twins(one, offer) for one in self._failed
            )
            if has_failed or proposal.write is None or not cured.has_room_for(proposal, self._survey):
                continue
            if offers:
                is_taken = not is_alone and (proposal.is_for_memory or self._adds_much(cured, proposal))
            else:
                is_taken = _may_stand_alone(offer)
            if is_taken:
                cured = cured.plus(proposal)
                offers.append(offer)
        return cured, offers

    def _adds_much(self, cured: Cured, proposal: Proposal) -> bool:
        before, after = (
            expected_seconds(self._loaders, one, best_settings(self._loaders, one))
            for one in (cured, cured.plus(proposal))
        )
        return before >= WORTH_AN_EDIT * after

    def _are_twins(self, one: Offer, other: Offer) -> bool:
        ours, theirs = one.proposal.covers, other.proposal.covers
        return self._survey.overlap(ours, theirs) or not (ours or theirs or one.record.id != other.record.id)

    def _tell_of_the_unsafe(self) -> None:
        told: list[Offer] = []
        for offer in self._offers:
            proposal = offer.proposal
            matters = proposal.write is None and (proposal.is_for_memory or proposal.share >= _WORTH_TELLING)
            is_new = matters and not any(self._are_twins(one, offer) for one in told)
            if is_new and self._kept.has_room_for(proposal, self._survey):
                told.append(offer)
        self._job.result.cures += [one.record for one in told]


def _follows(model: Model, cured: Cured) -> bool:
    """Whether another loop runs the code that is cured, so that trials of its old code would mislead."""
    return not model.loader.trains and cured.fetch_left(model) <= 1 - _A_LARGE_PART


def _may_stand_alone(offer: Offer) -> bool:
    proposal = offer.proposal
    return proposal.write is not None and (proposal.is_for_memory or proposal.share >= WORTH_A_CURE)


def _is_among(record: CureTrial, records: list[CureTrial]) -> bool:
    return any(record is one for one in records)
