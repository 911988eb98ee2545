"""Counts each rank's batches in the same epoch of the same loop."""

from collections import defaultdict
from typing import NamedTuple

from loaderdoctor.measure.recording import Recording, location
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_END, CallRow
from loaderdoctor.record.hangs import UnevenRanks
from loaderdoctor.record.units import plural


class _Count(NamedTuple):
    batches: int
    is_final: bool
    is_under_way: bool


def uneven_ranks(recording: Recording) -> UnevenRanks | None:
    """Only where the ranks exchange something in the loop: it trains, or a rank is stuck in it."""
    ranks = {event.pid: event.rank for event in recording.of(events.Rank) if event.world > 1}
    taken: dict[tuple[int, int], int] = defaultdict(int)
    ended = set()
    if ranks:
        for pid, call in recording.rows(CallRow):
            if call.kind == CALL_BATCH:
                taken[pid, call.pass_id] += call.batches
            elif call.kind == CALL_END:
                ended.add((pid, call.pass_id))
    epochs: dict[tuple[str, int], dict[int, _Count]] = defaultdict(dict)
    begun: dict[tuple[int, str], int] = defaultdict(int)
    for event in (event for event in recording.of(events.PassBegan) if event.pid in ranks):
        pid, trip, place = event.pid, (event.pid, event.id), recording.positions.get(event.pid)
        begun[pid, event.loop] += 1
        is_last = place is not None and place.pass_id == event.id and trip not in ended
        batches = max(taken[trip], place.batches if place and is_last else 0)
        if event.length is not None and trip not in ended and batches <= event.length:
            count = _Count(event.length, True, is_last)
        else:
            count = _Count(batches, trip in ended, is_last)
        epochs[event.loop, begun[pid, event.loop]][ranks[pid]] = count
    training = {event.loop for event in recording.of(events.Trains)}
    for (loop, _), counts in epochs.items():
        fewest = min((count.batches for count in counts.values() if count.is_final), default=None)
        longer = [count for count in counts.values() if fewest is not None and count.batches > fewest]
        has_parted = not all(count.is_under_way for count in counts.values())
        is_stuck = recording.ending != "done" and has_parted and any(count.is_under_way for count in longer)
        if longer and (loop in training or is_stuck):
            return UnevenRanks(
                batches={str(rank): counts[rank].batches for rank in sorted(counts)},
                unfinished=[str(rank) for rank in sorted(counts) if not counts[rank].is_final],
                location=location(recording.of(events.PassBegan, loop=loop)[0].site),
                allows_for_it=bool(recording.of(events.AllowsUneven)),
                has_parted=has_parted,
            )
    return None


def in_words(uneven: UnevenRanks) -> str:
    """The two ranks that differ most."""
    in_order = sorted(uneven.batches, key=lambda rank: (uneven.batches[rank], rank in uneven.unfinished))
    few, many = in_order[0], in_order[-1]
    least = "at least " if many in uneven.unfinished else ""
    return (
        f"Rank {few} gets {plural(uneven.batches[few], 'batch')} in an epoch, "
        f"and rank {many} {least}{uneven.batches[many]:,}."
    )
