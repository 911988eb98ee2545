"""Rehearses the user's own edit, and judges its data."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from loaderdoctor.job import Job, NoMoreRuns
from loaderdoctor.job.diagnose import diagnose
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.proof import Verification
from loaderdoctor.record.result import Reason
from loaderdoctor.record.version import Version
from loaderdoctor.verify.edit_timer import EditTimer
from loaderdoctor.verify.rehearsal import Outcome, Rehearsal

_MOST_SUBJECTS = 4


def check_edit(job: Job, found: Verification, old: Version, new: Version) -> None:
    """`job.result` becomes the profile of the script without the edit."""
    result, job.version, job.goes_on = job.result, old, True
    try:
        with contextlib.suppress(NoMoreRuns):
            diagnose(job, "Watching the script without the edit")
            if model := Model.of(result):
                timer = EditTimer(job, model, old, new)
                timer.time_it_as_it_is()
                outcome = _compare_data(job, model, found, old, new)
                if not found.breaks_the_script:
                    timer.time_the_edit(found, outcome.setup_seconds)
    finally:
        job.runner.close()
    if result.failure:
        found.reason = "The script could not be measured without the edit."
    elif job.once_because and found.data == "unchecked":
        found.reason = job.once_because
    result.finished = True
    job.save()


def _compare_data(job: Job, model: Model, found: Verification, old: Version, new: Version) -> Outcome:
    loaders = job.result.loaders
    pools = {one.key: one for one in reversed(loaders) if one.tasks}
    subjects = [one for one in loaders if one.traits.has_dataset and one.batches_seen][:1] + list(
        pools.values()
    )
    if not subjects:
        found.reason = "The loop has no DataLoader or pool whose data could be compared."
        return Outcome()
    rehearsal, outcome = Rehearsal(job, model), Outcome()
    for loader in subjects[:_MOST_SUBJECTS]:  # one rehearsal covers every DataLoader, and another each pool
        own = rehearsal.of_versions(old, new, replace(model, loader=loader), calls_tasks=bool(loader.tasks))
        outcome.pairs += own.pairs
        outcome.gone += own.gone
        outcome.added += own.added
        outcome.unreached += own.unreached
        outcome.unbuilt += own.unbuilt
        outcome.problem, outcome.no_baseline = (
            outcome.problem or own.problem,
            outcome.no_baseline or own.no_baseline,
        )
        outcome.ended_early = outcome.ended_early or own.ended_early
        outcome.setup_seconds = own.setup_seconds
    outcome.unreached += subjects[_MOST_SUBJECTS:]
    found.compared, found.caveats = outcome.compared, outcome.caveats
    judge(outcome, found)
    job.save()
    return outcome


def judge(outcome: Outcome, found: Verification) -> None:
    failed = outcome.no_baseline or outcome.problem
    harmed = [(pair, hazard) for pair, hazard in outcome.harmed if hazard.because is not Reason.UNCHECKED]
    if harmed:
        pair, hazard = harmed[0]
        found.reason = f"{pair.name}: {hazard.reason}"
        found.breaks_the_script = hazard.because is Reason.BREAKS_THE_RUN
        found.data = "unchecked" if found.breaks_the_script else "different"
        found.difference = next(filter(None, (outcome.difference_of(one) for one, _ in harmed)), None)
    elif failed:
        found.reason = failed.text
        found.breaks_the_script = failed is outcome.problem and failed.code is Reason.SCRIPT_FAILED
    elif unseen := next(_what_was_not_seen(outcome), None):
        found.reason, found.caveats = unseen, [line for line in found.caveats if line not in unseen]
    else:
        found.data = outcome.verdict


def _what_was_not_seen(outcome: Outcome) -> Iterator[str]:
    yield from (f"With the edit, no loader or pool was seen in the place of {name}." for name in outcome.gone)
    yield from (f"The edit adds a loader of {name}, with nothing to compare it to." for name in outcome.added)
    yield from (f"{pair.name}: {hazard.reason}" for pair, hazard in outcome.harmed)
    yield from (f"{pair.name}: {pair.check.doubt}" for pair in outcome.pairs if pair.check.doubt)
    if outcome.missed or outcome.ended_early:
        yield outcome.caveats[-1]
