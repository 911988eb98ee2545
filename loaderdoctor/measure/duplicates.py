"""Tells workers that repeat one stream from samples that merely coincide."""

from collections import Counter
from collections.abc import Hashable, Sequence

from loaderdoctor.record.result import Duplicates

Sample = tuple[int, ...]  # a checksum for each field
_FEWEST_MATCHES = 4
_TIMES_CHANCE = 2


def find_duplicates(by_worker: Sequence[Sequence[Sample]], asks_for_worker: bool) -> Duplicates | None:
    streams = [stream for stream in by_worker if stream]
    if len(streams) < 2:
        return None
    views: list[Sequence[Sequence[Hashable]]] = [streams]
    if not asks_for_worker:  # random augmentation hides a repeat in every field but the label or the id
        fields = min(len(sample) for stream in streams for sample in stream)
        views += [[[sample[field] for sample in stream] for stream in streams] for field in range(fields)]
    for view in views:
        compared = sum(map(len, view))
        if _match_across_workers(view):
            most = _largest_share(view)
            return Duplicates(
                copies=round(compared / most, 2), compared=compared, asks_for_worker=asks_for_worker
            )
        if not asks_for_worker and _run_in_step(view) and (view is streams or not _cycles(view[0])):
            return Duplicates(copies=len(view), compared=compared, asks_for_worker=False)
    return None


def _largest_share(streams: Sequence[Sequence[Hashable]]) -> int:
    """How many samples there would be if each value came from one worker only."""
    union: Counter[Hashable] = Counter()
    for stream in streams:
        union |= Counter(stream)
    return union.total()


def _pairs(count: int) -> int:
    return count * (count - 1) // 2


def _chance_of_a_match(streams: Sequence[Sequence[Hashable]]) -> float:
    """Within one worker, where a repeat is the dataset's own doing."""
    matches = sum(_pairs(count) for stream in streams for count in Counter(stream).values())
    return matches / max(1, sum(_pairs(len(stream)) for stream in streams))


def _match_across_workers(streams: Sequence[Sequence[Hashable]]) -> bool:
    within = sum(_pairs(count) for stream in streams for count in Counter(stream).values())
    across = (
        sum(_pairs(count) for count in Counter(v for stream in streams for v in stream).values()) - within
    )
    pairs_within = sum(_pairs(len(stream)) for stream in streams)
    pairs_across = _pairs(sum(map(len, streams))) - pairs_within
    # Three more matches than were seen: having seen none within a worker does not make the chance zero.
    expected = (within + 3) / max(1, pairs_within) * pairs_across
    return across >= _FEWEST_MATCHES and across > _TIMES_CHANCE * expected + 2 * expected**0.5


def _run_in_step(streams: Sequence[Sequence[Hashable]]) -> bool:
    """Whether all workers give the same sequence, and it is varied enough to rule out chance."""
    length = min(map(len, streams))
    heads = [list(stream[:length]) for stream in streams]
    if any(head != heads[0] for head in heads):
        return False
    return length >= _FEWEST_MATCHES and _chance_of_a_match(heads[:1]) ** length < 1e-4


def _cycles(values: Sequence[Hashable]) -> bool:
    """Whether the values repeat with a period. Labels such as `number % 10` match in all workers anyway."""
    return any(values[period:] == values[:-period] for period in range(1, len(values) - _FEWEST_MATCHES + 1))
