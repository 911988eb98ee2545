"""What each process of a loop had to run on, and what its threads did."""

from collections.abc import Callable
from itertools import pairwise

from loaderdoctor.measure.recording import Recording, first, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.result import Narrowing, Process


def main_process(recording: Recording, loop: Loop) -> Process:
    usage = [event for event in recording.of(events.Usage, pid=loop.pid) if event.pass_id in loop.pass_ids]
    # From the second batch on: the first step starts thread pools and may compile.
    warm = loop.passes[0].batches[1:2]
    settled = [event for event in usage if warm and event.time / 1e9 >= warm[0].host_entered]
    return _process(recording, loop.pid, settled if len(settled) > 1 else usage)


def worker_processes(recording: Recording, loop: Loop) -> list[Process]:
    """Those of the pass that ran longest."""
    trip = max(loop.passes, key=lambda trip: len(trip.calls))
    pids = [pid for pid in trip.workers if recording.of(events.ProcessFacts, pid=pid)]
    return [_process(recording, pid, recording.of(events.Usage, pid=pid)) for pid in pids]


def _process(recording: Recording, pid: int, usage: list[events.Usage]) -> Process:
    facts = first(reversed(recording.of(events.ProcessFacts, pid=pid)))
    memory = recording.footprints.get(pid, [])
    process = Process(
        mask=facts.mask if facts else None,
        pools=facts.pools if facts else {},
        variables=facts.variables if facts else {},
        private_memory=max((private for _, private, _ in memory), default=None),
        over_time=[(round(time - memory[0][0], 2), private, files) for time, private, files in memory[:100]],
    )
    if len(usage) < 2 or usage[-1].time == usage[0].time:
        return process

    def rate(total: Callable[[events.Usage], int]) -> float:
        # By steps, because a thread that ends takes its total with it.
        steps = pairwise(usage)
        spent = sum(max(0, total(after) - total(before)) for before, after in steps)
        return float(spent / (usage[-1].time - usage[0].time))

    process.cpu, process.queued = rate(lambda one: one.own_cpu), rate(lambda one: one.own_queued)
    process.native_cpu = rate(lambda one: one.native_cpu)
    process.native_queued = rate(lambda one: one.native_queued)
    seen = process.cpu + process.native_cpu + rate(lambda one: one.other_cpu)
    process.passing_cpu = max(0, rate(lambda one: one.all_cpu) - seen)
    process.native_threads = max(event.busy_native_threads for event in usage)
    return process


def narrowings(recording: Recording, loop: Loop) -> list[Narrowing]:
    """One for each cause. A parent, such as the caller of mp.spawn, passes its mask on."""
    found: dict[object, Narrowing] = {}
    for event in recording.of(events.Narrowed):
        found.setdefault(
            (event.by, str(location(event.site))),
            Narrowing(
                mask=event.mask,
                in_worker=event.pid in loop.workers,
                by=event.by,
                variables=event.variables,
                location=location(event.site),
            ),
        )
    return list(found.values())
