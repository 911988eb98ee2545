"""Surveys the dataset's code, and tries the cures that suit it."""

from loaderdoctor.cures import CURES
from loaderdoctor.cures.cure import Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.job import OUT_OF_BUDGET, Job, NoMoreRuns
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.measure.trials import why_it_failed
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.cures import CureTrial
from loaderdoctor.record.result import Recommendation
from loaderdoctor.search.curing.confirmation import confirm
from loaderdoctor.search.curing.cured import Cured, NotKept, add_cure
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.proof import OutOfBudget, Proof, Prover

_MOST_TRIED, _MOST_FAILURES = 5, 2  # in all, and of one cure
_WORTH_TELLING = 0.2  # of a sample's time


def cure_the_code(job: Job, model: Model, prover: Prover) -> tuple[Recommendation, Proof] | None:
    """After the settings have been swept. What it returns takes the place of their advice."""
    rows, found = job.result.cures, None
    try:
        if survey := _survey(job, model):
            cured = _choose(job, survey, prover, Cured.not_yet(job, model))
            found = confirm(job, model, prover, cured) if cured.proposals else None
            if not rows:
                job.note(f"No cure fits the dataset's code, as seen on {survey.found.samples} samples.")
    except NotKept as reason:
        _leave_all_out(rows, str(reason))
    except OutOfBudget:
        job.note(f"Cures of the dataset's code were not tried to the end. {OUT_OF_BUDGET}")
        _leave_all_out(rows, "The budget ran out.")
    except (NoMoreRuns, OwnFault, UsageError):
        raise
    except Exception as fault:  # code that the analysis did not foresee must not cost the settings' advice
        job.note(f"No cure is advised, because of a fault in loaderdoctor: {type(fault).__name__}.")
        _leave_all_out(rows, "A fault in loaderdoctor stopped the cures.")
    job.save()
    return found


def _leave_all_out(rows: list[CureTrial], reason: str) -> None:
    for row in rows:
        row.left_out_because = row.left_out_because or reason


def _survey(job: Job, model: Model) -> Survey | None:
    plan = Timer(job, model).plan(model.candidate(), live=False)._replace(surveys=True)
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


def _choose(job: Job, survey: Survey, prover: Prover, cured: Cured) -> Cured:
    """Each is tried on top of those that were kept."""
    tried, unsafe = 0, []
    for cure in CURES:
        failed: list[Proposal] = []
        for proposal in cure.propose(survey):
            if tried >= _MOST_TRIED or len(failed) >= _MOST_FAILURES:
                break
            if not cured.has_room_for(proposal, survey) or any(
                _is_twin(proposal, one, survey) for one in failed
            ):
                continue
            row = CureTrial(
                id=cure.id, summary=proposal.summary, answers=list(cure.findings), location=proposal.location
            )
            row.left_out_because, row.cache_bytes = proposal.left_out_because, proposal.cache_bytes
            if proposal.write is None:
                unsafe.append((proposal, row))
                continue
            tried += 1
            job.result.cures.append(row)
            try:
                cured = add_cure(job, prover, cured, proposal, row)
            except NotKept as reason:
                row.left_out_because = str(reason)
                failed.append(proposal)
    told: list[Proposal] = []
    for proposal, row in unsafe:
        is_new = cured.has_room_for(proposal, survey) and not any(
            _is_twin(proposal, one, survey) for one in told
        )
        if is_new and (proposal.is_for_memory or proposal.share >= _WORTH_TELLING):
            job.result.cures.append(row)
            told.append(proposal)
    return cured


def _is_twin(one: Proposal, other: Proposal, survey: Survey) -> bool:
    return survey.overlap(one.covers, other.covers) or not (one.covers or other.covers)
