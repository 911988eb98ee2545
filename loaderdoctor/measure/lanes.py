"""Lays a loop out in time: a lane for its own process, one for each worker, and one for the GPU."""

import math
from bisect import bisect_right
from collections import defaultdict

from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol.rows import CALL_END, CALL_ITER, CALL_SHUTDOWN
from loaderdoctor.record.traces import Lane, Timeline

Spans = dict[str, list[tuple[float, float]]]
_MAX_WORKERS = 16
_EXACT_CALLS, _STRETCHES = 200, 120


def lay_out(loop: Loop, traced: tuple[float, float] = (math.inf, math.inf)) -> Timeline:
    calls = [call for trip in loop.passes for call in trip.calls]
    began, ended = calls[0].host_entered, max(calls[-1].host_left, calls[0].host_entered + 1e-6)
    limit = calls[_EXACT_CALLS].host_entered if len(calls) > 2 * _EXACT_CALLS else None
    workers = _threads(loop) if loop.passes[0].settings["executor"] == "thread" else _workers(loop)
    noun = "Thread" if loop.passes[0].settings["executor"] == "thread" else "Worker"
    lanes = {"Main": _loop_spans(loop, on_host=True)}
    lanes.update({f"{noun} {number}": spans for number, spans in enumerate(workers[:_MAX_WORKERS], 1)})
    if loop.clock == "cuda":
        lanes["GPU"] = _loop_spans(loop, on_host=False)
    return Timeline(
        seconds=round(ended - began, 6),
        lanes=[Lane(name=name, spans=_kept(spans, began, limit, ended)) for name, spans in lanes.items()],
        epochs=[round(trip.calls[0].host_entered - began, 6) for trip in loop.passes[:_STRETCHES]],
        condensed_from=None if limit is None else round(limit - began, 6),
        traced=(max(0, traced[0] - began), min(traced[1], ended) - began)
        if traced[0] < ended and traced[1] > began
        else None,
        hidden_workers=max(0, len(workers) - _MAX_WORKERS),
    )


def _loop_spans(loop: Loop, on_host: bool) -> Spans:
    spans: Spans = defaultdict(list)
    for trip in loop.passes:
        previous = None
        for call in trip.calls:
            entered, left = (call.host_entered, call.host_left) if on_host else (call.entered, call.left)
            if previous is not None:
                spans["step"].append((previous, entered))
            previous = left
            if call.kind == CALL_SHUTDOWN or (call.kind == CALL_END and trip.workers):
                spans["shutdown"].append((entered, left))
                continue
            ready = left if call.kind == CALL_ITER else min(left, max(entered, trip.workers_ready))
            spans["startup"].append((entered, ready))
            spans["wait"].append((ready, left))
    return spans


def _workers(loop: Loop) -> list[Spans]:
    """Each epoch's first worker goes in the first lane, so that a restart shows as a gap."""
    places = {pid: (place, trip) for trip in reversed(loop.passes) for place, pid in enumerate(trip.workers)}
    lanes: list[Spans] = [defaultdict(list) for _ in range(max(len(trip.workers) for trip in loop.passes))]
    started = set()
    for fetch in loop.fetches:
        if fetch.pid in places:
            place, trip = places[fetch.pid]
            if fetch.pid not in started and not loop.is_pool:
                started.add(fetch.pid)
                lanes[place]["startup"].append((trip.calls[0].host_entered, fetch.started))
            lanes[place]["fetch"].append(
                (fetch.started, fetch.started + fetch.read_wall + fetch.collate_wall)
            )
    return lanes


def _threads(loop: Loop) -> list[Spans]:
    """Fetches do not say which thread made them, so each goes to the lane that has been free longest."""
    lanes: list[list[tuple[float, float]]] = [[] for _ in range(loop.passes[0].settings["num_workers"])]
    if lanes:
        for fetch in loop.fetches:
            lane = min(lanes, key=lambda spans: spans[-1][1] if spans else 0)
            lane.append((fetch.started, fetch.started + fetch.read_wall + fetch.collate_wall))
    return [{"fetch": lane} for lane in lanes]


def _kept(spans: Spans, began: float, limit: float | None, ended: float) -> Spans:
    """Exact up to `limit`. After it, each short stretch has one span of each kind: their total."""
    limit = ended if limit is None else limit
    edges = [limit + (ended - limit) * number / _STRETCHES for number in range(_STRETCHES + 1)]
    filled, kept = edges[:-1], {}
    for kind, found in spans.items():
        exact = [(max(start, began), min(end, limit)) for start, end in found if start < limit]
        totals = [0.0] * _STRETCHES
        for start, end in (span for span in found if span[1] > limit):
            for place in range(
                max(0, bisect_right(edges, start) - 1), min(_STRETCHES, bisect_right(edges, end))
            ):
                totals[place] += max(0, min(end, edges[place + 1]) - max(start, edges[place]))
        for place, total in enumerate(totals):
            exact.append((filled[place], filled[place] + total))
            filled[place] += total
        kept[kind] = [
            (round(start - began, 6), round(end - began, 6)) for start, end in exact if end - start >= 1e-6
        ]
    return {kind: found for kind, found in kept.items() if found}
