"""Accounts for a loop's wall time, and projects a short trial to a training run."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from loaderdoctor.measure import one_offs
from loaderdoctor.measure.timeline import Call, Fetch, Loop, Pass
from loaderdoctor.probe.protocol.pacing import BLOCKS, head_batches, margin, round_batches
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_END, CALL_ITER, CALL_SEND, CALL_SHUTDOWN
from loaderdoctor.record.result import Horizon, Parts, Split

ASSUMED_EPOCHS = 5
ASSUMED_STREAM_BATCHES = 1000
_WAVES_TO_COUNT_BY = 10  # With fewer, a part of one would skew the number of tasks in a turn of the loop.
_NARROWEST = 0.01  # of an interval on a share, to each side


def weighted(terms: Iterable[tuple[float, Parts]]) -> Parts:
    total = Parts()
    for weight, parts in terms:
        for name in Parts.model_fields:
            setattr(total, name, getattr(total, name) + weight * getattr(parts, name))
    return total


def observed(trip: Pass) -> Parts:
    """Every moment from iter() to the last call goes to one part."""
    startup = wait = step = shutdown = elsewhere = stalled = 0.0
    previous = trip.calls[0].entered
    for call in trip.calls:
        gap = max(0, call.entered - previous)
        waited = min(gap, call.elsewhere)
        step, elsewhere, stalled = step + gap - waited, elsewhere + waited, stalled + min(gap, call.stalled)
        previous, spent = call.left, call.left - call.entered
        if call.kind == CALL_ITER:
            startup += spent
        elif call.kind == CALL_SHUTDOWN or (call.kind == CALL_END and trip.workers):
            shutdown += spent
        else:
            starting = min(spent, max(0, trip.workers_ready - call.host_entered))
            startup += starting
            wait += spent - starting
    wait += elsewhere
    return Parts(
        startup=startup, wait=wait, step=step, shutdown=shutdown, elsewhere=elsewhere, stalled=stalled
    )


def _steady_span(trip: Pass) -> tuple[int, int, int]:
    """The batch after which the pace counts, how many follow in whole rounds, and the length of a round."""
    batches, workers = trip.batches, max(1, trip.settings["num_workers"])
    head = head_batches(trip.settings["num_workers"], trip.settings.get("prefetch_factor", 1))
    # Start after the batches that were fetched ahead. If that leaves no whole round, start earlier.
    for size in (round_batches(workers, trip.cycle), trip.cycle if trip.cycle > 1 else workers, workers):
        for first in (max(head, trip.warm_up, trip.cycle), head, workers, 1, 0):
            count = (len(batches) - 1 - first) // size * size
            if count > 0:
                return first, count, size
    return 0, len(batches) - 1, 1


def _between(batches: list[Call], first: int, last: int) -> Parts:
    """For each batch, from leaving one call until leaving a later one."""
    calls, count = batches[first + 1 : last + 1], last - first
    span = batches[last].left - batches[first].left
    elsewhere = sum(call.elsewhere for call in calls)
    wait = min(span, sum(call.left - call.entered for call in calls) + elsewhere)
    stalled = min(span - wait, sum(call.stalled for call in calls))
    totals = Parts(wait=wait, step=span - wait, elsewhere=elsewhere, stalled=stalled)
    return weighted([(1 / count, totals)])


def _blocks(trip: Pass, most: int) -> list[Parts]:
    batches, (first, count, size) = trip.batches, _steady_span(trip)
    blocks = min(most, count // size)
    edges = [first + count // size * number // blocks * size for number in range(blocks + 1 if blocks else 0)]
    return [_between(batches, start, end) for start, end in pairwise(edges)]


def pace_error(trip: Pass) -> float | None:
    """The relative half-width of a 95% interval on the pace, from four blocks of one pass."""
    paces = [block.total for block in _blocks(trip, 4)]
    half = margin(paces)
    return None if half is None else half / max(fmean(paces), 1e-9)


def wait_interval(loop: Loop, share: float) -> tuple[float, float] | None:
    """At 95%, around that share: from how much the passes differ, or else the blocks of the longest."""
    trips = one_offs.left_out(loop).passes
    parts = [observed(trip) for trip in trips if trip.is_over][-BLOCKS:]
    if margin([one.wait_share for one in parts]) is None:
        longest = max(trips, key=lambda trip: len(trip.calls))
        parts = _pool_blocks(longest) if loop.is_pool else _blocks(longest, BLOCKS)
    half = margin([one.wait_share for one in parts])
    if half is None:
        return None
    return max(0, share - max(half, _NARROWEST)), min(1, share + max(half, _NARROWEST))


def _pool_blocks(trip: Pass) -> list[Parts]:
    ends = wave_ends(trip)
    if len(ends) < 2:
        ends = [place for place, call in enumerate(trip.calls) if call.kind == CALL_BATCH]
    ends = ends[(len(ends) - 1) // 5 :]
    blocks = min(BLOCKS, len(ends) - 1)
    edges = [ends[(len(ends) - 1) * number // blocks] for number in range(blocks + 1 if blocks > 0 else 0)]
    return [observed(replace(trip, calls=_after(trip.calls, start, end))) for start, end in pairwise(edges)]


def _after(calls: list[Call], first: int, last: int) -> list[Call]:
    """From the moment at which the first was left."""
    return [calls[first]._replace(entered=calls[first].left), *calls[first + 1 : last + 1]]


def steady(trip: Pass) -> Parts:
    """Wait and step per batch, as totals over whole rounds of workers: waits come in bursts."""
    first, count, _ = _steady_span(trip)
    return _between(trip.batches, first, first + count) if count > 0 else Parts(wait=observed(trip).wait)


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
        tasks = max(1, sum(call.batches for call in sends), _taken(calls))  # a generator is sent only once
        sending = sum(call.left - call.entered for call in sends) / tasks
    if len(ends) < 2:
        return weighted([(1 / _taken(calls), observed(trip))]), 0
    first = ends[(len(ends) - 1) // 5]
    timed = _after(calls, first, ends[-1])
    pace = weighted([(1 / _taken(timed[1:]), observed(replace(trip, calls=timed)))])
    head = calls[: first + 1]
    before = observed(replace(trip, calls=head))
    once = before.total - before.step - _taken(head) * (pace.total - pace.step)
    pace.wait += sending
    return pace, max(0, once - sending * sum(call.batches for call in head if call.kind == CALL_SEND))


def _projected(trip: Pass, batches: int, is_first: bool, fetch_seconds: float) -> Parts:
    parts, pace, seen = observed(trip), steady(trip), trip.batches
    if is_first:  # the script may build its model between `iter` and the first batch
        parts.step -= max(0, seen[0].entered - trip.calls[0].left - seen[0].elsewhere - pace.step)
    if is_first and len(seen) > 2 and trip.cycle == 1:  # the first step may compile or tune, once in a run
        parts.step -= max(0, seen[1].entered - seen[0].left - seen[1].elsewhere - pace.step)
    if is_first and 2 < trip.warm_up < len(seen) and not trip.is_over:  # a slow warm-up, too, comes only once
        slow = _between(seen, 1, trip.warm_up)
        if slow.step > pace.step:
            parts = weighted([(1, parts), (trip.warm_up - 1, pace), (1 - trip.warm_up, slow)])
    if not trip.is_over:
        # Workers that were stopped in mid-epoch first finished the batch in hand.
        parts.shutdown = max(0, parts.shutdown - fetch_seconds) if len(seen) < batches else parts.shutdown
        parts.step += 0 if trip.is_cut else pace.step  # the trial stopped before the last batch had its step
        if len(seen) > batches:
            scaled = weighted([(batches / len(seen), parts)])
            return scaled.model_copy(update={"startup": parts.startup, "shutdown": parts.shutdown})
    # The length of a whole pass may differ from the horizon's, which the first run may have had to guess.
    whole = weighted([(1, parts), (batches - len(seen), pace)])
    return Parts(**{name: max(0, getattr(whole, name)) for name in Parts.model_fields})


def mean_epoch(loop: Loop, horizon: Horizon) -> Parts:
    """The first epoch and the later ones, in their proportions. Persistent workers start only once."""
    loop = one_offs.left_out(loop)
    if loop.is_pool:
        pace, once = pool_pace(loop.passes[0])
        return weighted([(horizon.batches, pace), (1, Parts(startup=once))])
    if horizon.one_iterator or not loop.kind.has_batches:
        start = Parts(startup=observed(loop.passes[0]).startup)
        return weighted([(horizon.batches, steady(loop.passes[0])), (1 / horizon.epochs, start)])
    read, collate = fetch_splits(loop)
    # A pass that was stopped a few batches in says less than the whole ones before it.
    trips = [trip for trip in loop.passes if trip.is_over or trip is loop.passes[0]]
    first, *rest = (
        _projected(trip, horizon.batches, trip is loop.passes[0], read.wall + collate.wall) for trip in trips
    )
    if rest:
        later = weighted((1 / len(rest), parts) for parts in rest)
    elif trips[0].settings.get("persistent_workers"):
        later = first.model_copy(update={"startup": 0, "shutdown": 0})
    elif horizon.cached_read_seconds is not None and not trips[0].settings["num_workers"]:
        saved = horizon.batches * max(0, read.wall - horizon.cached_read_seconds)
        later = first.model_copy(update={"wait": max(first.elsewhere, first.wait - saved)})
    else:
        later = first
    return weighted([(1 / horizon.epochs, first), (1 - 1 / horizon.epochs, later)])


def find_horizon(loop: Loop, script_ended: bool, epochs: int | None) -> Horizon:
    if loop.is_pool:
        has_waves = len(wave_ends(loop.passes[0])) >= _WAVES_TO_COUNT_BY
        planned = loop.schedule.batches if loop.schedule and has_waves else None
        known = loop.batches if script_ended else planned
        tasks = max(known or ASSUMED_STREAM_BATCHES, loop.batches)
        return Horizon(batches=tasks, batches_known=bool(known), epochs=1, epochs_known=True)
    whole = [len(trip.batches) + trip.skipped for trip in loop.passes if trip.is_over]
    last, in_all = loop.passes[-1], loop.schedule.batches if loop.schedule else None
    batches = loop.endless_epoch or (round(fmean(whole)) if whole else last.length)
    if loop.kind.is_last_resort:  # its one pass is the whole run
        batches, epochs = batches or in_all, 1
    elif epochs is None and script_ended:
        epochs = math.ceil(loop.batches / batches) if loop.endless_epoch and batches else loop.epochs_begun
    elif epochs is None and loop.schedule:
        epochs = math.ceil(in_all / batches) if in_all and batches else loop.schedule.epochs
        epochs = epochs if epochs and epochs >= loop.epochs_begun else None
    stands_alone = bool(loop.schedule and loop.schedule.stands_alone)
    is_one_pass = stands_alone and epochs is None and loop.epochs_begun == 1 and not loop.endless_epoch
    return Horizon(
        batches=batches or max(ASSUMED_STREAM_BATCHES, len(last.batches)),
        batches_known=bool(batches),
        # Passes of a few batches are not epochs, and there will be many more of them.
        epochs=epochs or (1 if is_one_pass else max(ASSUMED_EPOCHS, loop.epochs_begun + 1)),
        epochs_known=epochs is not None,
        epochs_seen=loop.epochs_begun,
        one_iterator=loop.endless_epoch is not None,
        is_renewed=loop.is_renewed,
        most_iterators=loop.most_iterators,
        seems_one_pass=is_one_pass,
        own_cache=loop.cached_read and loop.cached_read.path,
        cached_read_seconds=loop.cached_read and loop.cached_read.seconds,
    )


def within_a_longer_loop(loop: Loop, horizon: Horizon, loops: list[Loop], epochs: int | None) -> Horizon:
    """A short loader that is cycled beside a long one makes many passes in each of that one's epochs."""
    for other in loops:
        if other is loop or other.pid != loop.pid or not (other.trains and loop.trains and other.passes):
            continue
        calls = other.passes[0].calls
        inside = [
            trip
            for trip in loop.passes
            if calls[0].host_entered < trip.batches[-1].host_entered < calls[-1].host_entered
        ]
        if other.kind.has_dataset and len(inside) > 1 and other.passes[0].length:
            longer = find_horizon(other, False, epochs)
            in_all = longer.epochs * longer.batches * loop.batches / other.batches
            update = {"epochs": math.ceil(in_all / horizon.batches), "epochs_known": longer.epochs_known}
            return horizon.model_copy(update={**update, "seems_one_pass": False})
    return horizon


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


def later_fetches(loop: Loop) -> list[Fetch]:
    """Leaves out each process's first fetch, which opens files and warms caches."""
    firsts = {fetch.pid: fetch for fetch in reversed(loop.fetches)}
    return [fetch for fetch in loop.fetches if fetch is not firsts[fetch.pid]]


def fetch_splits(loop: Loop) -> tuple[Split, Split]:
    """Reading and collating, per batch."""
    fetches = later_fetches(loop) or loop.fetches
    if not fetches:
        return Split(), Split()
    read = _split((fetch.read_wall, fetch.read_cpu, fetch.read_queued) for fetch in fetches)
    return read, _split((fetch.collate_wall, fetch.collate_cpu, fetch.collate_queued) for fetch in fetches)


def _split(times: Iterable[tuple[float, float, float]]) -> Split:
    wall, cpu, queued = map(fmean, zip(*times, strict=True))
    cpu = min(max(cpu, 0), wall)
    queued = min(max(queued, 0), wall - cpu)
    return Split(cpu=cpu, queued=queued, blocked=wall - cpu - queued)
