"""Times the user's own edit against the script without it, and runs the rules on both."""

from statistics import geometric_mean

from loaderdoctor import rules
from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import diagnose, first_plan
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import Conditions
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import Plan
from loaderdoctor.record.proof import Verification
from loaderdoctor.record.result import Result
from loaderdoctor.record.version import Version
from loaderdoctor.verify.new_faults import new_trouble

_MOST_FRESH_PAIRS = 3
_CLOSE_ENOUGH = 1.2  # from one end of the interval to the other


class EditTimer:
    """The first pairs are timed in the starts that were made anyway. Further ones are fresh runs."""

    def __init__(self, job: Job, model: Model, old: Version, new: Version) -> None:
        self._job, self._model, self._versions = job, model, {False: old, True: new}
        self._earlier = [job.result]  # of the script without the edit

    def time_it_as_it_is(self) -> None:
        """Only as long as the first run is still up."""
        job = self._job
        while len(self._earlier) < intervals.PAIRS_APART and not job.would_start(self._plan(stays=True)):
            seen = self._measure(is_new=False, stays=True)
            if not self._is_the_same_loop(seen):
                return
            self._earlier.append(seen)

    def time_the_edit(self, found: Verification, setups: tuple[float, float]) -> None:
        """`setups` are the seconds before the first batch on each side, which only a new start can show."""
        job, pairs, run_gains = self._job, list[tuple[float, float]](), []
        floor = Conditions(self._model.baseline, [], [], []).noise_floor
        floor = max(floor, intervals.NOISE_APART) if self._earlier[1:] else floor
        while len(pairs) < len(self._earlier) + _MOST_FRESH_PAIRS and job.seconds_left > 0:
            seen = self._pair(len(pairs))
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
            old_run, new_run = map(_run_seconds, (seen[False], seen[True]), setups)
            run_gains += [old_run / new_run] if old_run and new_run else []
            if len(pairs) >= intervals.MIN_PAIRS:
                measured = intervals.speedup(pairs, floor)
                found.speedup, found.interval = measured.ratio, (measured.low, measured.high)
                found.pairs, found.not_timed_because = len(pairs), None
                found.run_speedup = geometric_mean(run_gains) if run_gains else None
                if _is_clear(measured):
                    return
        if found.speedup is None:
            found.not_timed_because = found.not_timed_because or "The budget ran out. Raise --budget."

    def _pair(self, number: int) -> dict[bool, Result]:
        """Fresh runs come in the order BA, AB, BA."""
        if number < len(self._earlier):
            return {False: self._earlier[number], True: self._time_the_running_edit()}
        order = (True, False) if number % 2 else (False, True)
        return {is_new: self._measure(is_new, stays=False) for is_new in order}

    def _time_the_running_edit(self) -> Result:
        """The rehearsal has ended passes early and seeded all ranks alike, so only a new start can blame."""
        if self._earlier[1:] and self._model.baseline.world_size == 1:
            seen = self._measure(is_new=True, stays=True)
            has_trouble = new_trouble(rules.find(self._job.result), rules.find(seen))
            if self._is_the_same_loop(seen) and not has_trouble:
                return seen
        return self._measure(is_new=True, stays=False)

    def _is_the_same_loop(self, seen: Result) -> bool:
        """A script that is near its end may have gone on to something else."""
        model, own = Model.of(seen), self._model.loader
        if model is None or model.has_too_few_batches:
            return False
        return (model.loader.trains, model.loader.kind) == (own.trains, own.kind)

    def _plan(self, stays: bool) -> Plan:
        job = self._job
        return first_plan(job)._replace(looks=False, linger_seconds=job.linger_seconds / 2, stays=stays)

    def _measure(self, is_new: bool, stays: bool) -> Result:
        seen = Result(kind="profile", verdict="inconclusive", machine=self._job.result.machine)
        beside = self._job.beside(seen, keeps_notes=False)
        beside.version = self._versions[is_new]
        diagnose(beside, f"Timing the script {'with' if is_new else 'without'} the edit", self._plan(stays))
        return seen


def _is_clear(measured: intervals.Speedup) -> bool:
    has_a_side = measured.low > intervals.SMALLEST_GAIN or measured.high < 1 / intervals.SMALLEST_GAIN
    return has_a_side or measured.high / measured.low <= _CLOSE_ENOUGH


def _pace(model: Model) -> float:
    """For a sample, so that another batch size compares fairly."""
    return model.baseline.seconds_per_batch / (model.loader.batch_size or 1)


def _run_seconds(seen: Result, setup: float) -> float | None:
    if not (seen.baseline and seen.baseline.run_seconds and seen.whole_run):
        return None
    whole = seen.baseline.run_seconds
    return whole * (1 - seen.whole_run.setup) + setup if setup else whole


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
