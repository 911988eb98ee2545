"""Projects a real run from a short one: set-up, training, evaluation and stalls, by their real lengths."""

from dataclasses import dataclass, field
from itertools import pairwise

from loaderdoctor.measure import step_parts, timing
from loaderdoctor.measure.diagnosis import scored_part
from loaderdoctor.measure.recording import Recording, first, location
from loaderdoctor.measure.timeline import Loop, Pass
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.result import Baseline, Horizon, Parts
from loaderdoctor.record.step import Stall, WholeRun

_MOST_NAMED = 3


@dataclass
class LoopCost:
    """Over the whole run."""

    loop: Loop
    passes: float
    seconds: float
    own_wait: float


@dataclass
class Projection:
    shares: WholeRun
    seconds: float
    loops: dict[str, LoopCost] = field(default_factory=dict)
    stalls: list[Stall] = field(default_factory=list)  # between the passes


@dataclass
class _Training:
    loop: Loop
    horizon: Horizon
    epoch: Parts
    preparation: float = 0  # its share

    @property
    def data(self) -> float:
        return self.epoch.total - self.epoch.step + self.preparation * self.epoch.total


def project(
    recording: Recording, loops: list[Loop], tuned: Loop, baseline: Baseline, epochs: int | None
) -> Projection:
    own = [loop for loop in loops if loop.pid == tuned.pid and loop.passes]
    has_ended = recording.has_run_through
    training = _Training(tuned, baseline.horizon, baseline.epoch, baseline.preparation_share)
    if not tuned.trains and (trainers := [loop for loop in own if loop.trains]):  # --loader named another
        trainer = max(trainers, key=lambda loop: (loop.kind.has_dataset, loop.batches))
        horizon = timing.find_horizon(trainer, has_ended, epochs)
        training = _Training(trainer, horizon, timing.mean_epoch(trainer, horizon))
    loop, count, epoch = training.loop, training.horizon.epochs, training.epoch
    others = [one for one in own if one is not loop and one.kind.has_batches]
    evaluations = [cost for one in others if (cost := _evaluation(recording, one, loop, training.horizon))]
    gaps = _gaps(recording, loop)
    stalls, idle = _between_passes(recording, loop, gaps, [cost.loop for cost in evaluations])
    repeats = count if len(loop.passes) > 1 else 1  # what follows a last pass comes once
    stalled = [max(1, repeats / stall.every_epochs) * stall.seconds for stall in stalls]
    parts = {
        "setup": _setup(recording, loop),
        "training_step": count * (epoch.total - training.data - epoch.stalled),
        "training_data": count * training.data,
        "evaluation_step": sum(cost.seconds - cost.own_wait for cost in evaluations),
        "evaluation_data": sum(cost.own_wait for cost in evaluations),
        "stalls": count * epoch.stalled + sum(stalled),
    }
    # With an iterator for each step, it is the steps that lie between the passes.
    parts["evaluation_step" if evaluations and not baseline.inside.iterators else "training_step"] += (
        repeats * idle
    )
    feeding = [one for one in others if one.trains]
    if not loop.kind.has_batches:  # a loader whose batches were stored is read once
        once = sum(_own_wait(timing.observed(trip)) for one in feeding for trip in one.passes)
        parts["setup"], parts["training_data"] = max(0, parts["setup"] - once), parts["training_data"] + once
    total = max(sum(parts.values()), 1e-9)
    for stall, seconds in zip(stalls, stalled, strict=True):
        stall.share = seconds / max(total - parts["setup"], 1e-9)
    shares = WholeRun.model_validate({name: max(0, seconds) / total for name, seconds in parts.items()})
    if not has_ended:
        _leave_out_the_unseen(shares, loop, bool(evaluations), bool(gaps))
    costs = [LoopCost(loop, count, count * epoch.total, count * _own_wait(epoch))]
    costs += [_alongside(one, costs[0]) for one in feeding if loop.kind.has_batches]
    return Projection(shares, total, {cost.loop.key: cost for cost in (*costs, *evaluations)}, stalls)


def _own_wait(parts: Parts) -> float:
    return parts.total - parts.step - parts.elsewhere


def _began(trip: Pass) -> float:
    return trip.calls[0].host_entered


def _setup(recording: Recording, training: Loop) -> float:
    hello, start = first(recording.of(events.Hello)), training.passes[0]
    passes = recording.of(events.PassBegan, pid=training.pid)
    began = next(event.time for event in passes if event.loop == training.key)
    inspecting = sum(event.inspected_for for event in passes if event.time <= began)
    building = max(0, start.batches[0].entered - start.calls[0].left - start.batches[0].elsewhere)
    return max(0, (began - inspecting - (hello.time if hello else began)) / 1e9) + building


def _gaps(recording: Recording, training: Loop) -> list[tuple[float, float]]:
    """From the end of a pass until the next one, or until the last that was seen of the script."""
    gaps = [
        (trip.calls[-1].host_left, _began(later) - later.inspected_for)
        for trip, later in pairwise(training.passes)
    ]
    last = training.passes[-1]
    if not gaps and (last.is_whole or last.is_cut):
        seen_until = max(event.time for event in recording.events if event.pid == training.pid) / 1e9
        return [(last.calls[-1].host_left, seen_until)]
    return gaps


def _between_passes(
    recording: Recording, training: Loop, gaps: list[tuple[float, float]], evaluations: list[Loop]
) -> tuple[list[Stall], float]:
    """The stalls outside any loop, and what is left of one gap, as for scoring without a loader."""
    evaluating = sorted(
        (_began(trip) - trip.inspected_for, trip.calls[-1].host_left)
        for loop in evaluations
        for trip in loop.passes
    )
    stretches = []
    for began, ended in gaps:
        for start, end in evaluating:
            if start < ended and end > began:
                stretches.append((began, max(began, start)))
                began = end
        stretches.append((began, max(began, ended)))
    stalls = step_parts.stalls_between(recording, training, stretches, len(gaps))
    if len(training.passes) < 2:
        return stalls, 0
    stalled = sum(stall.seconds * min(stall.times_seen, len(gaps)) for stall in stalls)
    return stalls, max(0, sum(ended - began for began, ended in stretches) - stalled) / len(gaps)


def _evaluation(recording: Recording, loop: Loop, training: Loop, horizon: Horizon) -> LoopCost | None:
    """None for a loop that trains, that ran only before the training, or that is part of its steps."""
    start = training.passes[0].batches[0].host_entered
    trips = [trip for trip in loop.passes if trip.batches[-1].host_entered > start]
    if loop.trains or not trips or not training.trains or not loop.kind.has_dataset or loop.is_in_background:
        return None
    own = timing.find_horizon(loop, False, horizon.epochs)
    if not own.batches_known:  # a stream that did not end costs at least what was seen of it
        own.batches = len(trips[-1].batches)
    every = loop.schedule.runs_every if loop.schedule else None
    is_nested = any(_began(trip) < _began(trips[0]) < trip.calls[-1].host_entered for trip in training.passes)
    if loop.endless_epoch:
        passes = horizon.epochs / (every or 1)
    elif is_nested:
        steps = horizon.epochs * horizon.batches
        passes = steps / (every * training.batches_a_step if every else training.batches / len(trips))
    else:
        ended = max(1, sum(trip.is_over or trip.is_cut for trip in training.passes))
        passes = horizon.epochs * (1 / every if every else len(trips) / ended)
    passes = max(1, passes)
    scored = scored_part(recording, loop, fingerprints=False)
    one_pass = timing.mean_epoch(
        scored if scored.passes else loop, own.model_copy(update={"epochs": round(passes)})
    )
    return LoopCost(loop, passes, passes * one_pass.total, passes * (one_pass.total - one_pass.step))


def _alongside(loop: Loop, training: LoopCost) -> LoopCost:
    """Another loader of the training loop."""
    parts = timing.weighted((1, timing.observed(trip)) for trip in loop.passes)
    elsewhere = timing.weighted((1, timing.observed(trip)) for trip in training.loop.passes)
    share = min(_own_wait(parts) / max(parts.total, 1e-9), elsewhere.elsewhere / max(elsewhere.total, 1e-9))
    return LoopCost(loop, training.passes, training.seconds, training.seconds * share)


def _leave_out_the_unseen(run: WholeRun, training: Loop, has_evaluated: bool, has_ended_a_pass: bool) -> None:
    missed = run.not_reached
    if not has_evaluated:
        run.evaluation_step = run.evaluation_data = None
        missed.append("an evaluation with a loader")
    has_ended_a_pass |= training.batches > (training.endless_epoch or training.batches)
    if not has_ended_a_pass and not run.stalls:
        run.stalls = None
    if not has_ended_a_pass and training.kind.has_dataset:
        missed.append("the end of an epoch")
    steps = training.batches // training.batches_a_step
    for one in training.schedule.recurring if training.schedule else ():
        place = location(one["site"])
        if place and one["every"] > steps and len(missed) < _MOST_NAMED + 2:
            missed.append(f"what line {place.line} does every {one['every']:,} steps")
