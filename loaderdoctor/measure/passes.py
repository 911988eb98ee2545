"""Mends the passes that are no epochs, so that each moment of a step lies within one pass."""

from dataclasses import replace
from itertools import zip_longest

from loaderdoctor.measure.timeline import Call, Loop, Pass
from loaderdoctor.probe.protocol.pacing import head_batches
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_SHUTDOWN


def extend_over_their_steps(loop: Loop) -> None:
    """Under `next(iter(loader))`, a pass's step comes after its last call, and lasts until the next pass."""
    for trip, following in zip_longest(loop.passes, loop.passes[1:]):
        last = trip.calls[-1]
        if trip.followed_at is not None:
            ended = trip.followed_at - (following.inspected_for if following else 0)
            if ended > last.host_left:
                on_its_clock = max(ended, last.left)
                trip.calls.append(Call(CALL_SHUTDOWN, on_its_clock, on_its_clock, ended, 0, ended))


def join_side_by_side(loop: Loop) -> None:
    """Iterators that are read in turn, as by `zip(loader, loader)`, make one pass together."""
    groups: list[list[Pass]] = []
    busy_until = 0.0
    for trip in loop.passes:
        if trip.calls[0].host_entered < busy_until:
            groups[-1].append(trip)
        else:
            groups.append([trip])
        busy_until = max(busy_until, trip.batches[-1].host_entered)
    if len(groups) < len(loop.passes):
        loop.most_iterators = max(2, len(_opening(groups[0])))
        loop.passes = [_joined(group) for group in groups]
        loop.epochs_begun = len(groups)


def _opening(group: list[Pass]) -> list[Pass]:
    """Gives those that began before any had ended. The others take the place of one that has."""
    first_end = min(trip.batches[-1].host_entered for trip in group)
    return [trip for trip in group if trip.calls[0].host_entered <= first_end]


def _joined(group: list[Pass]) -> Pass:
    first, opening = group[0], _opening(group)
    ordered = sorted((call for trip in group for call in trip.calls), key=lambda call: call.host_entered)
    places = [place for place, call in enumerate(ordered) if call.kind == CALL_BATCH]
    calls, pending = ordered[: places[0]], 0.0
    # Starting or ending one iterator while the others go on is a part of the wait for the next batch.
    for call in ordered[places[0] : places[-1] + 1]:
        if call.kind == CALL_BATCH:
            calls.append(call._replace(entered=call.entered - pending))
        pending = 0 if call.kind == CALL_BATCH else pending + call.left - call.entered
    lengths = [trip.length or 0 for trip in opening]
    head = head_batches(first.settings["num_workers"], first.settings.get("prefetch_factor", 1))
    return replace(
        first,
        calls=calls + ordered[places[-1] + 1 :],
        length=sum(lengths) if all(lengths) else None,
        workers=list(dict.fromkeys(pid for trip in group for pid in trip.workers)),
        workers_ready=max(trip.workers_ready for trip in opening),
        indices=[batch for trip in group for batch in trip.indices],
        is_over=group[-1].is_over,
        is_cut=any(trip.is_cut for trip in group),
        skipped=sum(trip.skipped for trip in group),
        warm_up=max(first.warm_up, head * len(opening)),
        followed_at=group[-1].followed_at,
    )
