"""Leaves out a step that stood still once, as for a recompile. Pauses that come back are part of the loop."""

from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from loaderdoctor.measure.timeline import Loop, Pass
from loaderdoctor.probe.protocol.pacing import MOST_PAUSES, SHORTEST_PAUSE_SECONDS, head_batches, is_pause
from loaderdoctor.probe.protocol.rows import CALL_BATCH

_FEWEST_BATCHES = 8


class Pause(NamedTuple):
    pass_id: int
    call: int  # the one that came late
    batch: int  # counted through all passes
    seconds: float


def find(loop: Loop) -> list[Pause]:
    gaps, taken = [], 0
    for trip in loop.passes:
        for place, (before, call) in enumerate(pairwise(trip.calls), 1):
            taken += before.kind == CALL_BATCH
            # The first step is left out in any case.
            gap = call.entered - before.left - call.elsewhere
            if gap > SHORTEST_PAUSE_SECONDS and taken > 1:
                gaps.append(Pause(trip.id, place, taken, gap))
    if not gaps:
        return []
    periods = [later.left - earlier.left for trip in loop.passes for earlier, later in pairwise(trip.batches)]
    if len(periods) < _FEWEST_BATCHES:
        return []
    usual = fmean(sorted(periods)[: -MOST_PAUSES - 1] if loop.cycle == 1 else periods)
    pauses = [gap for gap in gaps if is_pause(gap.seconds, usual * loop.cycle)]
    longest_run = max((later.batch - earlier.batch for earlier, later in pairwise(pauses)), default=0)
    come_back = len(pauses) > MOST_PAUSES or (len(pauses) > 1 and taken - pauses[-1].batch <= longest_run)
    return [] if come_back else pauses


def left_out(loop: Loop) -> Loop:
    passes = list(loop.passes)
    for pause in reversed(find(loop)):
        passes = [
            _without(trip, pause, loop.is_pool) if trip.id == pause.pass_id else trip for trip in passes
        ]
    return replace(loop, passes=passes)


def _without(trip: Pass, pause: Pause, is_pool: bool) -> Pass:
    """Workers went on meanwhile, so the batches after a pause come free, and go too."""
    workers = 0 if is_pool else trip.settings["num_workers"]
    ready = head_batches(workers, trip.settings.get("prefetch_factor", 1)) if workers else 1
    following = trip.calls[pause.call : pause.call + (0 if is_pool else ready)]
    dropped = next((n for n, call in enumerate(following) if call.kind != CALL_BATCH), len(following))
    before, after = trip.calls[: pause.call], trip.calls[pause.call + dropped :]
    shift = following[dropped - 1].left - before[-1].left if dropped else pause.seconds
    moved = [call._replace(entered=call.entered - shift, left=call.left - shift) for call in after]
    warm_up = max(pause.call, trip.warm_up - dropped) if trip.warm_up > pause.call else trip.warm_up
    return replace(trip, calls=before + moved, warm_up=warm_up)
