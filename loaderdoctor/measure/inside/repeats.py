"""What comes again when it should not: an order, a first batch, or random draws."""

from collections.abc import Hashable
from itertools import combinations
from statistics import fmean

from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.timeline import Loop, Pass
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.inside import Iterators, RepeatedGenerator

_FEW_BATCHES = 4
_GLOBAL_GENERATORS = ("random", "numpy.random", "torch")
_FEWEST_ITERATORS = 4
_FEWEST_DISTINCT = 8  # a shuffle repeats that many by chance once in 40,320 times at most


def _opening(recording: Recording, loop: Loop, trip: Pass) -> list[Hashable]:
    """The first batches of indices of a pass, or for a stream, the first samples of its first worker."""
    if trip.indices:
        return [tuple(batch) for batch in trip.indices[:64]]
    later = [other.calls[0].host_entered for other in loop.passes if other.id > trip.id]
    return [
        tuple(sample)
        for event in recording.of(events.Samples)
        if event.head
        and event.worker == 0
        and (event.pid in trip.workers or (event.pid, event.pass_id) == (loop.pid, trip.id))
        and trip.calls[0].host_entered <= event.time / 1e9 < min(later, default=float("inf"))
        for sample in event.samples
    ]


def repeated_opening(recording: Recording, loop: Loop) -> int:
    if len(loop.passes) < 2 or not (loop.passes[0].is_whole or len(loop.passes[0].batches) > _FEW_BATCHES):
        return 0
    first, second = loop.passes[:2]
    if first.indices and first.indices == sorted(map(sorted, first.indices)):
        return 0  # whatever its code mentions, nothing is shuffled
    if first.indices and second.indices:
        return _repeated_batches(first.indices, second.indices, max(1, first.settings["num_workers"]))
    one, other = (_opening(recording, loop, trip) for trip in (first, second))
    shared = min(len(one), len(other))
    return shared if one[:shared] == other[:shared] and len(set(one[:shared])) >= _FEWEST_DISTINCT else 0


def _repeated_batches(first: list[list[int]], second: list[list[int]], workers: int) -> int:
    """Workers start their batches a little out of order, so each is looked for near its own place."""
    slack = 0 if workers == 1 else 2 * workers
    head = second[: 16 + slack]
    if any(batch not in first[max(0, place - slack) : place + slack + 1] for place, batch in enumerate(head)):
        return 0
    count = sum(map(len, head))
    by_chance = len(head[0]) == 1 and len(first) <= 4 * slack
    return count if count >= _FEWEST_DISTINCT and not by_chance else 0


def reach(loop: Loop) -> tuple[int, int | None]:
    """Returns how many indices the first pass drew, and how many differ if no new ones were still coming."""
    drawn = [index for batch in loop.passes[0].indices for index in batch]
    reached = len(set(drawn))
    return len(drawn), reached if len(set(drawn[: len(drawn) // 2])) == reached else None


def iterators(recording: Recording, loop: Loop) -> Iterators | None:
    def is_left_early(trip: Pass) -> bool:
        return (
            not (trip.is_whole or trip.is_cut)
            and len(trip.batches) <= _FEW_BATCHES
            and len(trip.batches) != trip.length
        )

    left = [trip for trip in loop.passes[:-1] if is_left_early(trip)]
    if len(left) < max(_FEWEST_ITERATORS, len(loop.passes) / 2):
        return None
    # Workers fetch ahead, in any order, so look for a batch that every iterator began with.
    ahead = [
        set(_opening(recording, loop, trip)[: max(1, len(trip.workers))]) for trip in left[:_FEWEST_ITERATORS]
    ]
    varied = bool(left[0].indices) or len(set(_opening(recording, loop, left[0]))) > 1
    return Iterators(
        count=len(left) + 1,
        batches_each=fmean(len(trip.batches) for trip in left),
        same_batch=varied
        and not recording.of(events.OtherDataset, loop=loop.key)
        and bool(set.intersection(*ahead)),
    )


def _gives_the_same_draws(
    one: list[events.WorkerState], other: list[events.WorkerState], path: str, may_reseed: bool
) -> bool:
    """Both start alike and are drawn from, and neither is seeded anew as it fetches."""
    starts, afters = (
        [looks[place].summary["generators"].get(path) for looks in (one, other)] for place in (0, 1)
    )
    if starts[0] is None or starts[0] != starts[1]:
        return False
    ends = [looks[-1].summary["generators"].get(path) for looks in (one, other)]
    if starts[0] in ends:
        return False
    origins = {look.summary["origins"].get(path) for look in (*one, *other)}
    if None not in origins:
        return len(origins) == 1
    # Samples may take different numbers of draws. A library could be seeding a global generator.
    return afters[0] == afters[1] or not (may_reseed or path in _GLOBAL_GENERATORS)


def generators(recording: Recording, loop: Loop, stream: bool, may_reseed: bool) -> list[RepeatedGenerator]:
    first, *later = (
        [looks for pid in trip.workers[:4] if len(looks := recording.of(events.WorkerState, pid=pid)) > 1]
        for trip in loop.passes[:2]
    )
    # Workers that share out a stream may need the same draws, to agree on its order.
    by_design = stream and any(event.pid in loop.workers for event in recording.of(events.AskedWorker))
    restarted = later[0] if later and loop.passes[0].workers != loop.passes[1].workers else []
    found = []
    if first:
        for path in first[0][0].summary["generators"]:
            if not by_design and any(
                _gives_the_same_draws(*pair, path, may_reseed) for pair in combinations(first, 2)
            ):
                found.append(RepeatedGenerator(path=path, across="workers"))
            elif any(
                _gives_the_same_draws(*pair, path, may_reseed) for pair in zip(first, restarted, strict=False)
            ):
                found.append(RepeatedGenerator(path=path, across="epochs"))
    return found
