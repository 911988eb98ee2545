"""Rehearses and times the user's own edit."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

from loaderdoctor import rules
from loaderdoctor.job import Job, NoMoreRuns
from loaderdoctor.job.diagnose import diagnose, first_plan
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import Conditions
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.proof import Verification
from loaderdoctor.record.result import Reason, Result
from loaderdoctor.record.version import Version
from loaderdoctor.verify.new_faults import new_trouble
from loaderdoctor.verify.rehearsal import Outcome, Rehearsal

_MOST_PAIRS, _MOST_SUBJECTS = 4, 4
_CLOSE_ENOUGH = 1.2  # from one end of the interval to the other


def check_edit(job: Job, found: Verification, old: Version, new: Version) -> None:
    """`job.result` becomes the profile of the script without the edit."""
    result, job.version = job.result, old
    try:
        with contextlib.suppress(NoMoreRuns):
            diagnose(job, "Watching the script without the edit")
            if model := Model.of(result):
                _compare_data(job, model, found, old, new)
                if not found.breaks_the_script:
                    _time(job, model, found, old, new)
    finally:
        job.runner.close()
    if result.failure:
        found.reason = "The script could not be measured without the edit."
    elif job.once_because and found.data == "unchecked":
        found.reason = job.once_because
    result.finished = True
    job.save()


def _compare_data(job: Job, model: Model, found: Verification, old: Version, new: Version) -> None:
    loaders = job.result.loaders
    pools = {one.key: one for one in reversed(loaders) if one.tasks}
    subjects = [one for one in loaders if one.traits.has_dataset and one.batches_seen][:1] + list(
        pools.values()
    )
    if not subjects:
        found.reason = "The loop has no DataLoader or pool whose data could be compared."
        return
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
    outcome.unreached += subjects[_MOST_SUBJECTS:]
    found.compared, found.caveats = outcome.compared, outcome.caveats
    judge(outcome, found)
    job.save()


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


def _time(job: Job, model: Model, found: Verification, old: Version, new: Version) -> None:
    """In the order AB, BA, AB, of which the first run is already made."""
    pairs: list[tuple[float, float]] = []
    run_gains = []
    while len(pairs) < _MOST_PAIRS and job.seconds_left > 0:
        seen = {} if pairs else {False: job.result}
        for is_new in (True, False) if len(pairs) % 2 else (False, True):
            seen[is_new] = seen.get(is_new) or _measure(job, new if is_new else old, is_new)
        before, after = Model.of(seen[False]), Model.of(seen[True])
        if job.seconds_left <= 0 or before is None or after is None:
            _explain(found, seen[True], job)
            break
        if not pairs:
            _look_for_new_faults(found, job.result, seen[True])
        if before.loader.unit != after.loader.unit:
            found.not_timed_because = (
                f"The loop counted each {before.loader.unit}, and now each {after.loader.unit}."
            )
            return
        pairs.append((_pace(before), _pace(after)))
        if before.baseline.run_seconds and after.baseline.run_seconds:
            run_gains.append(before.baseline.run_seconds / after.baseline.run_seconds)
        if len(pairs) >= intervals.MIN_PAIRS:
            measured = intervals.speedup(pairs, Conditions(model.baseline, [], [], []).noise_floor)
            found.speedup, found.interval = measured.ratio, (measured.low, measured.high)
            found.pairs, found.not_timed_because = len(pairs), None
            found.run_speedup = geometric_mean(run_gains) if run_gains else None
            is_clear = measured.low > intervals.SMALLEST_GAIN or measured.high < 1 / intervals.SMALLEST_GAIN
            if is_clear or measured.high / measured.low <= _CLOSE_ENOUGH:
                return
    if found.speedup is None:
        found.not_timed_because = found.not_timed_because or "The budget ran out. Raise --budget."


def _pace(model: Model) -> float:
    """For a sample, so that another batch size compares fairly."""
    return model.baseline.seconds_per_batch / (model.loader.batch_size or 1)


def _measure(job: Job, version: Version, is_new: bool) -> Result:
    seen = Result(kind="profile", verdict="inconclusive", machine=job.result.machine)
    beside = job.beside(seen, keeps_notes=False)
    beside.version = version
    plan = first_plan(job)._replace(looks=False, linger_seconds=job.linger_seconds / 2)
    diagnose(beside, f"Timing the script {'with' if is_new else 'without'} the edit", plan)
    return seen


def _explain(found: Verification, edited: Result, job: Job) -> None:
    failure = edited.failure
    if job.seconds_left <= 0:
        return
    if failure and failure.kind in ("crash", "hang", "memory") and found.data != "different":
        found.breaks_the_script, found.data = True, "unchecked"
        found.reason = f"{failure.message} {last_error(failure.output)}".strip()
    if failure and failure.kind == "no-data":
        found.not_timed_because = "With the edit, the script has no loader, pool or backward pass to time."
    else:
        found.not_timed_because = "One of the timed runs failed."


def _look_for_new_faults(found: Verification, before: Result, after: Result) -> None:
    finding = new_trouble(rules.find(before), rules.find(after))
    if finding is not None and found.data != "different":
        place = f" ({finding.location})" if finding.location else ""
        found.reason = f"The edit brings a new fault: {finding.summary}{place}."
        found.breaks_the_script = finding.severity != "error"
        found.data = "unchecked" if found.breaks_the_script else "different"
