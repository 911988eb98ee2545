"""The ranks of a distributed run, side by side."""

import zlib
from itertools import combinations

from loaderdoctor.measure import timing
from loaderdoctor.measure.duplicates import find_duplicates
from loaderdoctor.measure.recording import Recording, first
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.result import Duplicates, Horizon, Loader, Rank

_KEPT = 500


def rank_of(recording: Recording, loop: Loop) -> events.Rank | None:
    return first(reversed(recording.of(events.Rank, pid=loop.pid)))


def samples_of_first_pass(recording: Recording, loop: Loop) -> list[events.Samples]:
    """What the loop's own process and its workers recorded. A later pass repeats the data by design."""
    later = [event.time for event in recording.of(events.Again, pid=loop.pid, loop=loop.key)]
    return [
        event
        for event in recording.of(events.Samples)
        if (event.pid in loop.passes[0].workers and (not later or event.time < later[0]))
        or (event.pid == loop.pid and event.pass_id == min(loop.pass_ids))
    ]


def describe_ranks(recording: Recording, loops: list[Loop], loader: Loader, horizon: Horizon) -> list[Rank]:
    ranks = []
    for loop in loops:
        if facts := rank_of(recording, loop):
            epoch, (read, collate) = timing.mean_epoch(loop, horizon), timing.fetch_splits(loop)
            samples = [sample for event in samples_of_first_pass(recording, loop) for sample in event.samples]
            content = first(
                one for one in recording.of(events.Content, key=loader.key) if one.parent == loop.pid
            )
            delivers = (loop.passes[0].length or 0) * (loader.batch_size or 1)
            ranks.append(
                Rank(
                    rank=facts.rank,
                    wait_share=epoch.wait_share,
                    seconds_per_batch=epoch.total / horizon.batches,
                    fetch_seconds=read.wall + collate.wall,
                    samples=[zlib.crc32(repr(sample).encode()) for sample in samples[:_KEPT]],
                    indices=sorted(index for batch in loop.passes[0].indices for index in batch)[:_KEPT],
                    reads_all=loader.samples is not None
                    and delivers
                    > loader.samples - (loader.batch_size or 1)
                    > (loader.batch_size or 1) * facts.world,
                    dataset_digest=content.digest if content else None,
                    splits_model=facts.splits_model,
                )
            )
    return sorted(ranks, key=lambda rank: rank.rank)


def repeats_across(ranks: list[Rank]) -> Duplicates | None:
    if len(ranks) < 2 or any(rank.splits_model for rank in ranks):
        return None
    alike = find_duplicates([[(sample,) for sample in rank.samples] for rank in ranks], asks_for_worker=True)
    if alike is None and any(_read_the_same_rows(*pair) for pair in combinations(ranks, 2)):
        return Duplicates(
            copies=len(ranks), compared=sum(len(r.indices) for r in ranks), asks_for_worker=True
        )
    return alike


def _read_the_same_rows(one: Rank, other: Rank) -> bool:
    """Random augmentation, or a shuffle of its own in each rank, hides the repeat in the samples."""
    if not (one.reads_all and other.reads_all) or not (
        one.dataset_digest and one.dataset_digest == other.dataset_digest
    ):
        return False
    with_replacement = any(len(set(rank.indices)) < len(rank.indices) for rank in (one, other))
    return not with_replacement and bool(one.indices and other.indices)
