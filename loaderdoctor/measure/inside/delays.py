"""Where batches are held up, apart from the fetch's own code."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from statistics import fmean, median

from loaderdoctor.measure.recording import Recording, location
from loaderdoctor.measure.timeline import Fetch, Loop, Pass
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import CollectionRow, IndicesRow, SamplerRow
from loaderdoctor.record.inside import FirstBatch, Pauses, Stragglers
from loaderdoctor.record.result import Horizon

_TIMES_USUAL = 3
_NOTICEABLE_SECONDS = 0.015
_LISTED = 10


def _fetches_of(loop: Loop, trip: Pass) -> list[Fetch]:
    later = min((one.calls[0].host_entered for one in loop.passes if one.id > trip.id), default=math.inf)
    return [fetch for fetch in loop.fetches if trip.calls[0].host_entered <= fetch.started < later]


def _by_worker(loop: Loop, trip: Pass) -> list[list[Fetch]]:
    found = defaultdict(list)
    for fetch in _fetches_of(loop, trip):
        found[fetch.pid].append(fetch)
    return [found[pid] for pid in trip.workers]


def batches_per_worker(loop: Loop) -> list[int]:
    """Empty until every worker has had its turn."""
    trip = loop.passes[0]
    had_turns = trip.is_whole or len(trip.batches) > len(trip.workers)
    return list(map(len, _by_worker(loop, trip))) if had_turns else []


def hand_over_seconds(loop: Loop) -> float:
    """From when a batch is both ready and asked for, until the loop has it. Workers take turns in order."""
    trip = loop.passes[0]
    workers = [fetches for fetches in _by_worker(loop, trip) if fetches]
    delays = []
    for number, call in enumerate(trip.batches if workers else []):
        turn, worker = divmod(number, len(workers))
        if 0 < turn < len(workers[worker]):
            fetch = workers[worker][turn]
            ready = fetch.started + fetch.read_wall + fetch.collate_wall
            delays.append(max(0, call.host_left - max(call.host_entered, ready)))
    return median(delays) if delays else 0


def first_batch(recording: Recording, loop: Loop, horizon: Horizon) -> FirstBatch | None:
    """What every pass paid. One that was paid only once is no part of a pass, unless that is the run."""
    delays = []
    for trip in (trip for trip in loop.passes if not trip.skipped):
        fetches = _by_worker(loop, trip)[0] if trip.workers else _fetches_of(loop, trip)
        walls = [fetch.read_wall for fetch in fetches]
        if len(walls) > 1:
            call, usual = trip.batches[0], fmean(walls[1:])
            waited = call.host_left - max(call.host_entered, trip.workers_ready)
            delays.append(min(waited, walls[0] - usual) if walls[0] > _TIMES_USUAL * usual else 0)
    comes_again = (
        len(delays) > 1
        or horizon.epochs == 1
        or (bool(loop.workers) and not loop.passes[0].settings["persistent_workers"])
    )
    if not delays or not comes_again or min(delays) < _NOTICEABLE_SECONDS:
        return None
    sampled = [
        event
        for event in recording.of(events.FirstFetch)
        if event.pid in loop.workers or (event.pid == loop.pid and event.pass_id in loop.pass_ids)
    ]
    found = FirstBatch(seconds=min(delays), passes=len(delays))
    if sampled:
        found.location, found.innermost = location(sampled[-1].site), location(sampled[-1].innermost)
    return found


def sampler_seconds(recording: Recording, loop: Loop, horizon: Horizon) -> float:
    """For an epoch: the two longest calls, in which an order is built, and the rest in proportion."""
    spent = defaultdict(list)
    for pid, row in recording.rows(SamplerRow):
        if pid == loop.pid:
            spent[row.pass_id].append(row.took / 1e9)
    epochs = []
    for trip in [trip for trip in loop.passes if trip.is_over] or loop.passes:
        *rest, second, longest = sorted([0.0, 0.0, *spent[trip.id]])
        scale = 1 if trip.is_over else horizon.batches / len(trip.batches)
        epochs.append(longest + second + sum(rest) * scale)
    return fmean(epochs)


def _pauses_in_fetches(recording: Recording, loop: Loop) -> dict[Fetch, list[float]]:
    by_pid = defaultdict(list)
    for fetch in loop.fetches:
        by_pid[fetch.pid].append(fetch)
    found = defaultdict(list)
    for pid, pause in recording.rows(CollectionRow):
        fetches, started = by_pid[pid], pause.started / 1e9
        if place := bisect_right(fetches, started, key=lambda one: one.started):
            fetch = fetches[place - 1]
            if started <= fetch.started + fetch.read_wall + fetch.collate_wall:
                found[fetch].append(pause.took / 1e9)
    return found


def pauses(recording: Recording, loop: Loop, tracked_objects: int) -> Pauses | None:
    found = [seconds for some in _pauses_in_fetches(recording, loop).values() for seconds in some]
    if not found:
        return None
    total = sum(fetch.read_wall + fetch.collate_wall for fetch in loop.fetches)
    return Pauses(
        count=len(found), longest=max(found), share=sum(found) / total, tracked_objects=tracked_objects
    )


def stragglers(recording: Recording, loop: Loop) -> Stragglers | None:
    """Batches that are slow because of one sample, and not because of a pause or a queue for a CPU."""
    slowest = {
        (pid, row.started / 1e9): (row.slowest, row.slowest_took / 1e9 if len(row.indices) > 1 else None)
        for pid, row in recording.rows(IndicesRow)
    }
    paused, seen = _pauses_in_fetches(recording, loop), Counter[int]()
    times = {}
    for fetch in loop.fetches:
        seen[fetch.pid] += 1
        if seen[fetch.pid] > 1:  # a first fetch opens files
            times[fetch] = fetch.read_wall - fetch.read_queued - sum(paused.get(fetch, ()))
    usual = median(times.values()) if times else 0
    late = []
    for fetch, seconds in times.items():
        if (
            seconds > max(_TIMES_USUAL * usual, usual + _NOTICEABLE_SECONDS)
            and (fetch.pid, fetch.started) in slowest
        ):
            index, sample_seconds = slowest[fetch.pid, fetch.started]
            if sample_seconds is None or sample_seconds >= (seconds - usual) / 3:
                late.append((sample_seconds or seconds, index))
    if not late:
        return None
    listed = {str(index): seconds for seconds, index in sorted(late, reverse=True)[:_LISTED]}
    return Stragglers(slowest=listed, count=len(late), of_batches=len(times), usual_fetch=usual)
