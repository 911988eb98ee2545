"""Puts together the loops of one process, so that each wait is the training thread's, and counts once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from loaderdoctor.measure import passes
from loaderdoctor.measure.recording import Recording, first
from loaderdoctor.measure.timeline import Call, Loop, Pass, read_each_loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import CALL_BATCH, OF_A_STALL, CudaRow, StallRow

_MOST_JOINED = 12  # loops of one process, unless more than that train
_KEEPS_AHEAD = 0.1  # of its time, for which a background thread had nothing to read


class Span(NamedTuple):
    began: float  # on the host's clock
    seconds: float  # on the loop's


def read_loops(
    recording: Recording, cycle: int = 1, parts_evaluations: bool = True, renewed: str | None = None
) -> list[Loop]:
    """Each process's loops, in the order in which they began.

    The first release's baselines count an evaluation in mid-epoch as part of the step, as must their checks.
    `renewed` names a loop that is known to get new iterators within its steps. A short trial may not show it.
    """
    loops = read_each_loop(recording, cycle)
    by_process = defaultdict(list)
    for loop in loops:
        if loop.passes:
            by_process[loop.pid].append(loop)
        if loop.kind.has_dataset:
            passes.join_side_by_side(loop)
            if loop.is_renewed or loop.key == renewed:
                passes.extend_over_their_steps(loop)
    for pid, own in by_process.items():
        own.sort(key=lambda loop: (not loop.trains, -loop.batches))
        del own[max(_MOST_JOINED, sum(loop.trains for loop in own)) :]
        _drop_rehearsals(own)
        handing_on = _move_to_the_foreground(recording, own)
        stalls = [span for _, span in stall_spans(recording, pid, own[0].clock == "cuda")]
        others = [one for one in own if one not in handing_on]
        joined = [_joined(loop, others, stalls, parts_evaluations) for loop in own]
        for loop, calls_by_pass in zip(own, joined, strict=True):
            for trip, calls in zip(loop.passes, calls_by_pass, strict=True):
                trip.calls = calls
    return loops


def stall_spans(recording: Recording, pid: int, on_cuda: bool) -> list[tuple[StallRow, Span]]:
    """On a GPU, a stall costs the time for which the stream stood idle."""
    idle = {
        row.call: row.left - row.entered
        for owner, row in recording.rows(CudaRow)
        if on_cuda and owner == pid and row.pass_id == OF_A_STALL
    }
    rows = [row for owner, row in recording.rows(StallRow) if owner == pid]
    return [(row, Span(row.started / 1e9, idle.get(row.number, row.took) / 1e9)) for row in rows]


def _drop_rehearsals(loops: list[Loop]) -> None:
    """A framework may try a few validation batches before it trains. They say nothing of a real pass."""
    start = min((loop.passes[0].batches[0].host_entered for loop in loops if loop.trains), default=0)
    for loop in (loop for loop in loops if not loop.trains):
        later = [trip for trip in loop.passes if trip.batches[-1].host_entered > start]
        if later and later[0] is not loop.passes[0]:
            later[0].warm_up, loop.passes = loop.warm_up, later


def _move_to_the_foreground(recording: Recording, loops: list[Loop]) -> list[Loop]:
    """Gives the loops that hand on another thread's batches. Their waits become that thread's loader's."""
    pid = loops[0].pid
    threads = {event.loop: event.thread for event in recording.of(events.FirstBatch, pid=pid)}
    trains = first(recording.of(events.Trains, pid=pid))
    training_thread = trains.thread if trains else 0
    here = [loop for loop in loops if threads.get(loop.key, training_thread) == training_thread]
    handing_on = []
    for loop in loops:
        if loop in here or not (trains or here):
            continue
        loop.is_in_background = True
        takers = [one for one in here if not one.kind.has_dataset and one.kind.has_batches]
        taken = {one.key: _calls_during(loop, one) for one in takers}
        taker = max(takers, key=lambda one: sum(map(len, taken[one.key])), default=None)
        if taker is not None and any(taken[taker.key]):
            handing_on.append(taker)
            loop.clock = taker.clock
        for number, trip in enumerate(loop.passes):
            _take_over(trip, taken[taker.key][number] if taker in handing_on and taker else [])
    return handing_on


def _calls_during(loop: Loop, taker: Loop) -> list[list[Call]]:
    """For each pass. Its last batches are handed on after it has ended."""
    starts = [trip.calls[0].host_entered for trip in loop.passes]
    found: list[list[Call]] = [[] for _ in starts]
    for call in (call for trip in taker.passes for call in trip.calls[1:]):
        number = bisect_right(starts, call.host_left) - 1
        if number >= 0 and len(found[number]) <= len(loop.passes[number].calls) * (1 + taker.is_pool):
            found[number].append(call)
    return found


def _take_over(trip: Pass, calls: list[Call]) -> None:
    if any(call.kind == CALL_BATCH for call in calls):
        start = trip.calls[0]
        began = min(start.entered, calls[0].entered)
        trip.calls = [start._replace(entered=began, left=min(start.left, calls[0].entered)), *calls]
        return
    reading = sum(call.left - call.entered for call in trip.calls)
    if reading < (1 - _KEEPS_AHEAD) * (trip.calls[-1].left - trip.calls[0].entered):
        trip.calls = [
            call._replace(entered=call.left) for call in trip.calls
        ]  # the loop held the thread back


def _joined(loop: Loop, others: list[Loop], stalls: list[Span], parts_evaluations: bool) -> list[list[Call]]:
    """The calls of each pass, with what the training thread did for other loops between them."""
    waits: list[Span] = []
    apart: list[Span] = []
    for other in others:
        if other is loop or not other.kind.has_batches:
            continue
        if _goes_along(other, loop):
            calls = (call for trip in other.passes for call in trip.calls)
            waits += [Span(call.host_entered, call.left - call.entered) for call in calls]
        elif parts_evaluations and loop.trains and not other.trains and not other.is_pool:
            apart += _visits(other, loop)
        elif loop.endless_epoch and other.trains and not loop.trains:
            apart += _visits(other, loop)  # its one pass spans the training between its evaluations
    if not (waits or apart or stalls):
        return [trip.calls for trip in loop.passes]
    stalls = [one for one in stalls if not any(0 <= one.began - out.began <= out.seconds for out in apart)]
    return [_with_gaps_filled(trip.calls, waits, stalls, apart) for trip in loop.passes]


def _gap_numbers(calls: list[Call], moments: Iterator[float]) -> Iterator[int | None]:
    """For each moment, the number of the call that it comes before. None outside the gaps."""
    entered = [call.host_entered for call in calls]
    for moment in moments:
        number = bisect_right(entered, moment)
        yield number if 0 < number < len(calls) and moment >= calls[number - 1].host_left else None


def _goes_along(other: Loop, loop: Loop) -> bool:
    """Whether it feeds the same steps. An evaluation gives all its batches in a few gaps."""
    if other.trains or loop.trains:
        return other.trains and loop.trains and not _encloses(other, loop)
    calls = [call for trip in loop.passes for call in trip.calls]
    moments = (call.host_entered for trip in other.passes for call in trip.batches)
    return len(set(_gap_numbers(calls, moments)) - {None}) > len(calls) / 2


def _encloses(other: Loop, loop: Loop) -> bool:
    """As a watched iterable does the loader inside it."""
    calls = [call for trip in other.passes for call in trip.calls]
    moment = loop.passes[0].batches[-1].host_entered
    return any(call.host_entered <= moment <= call.host_left for call in calls)


def _visits(other: Loop, loop: Loop) -> list[Span]:
    """The stretches that the other loop runs for, between two calls of this one."""
    calls = [call for trip in loop.passes for call in trip.calls]
    theirs = [(call, trip) for trip in other.passes for call in trip.calls]
    visits: dict[int | None, tuple[float, float]] = {}
    numbers = _gap_numbers(calls, (call.host_entered for call, _ in theirs))
    for number, (call, trip) in zip(numbers, theirs, strict=True):
        began = call.host_entered - (trip.inspected_for if call is trip.calls[0] else 0)
        visits[number] = visits.get(number, (began,))[0], call.host_left
    return [
        Span(max(began, calls[number - 1].host_left), ended - began)
        for number, (began, ended) in visits.items()
        if number is not None
    ]


def _with_gaps_filled(
    calls: list[Call], waits: list[Span], stalls: list[Span], apart: list[Span]
) -> list[Call]:
    def by_gap(spans: list[Span]) -> dict[int | None, float]:
        totals: dict[int | None, float] = defaultdict(float)
        for number, span in zip(_gap_numbers(calls, (one.began for one in spans)), spans, strict=True):
            totals[number] += span.seconds
        return totals

    waited, stalled, away = by_gap(waits), by_gap(stalls), by_gap(apart)
    filled, shift = [], 0.0
    for number, call in enumerate(calls):
        if number in away:
            shift += min(away[number], max(0, call.entered - calls[number - 1].left))
        if shift or number in waited or number in stalled:
            call = call._replace(
                entered=call.entered - shift,
                left=call.left - shift,
                elsewhere=waited.get(number, 0),
                stalled=stalled.get(number, 0),
            )
        filled.append(call)
    return filled
