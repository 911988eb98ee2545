"""Surveys a loader's dataset, and lists the cures that suit it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from loaderdoctor.cures.cure import Cure, Proposal
from loaderdoctor.cures.survey import Survey
from loaderdoctor.job import Job
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.measure.trials import why_it_failed
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import SURVEY, Plan
from loaderdoctor.record.cures import CureTrial
from loaderdoctor.search.sweep import Sweep

_NO_HELPERS = "Its patch would import loaderdoctor, and --no-helpers rules that out."


class Offer(NamedTuple):
    proposal: Proposal
    record: CureTrial


def survey_plan(sweep: Sweep) -> Plan:
    return sweep.timer.plan(sweep.model.candidate(), live=False)._replace(
        mode=SURVEY, stays=True, stall_seconds=0
    )


def survey_of(job: Job, sweep: Sweep) -> Survey | None:
    model = sweep.model
    whose = "the dataset's code" if model.loader.tuned else f"the dataset of {model.loader.name}"
    patience = 3 * (model.baseline.setup_seconds or 0) + job.config.hang_timeout
    recording = job.run(f"Looking for a cure in {whose}", survey_plan(sweep), patience)
    job.progress.end("done")
    for found in recording.of(events.Surveyed):
        return Survey(found, model, (one.id for one in job.result.findings if not one.loop_key))
    errors, why = (
        [last_error(one.error) for one in recording.of(events.SurveyFailed)],
        why_it_failed(recording),
    )
    reason = errors[0] if errors else why.text if why else "It took too long."
    job.note(f"loaderdoctor could not look into {whose}, so it tried no cure: {reason}")
    return None


def offers_for(job: Job, survey: Survey, cures: Sequence[Cure]) -> list[Offer]:
    offers, loader = [], survey.model.loader
    for cure in cures:
        for proposal in cure.propose(survey):
            if proposal.write and proposal.needs_a_helper and not job.config.helpers:
                proposal.write, proposal.left_out_because = None, _NO_HELPERS
            if not loader.tuned:
                summary = f"For {loader.name}, {proposal.summary[0].lower()}{proposal.summary[1:]}"
                proposal = replace(proposal, summary=summary)
            record = CureTrial(
                id=cure.id,
                summary=proposal.summary,
                answers=list(cure.findings) if loader.tuned else [],
                location=proposal.location,
                other_loader=None if loader.tuned else loader.name,
                left_out_because=proposal.left_out_because,
                cache_bytes=proposal.cache_bytes,
            )
            offers.append(Offer(proposal, record))
    return offers
