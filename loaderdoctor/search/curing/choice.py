"""Surveys the dataset's code, and tries the cures that suit it."""

from typing import NamedTuple

from loaderdoctor.cures import CURES
from loaderdoctor.cures.cure import Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.job import OUT_OF_BUDGET, Job, NoMoreRuns
from loaderdoctor.measure.intervals import MIN_PAIRS, PAIRS_APART, WORTH_AN_EDIT
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.measure.trials import why_it_failed
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import SURVEY
from loaderdoctor.record.cures import CureTrial
from loaderdoctor.search.curing.cured import Cured, NotKept
from loaderdoctor.search.curing.cured_patch import CuredPatch
from loaderdoctor.search.curing.outlook import best_settings, expected_seconds
from loaderdoctor.search.joined_advice import Advised
from loaderdoctor.search.loaders import Loaders
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_MOST_PATCHES = 3
_WORTH_TELLING = 0.2  # of a sample's time
_NOT_TOGETHER = "The patch that held it with another cure was of no use."


class Offer(NamedTuple):
    proposal: Proposal
    record: CureTrial


def cure_the_code(job: Job, loaders: Loaders, prover: Prover) -> tuple[Advised, Proof] | None:
    """What it returns takes the place of the advice for settings alone."""
    records, found, why_not = job.result.cures, None, ""
    try:
        if survey := _survey(job, loaders.tuned):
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


def _survey(job: Job, sweep: Sweep) -> Survey | None:
    model = sweep.model
    plan = sweep.timer.plan(model.candidate(), live=False)._replace(mode=SURVEY, stays=True, stall_seconds=0)
    patience = 3 * (model.baseline.setup_seconds or 0) + job.config.hang_timeout
    recording = job.run("Looking for a cure in the dataset's code", plan, patience)
    job.progress.end("done")
    for found in recording.of(events.Surveyed):
        return Survey(found, model, (one.id for one in job.result.findings if not one.loop_key))
    errors, why = (
        [last_error(one.error) for one in recording.of(events.SurveyFailed)],
        why_it_failed(recording),
    )
    reason = errors[0] if errors else why.text if why else "It took too long."
    job.note(f"loaderdoctor could not look into the dataset's code, so it tried no cure: {reason}")
    return None


class _Curing:
    def __init__(self, job: Job, loaders: Loaders, prover: Prover, survey: Survey) -> None:
        self._job, self._loaders, self._prover, self._survey = job, loaders, prover, survey
        self._offers = [
            Offer(
                proposal,
                CureTrial(
                    id=cure.id,
                    summary=proposal.summary,
                    answers=list(cure.findings),
                    location=proposal.location,
                    left_out_because=proposal.left_out_because,
                    cache_bytes=proposal.cache_bytes,
                ),
            )
            for cure in CURES
            for proposal in cure.propose(survey)
        ]
        self._failed: list[Offer] = []
        self._kept = Cured(survey.model)

    def best(self) -> tuple[Advised, Proof] | None:
        try:
            return self._best() if any(one.proposal.write for one in self._offers) else None
        finally:
            self._tell_of_the_unsafe()

    def _best(self) -> tuple[Advised, Proof] | None:
        loaders = self._loaders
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
            records, patch = [one.record for one in offers], None
            self._job.result.cures += [one for one in records if not _is_among(one, self._job.result.cures)]
            try:
                patch = CuredPatch(self._job, loaders, self._prover, cured, records)
                advised, self._kept = patch.advise(), cured
                return advised, patch.proof
            except NotKept as reason:
                beaten += [(patch, cured)] if patch else []
                is_alone = patch is None and len(offers) > 1  # Either of them may be at fault.
                self._failed += [] if is_alone else offers
                for record in records:
                    record.left_out_because = _NOT_TOGETHER if is_alone else str(reason)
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
        cured, offers = Cured(self._survey.model), list[Offer]()
        for offer in self._offers:
            proposal = offer.proposal
            has_failed = any(
                one.record.id == offer.record.id and self._are_twins(one, offer) for one in self._failed
            )
            if has_failed or proposal.write is None or not cured.has_room_for(proposal, self._survey):
                continue
            if not offers or (not is_alone and (proposal.is_for_memory or self._adds_much(cured, proposal))):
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
        return self._survey.overlap(ours, theirs) or not (ours or theirs)

    def _tell_of_the_unsafe(self) -> None:
        told: list[Offer] = []
        for offer in self._offers:
            proposal = offer.proposal
            matters = proposal.write is None and (proposal.is_for_memory or proposal.share >= _WORTH_TELLING)
            is_new = matters and not any(self._are_twins(one, offer) for one in told)
            if is_new and self._kept.has_room_for(proposal, self._survey):
                told.append(offer)
        self._job.result.cures += [one.record for one in told]


def _is_among(record: CureTrial, records: list[CureTrial]) -> bool:
    return any(record is one for one in records)
