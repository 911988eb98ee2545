"""Accounts for a loop's wall time, and projects a short trial to a training run."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, stdev

from loaderdoctor.measure import one_offs
from loaderdoctor.measure.timeline import Call, Loop, Pass
from loaderdoctor.probe.protocol.pacing import head_batches
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_END, CALL_ITER, CALL_SEND, CALL_SHUTDOWN
from loaderdoctor.record.result import Horizon, Parts, Split

ASSUMED_EPOCHS = 5
ASSUMED_STREAM_BATCHES = 1000
_STUDENT = {3: 4.30, 4: 3.18}  # by the number of blocks


def weighted(terms: Iterable[tuple[float, Parts]]) -> Parts:
    total = Parts()
    for weight, parts in terms:
        for name in Parts.model_fields:
            setattr(total, name, getattr(total, name) + weight * getattr(parts, name))
    return total


def observed(trip: Pass) -> Parts:
    """Every moment from iter() to the last call goes to one part."""
    startup = wait = step = shutdown = 0.0
    previous = trip.calls[0].entered
    for call in trip.calls:
        step += max(0, call.entered - previous)
        previous, spent = call.left, call.left - call.entered
        if call.kind == CALL_ITER:
            startup += spent
        elif call.kind == CALL_SHUTDOWN or (call.kind == CALL_END and trip.workers):
            shutdown += spent
        else:
            starting = min(spent, max(0, trip.workers_ready - call.host_entered))
            startup += starting
            wait += spent - starting
    return Parts(startup=startup, wait=wait, step=step, shutdown=shutdown)


def _steady_span(trip: Pass) -> tuple[int, int]:
    """The batch after which the pace counts, and how many follow in whole rounds of workers."""
    batches, workers = trip.batches, max(1, trip.settings["num_workers"])
    head = head_batches(trip.settings["num_workers"], trip.settings.get("prefetch_factor", 1))
    # Start after the batches that were fetched ahead. If that leaves no whole round, start earlier.
    for first in (max(head, trip.warm_up), head, workers, 1, 0):
        count = (len(batches) - 1 - first) // workers * workers
        if count > 0:
            return first, count
    return 0, len(batches) - 1


def pace_error(trip: Pass) -> float | None:
    """The relative half-width of a 95% interval on the pace, from four blocks of one pass."""
    batches, (first, count), workers = trip.batches, _steady_span(trip), max(1, trip.settings["num_workers"])
    blocks = min(4, count // workers)
    if blocks < 3:
        return None
    edges = [first + count // workers * number // blocks * workers for number in range(blocks + 1)]
    paces = [(batches[end].left - batches[start].left) / (end - start) for start, end in pairwise(edges)]
    return _STUDENT[blocks] * stdev(paces) / math.sqrt(blocks) / max(fmean(paces), 1e-9)


def steady(trip: Pass) -> Parts:
    """Wait and step per batch, as totals over whole rounds of workers: waits come in bursts."""
    batches, (first, count) = trip.batches, _steady_span(trip)
    if count <= 0:
        return Parts(wait=observed(trip).wait)
    wait = sum(call.left - call.entered for call in batches[first + 1 : first + count + 1])
    span = batches[first + count].left - batches[first].left
    return Parts(wait=wait / count, step=max(0, span - wait) / count)


def wave_ends(trip: Pass) -> list[int]:
    """The calls at which a pool's caller took its last result before it sent more tasks."""
    ends, last_taken = [], None
    for place, call in enumerate(trip.calls):
        if call.kind == CALL_BATCH:
            last_taken = place
        elif call.kind == CALL_SEND and last_taken is not None:
            ends.append(last_taken)
            last_taken = None
    return [*ends, len(trip.calls) - 1] if trip.is_over else ends


def _taken(calls: list[Call]) -> int:
    return sum(call.batches for call in calls if call.kind == CALL_BATCH)


def pool_pace(trip: Pass) -> tuple[Parts, float]:
    """The parts of one task, over whole waves where there are some, and the start-up that is paid once."""
    calls, ends = trip.calls, wave_ends(trip)
    sending = 0.0
    if len(ends) < 2:  # all tasks are sent first, and then taken
        ends = [place for place, call in enumerate(calls) if call.kind == CALL_BATCH]
        sends = [call for call in calls if call.kind == CALL_SEND and call.batches]
        sending = sum(call.left - call.entered for call in sends) / max(1, sum(c.batches for c in sends))
    if len(ends) < 2:
        return weighted([(1 / _taken(calls), observed(trip))]), 0
    first = ends[(len(ends) - 1) // 5]
    edge = calls[first]._replace(entered=calls[first].left)
    timed = calls[first + 1 : ends[-1] + 1]
    pace = weighted([(1 / _taken(timed), observed(replace(trip, calls=[edge, *timed])))])
    head = calls[: first + 1]
    before = observed(replace(trip, calls=head))
    once = before.total - before.step - _taken(head) * (pace.total - pace.step)
    pace.wait += sending
    return pace, max(0, once - sending * sum(call.batches for call in head if call.kind == CALL_SEND))


def _projected(trip: Pass, batches: int, is_first: bool, fetch_seconds: float) -> Parts:
    parts, pace, seen = observed(trip), steady(trip), trip.batches
    if is_first and len(seen) > 2:  # the first step may compile or tune, once in a whole training run
        parts.step -= max(0, seen[1].entered - seen[0].left - pace.step)
    if (
        is_first and 2 < trip.warm_up < len(seen) and not trip.is_over
    ):  # a slow warm-up, too, happens only once
        slow = observed(replace(trip, calls=seen[2 : trip.warm_up]))
        parts.step -= max(0, slow.step - (trip.warm_up - 3) * pace.step)
    if trip.is_over:  # its length may differ from the horizon's, which the first run may have had to guess
        whole = weighted([(1, parts), (batches - len(seen), pace)])
        return whole.model_copy(update={"wait": max(0, whole.wait), "step": max(0, whole.step)})
    # Workers that were stopped in mid-epoch first finished the batch in hand.
    parts.shutdown = max(0, parts.shutdown - fetch_seconds) if len(seen) < batches else parts.shutdown
    parts.step += pace.step  # the trial stopped before the last batch had its step
    if len(seen) > batches:
        share = batches / len(seen)
        return parts.model_copy(update={"wait": parts.wait * share, "step": parts.step * share})
    return weighted([(1, parts), (batches - len(seen), pace)])


def mean_epoch(loop: Loop, horizon: Horizon) -> Parts:
    """The first epoch and the later ones, in their proportions. Persistent workers start only once."""
    loop = one_offs.left_out(loop)
    if loop.is_pool:
        pace, once = pool_pace(loop.passes[0])
        return weighted([(horizon.batches, pace), (1, Parts(startup=once))])
    read, collate = fetch_splits(loop)
    # A pass that was stopped a few batches in says less than the whole ones before it.
    trips = [trip for trip in loop.passes if trip.is_over or trip is loop.passes[0]]
    first, *rest = (
        _projected(trip, horizon.batches, trip is loop.passes[0], read.wall + collate.wall) for trip in trips
    )
    if rest:
        later = weighted((1 / len(rest), parts) for parts in rest)
    elif trips[0].settings.get("persistent_workers"):
        later = Parts(wait=first.wait, step=first.step)
    else:
        later = first
    return weighted([(1 / horizon.epochs, first), (1 - 1 / horizon.epochs, later)])


def find_horizon(loop: Loop, script_ended: bool, epochs: int | None) -> Horizon:
    if loop.is_pool:
        tasks = loop.batches if script_ended else max(ASSUMED_STREAM_BATCHES, loop.batches)
        return Horizon(batches=tasks, batches_known=script_ended, epochs=1, epochs_known=True)
    whole = [len(trip.batches) for trip in loop.passes if trip.is_over]
    last = loop.passes[-1]
    batches = round(fmean(whole)) if whole else last.length
    if epochs is None and not script_ended:
        # Passes of a few batches are not epochs, and there will be many more of them.
        assumed = max(ASSUMED_EPOCHS, loop.epochs_begun + 1)
    else:
        assumed = epochs or len(loop.passes)
    return Horizon(
        batches=batches or max(ASSUMED_STREAM_BATCHES, len(last.batches)),
        batches_known=bool(batches),
        epochs=assumed,
        epochs_known=script_ended or epochs is not None,
        epochs_seen=loop.epochs_begun,
    )


def cut_at(loop: Loop, moment: float) -> Loop:
    """The loop as if it had been stopped then."""
    passes = []
    for trip in loop.passes:
        calls = [call for call in trip.calls if call.host_entered <= moment]
        while loop.is_pool and calls and calls[-1].kind != CALL_BATCH:
            calls.pop()
        if any(call.kind == CALL_BATCH for call in calls):
            passes.append(replace(trip, calls=calls, is_over=trip.is_over and len(calls) == len(trip.calls)))
    return replace(loop, passes=passes, fetches=[fetch for fetch in loop.fetches if fetch.started <= moment])


def without(loop: Loop, begin: float, end: float) -> Loop:
    """The loop with the batches between two moments cut out, and its clock closed up."""
    passes = []
    for trip in loop.passes:
        if begin < trip.calls[0].host_entered <= end and trip is not loop.passes[0]:
            continue
        calls, shift, previous = [], 0.0, trip.calls[0].entered
        for call in trip.calls:
            if call.kind == CALL_BATCH and begin < call.host_entered <= end:
                shift += call.left - previous
            else:
                calls.append(call._replace(entered=call.entered - shift, left=call.left - shift))
            previous = call.left
        rest = replace(trip, calls=calls)
        # Drop a pass of which little more than the start is left: its pace would be that of starting.
        head = head_batches(trip.settings["num_workers"], trip.settings.get("prefetch_factor", 1))
        if trip is loop.passes[0] or len(rest.batches) >= min(len(trip.batches), 3 * head):
            passes.append(rest)
    fetches = [fetch for fetch in loop.fetches if not begin < fetch.started <= end]
    return replace(loop, passes=[trip for trip in passes if trip.batches], fetches=fetches)


def fetch_splits(loop: Loop) -> tuple[Split, Split]:
    """Reading and collating, per batch. Each process's first fetch opens files and warms caches."""
    firsts = {fetch.pid: fetch for fetch in reversed(loop.fetches)}
    fetches = [fetch for fetch in loop.fetches if fetch is not firsts[fetch.pid]] or loop.fetches
    if not fetches:
        return Split(), Split()
    read = _split((fetch.read_wall, fetch.read_cpu, fetch.read_queued) for fetch in fetches)
    return read, _split((fetch.collate_wall, fetch.collate_cpu, fetch.collate_queued) for fetch in fetches)


def _split(times: Iterable[tuple[float, float, float]]) -> Split:
    wall, cpu, queued = map(fmean, zip(*times, strict=True))
    cpu = min(max(cpu, 0), wall)
    queued = min(max(queued, 0), wall - cpu)
    return Split(cpu=cpu, queued=queued, blocked=wall - cpu - queued)
