"""From the totals of the traced samples to figures for one sample."""

from loaderdoctor.measure.recording import Recording, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events, parts
from loaderdoctor.record.base import Location
from loaderdoctor.record.dissection import Dissection, LineWork, StoreSeen, Work
from loaderdoctor.record.inside import ChunkedStore, HotLine


def read(recording: Recording, loop: Loop) -> Dissection | None:
    found = (
        event
        for event in recording.of(events.Dissected)
        if event.pid in loop.workers or (event.pid == loop.pid and event.pass_id in loop.pass_ids)
    )
    traced = max(found, key=lambda event: event.samples, default=None)
    if traced is None or not traced.samples:
        return None
    count = traced.samples
    return Dissection(
        samples=count,
        entries=traced.entries,
        read=traced.read / count,
        delivered=traced.delivered,
        unit="batch" if traced.is_of_batches else "sample",
        opens=traced.counts.get("opens", 0) / count,
        seeks=traced.counts.get("seeks", 0) / count,
        connections=traced.counts.get("connections", 0) / count,
        requests=traced.counts.get("requests", 0) / count,
        received=traced.counts.get("received", 0) / count,
        draws=traced.draws,
        lines=[_line(line, traced) for line in traced.lines],
        stores=[StoreSeen(**store) for store in traced.stores],
    )


def _work(call: parts.TracedCall, of_nanoseconds: int, samples: int) -> Work:
    share = min(1, call["nanoseconds"] / max(1, of_nanoseconds))
    return Work(share=share, runs=call["runs"] / samples, samples=call["samples"], results=call["results"])


def _line(line: parts.TracedWork, traced: events.Dissected) -> LineWork:
    count, place = traced.samples, location(line["site"])
    assert place is not None
    return LineWork(
        **_work(line["whole"], traced.nanoseconds, count).model_dump(),
        location=place,
        last_line=line["last"],
        turns=line["turns"] / count,
        read=line["read"] / count,
        made=line["made"] / count,
        follows_a_draw=line["follows_a_draw"],
        names=line["names"],
        calls={call["name"]: _work(call, line["whole"]["nanoseconds"], count) for call in line["calls"]},
    )


def hot_lines(traced: Dissection) -> list[HotLine]:
    """For where too few stacks were sampled. Tracing slows Python down, so these shares are rougher."""
    return [HotLine(part="read", share=line.share, location=line.location) for line in traced.lines[:3]]


def hdf5_arrays(traced: Dissection | None) -> list[ChunkedStore]:
    arrays = (store.facts for store in (traced.stores if traced else []) if store.kind == "h5py.Dataset")
    return [
        ChunkedStore.model_validate({name: facts.get(name) for name in ChunkedStore.model_fields})
        for facts in arrays
        if {"name", "chunks"} <= facts.keys()
    ]


def set_up_lines(recording: Recording, loader: str) -> dict[str, Location]:
    """Those that are nearest to the loader come first."""
    return {
        one.call: place for one in recording.of(events.SetUp, key=loader) if (place := location(one.site))
    }
