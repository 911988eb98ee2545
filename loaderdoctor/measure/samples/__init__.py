"""From events to what a loader's samples and batches are like. Its loop need not have got a batch."""

from typing import TypeVar

from loaderdoctor.measure.recording import Recording, first, location
from loaderdoctor.measure.samples import make_up
from loaderdoctor.measure.samples.mismatches import find_mismatch
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.rows import IN_WORKER
from loaderdoctor.record.samples import (
    FetchError,
    LostSteps,
    Mutation,
    OneSample,
    Samples,
    Shift,
    StaleFiles,
    UnseenChange,
)

OfAFetch = TypeVar("OfAFetch", events.BatchMakeUp, events.Mutated, events.FetchFailed, events.Shifted)


def samples_of(recording: Recording, loader_key: str) -> Samples:
    passes = {(one.pid, one.id) for one in recording.of(events.PassBegan) if one.loader == loader_key}
    started = (one for one in recording.of(events.PassStarted) if (one.pid, one.id) in passes)
    sources = passes | {(pid, IN_WORKER) for one in started for pid in one.workers}

    def own(kind: type[OfAFetch]) -> list[OfAFetch]:
        return [one for one in recording.of(kind) if (one.pid, one.pass_id) in sources]

    batches = own(events.BatchMakeUp)
    unseen, shift = first(recording.of(events.UnseenChange, key=loader_key)), first(own(events.Shifted))
    stale = first(recording.of(events.StaleFiles, key=loader_key))
    lost = first(recording.of(events.LostSteps, key=loader_key))
    return Samples(
        lost_steps=LostSteps(attribute=lost.attribute, steps=lost.steps, location=location(lost.site))
        if lost
        else None,
        stale_files=StaleFiles(argument=stale.argument, stored=stale.stored, given=stale.given)
        if stale
        else None,
        batch_bytes=sum(one.size for one in batches) // max(1, len(batches)),
        value_bytes=max((one.value_size for one in batches), default=0),
        fields=tuple(batches[0].fields) if batches else (),
        wide=make_up.wide_fields(batches),
        padding=make_up.padding(batches, first(recording.of(events.ShapeNeeds))),
        mutation=_mutation(own(events.Mutated)),
        error=_error(own(events.FetchFailed), recording),
        unseen_change=UnseenChange(path=unseen.path, location=location(unseen.site)) if unseen else None,
        shift=Shift(name=shift.name, value=shift.value, became=shift.became, nodes=shift.nodes)
        if shift
        else None,
    )


def _mutation(seen: list[events.Mutated]) -> Mutation | None:
    one = first(one for one in seen if one.site) or first(seen)
    return Mutation(store=one.store, item=one.item, how=one.how, location=location(one.site)) if one else None


def _error(seen: list[events.FetchFailed], recording: Recording) -> FetchError | None:
    """Workers fetch ahead, so several may have failed. The one that the script printed is preferred."""
    printed = first(one for one in seen if one.error.splitlines()[0][:200].rstrip(": ") in recording.stderr)
    failed = printed or first(seen)
    if failed is None:
        return None
    # After a pass was ended early, an error may be the shortcut's doing.
    has_crashed = recording.ending in ("exited", "done") and bool(recording.exit_status)
    read = None if failed.in_collate or not failed.samples else failed.samples[0]
    return FetchError(
        error=failed.error.splitlines()[0][:300].rstrip(": "),
        location=location(failed.site),
        in_collate=failed.in_collate,
        in_worker=failed.pass_id == IN_WORKER,
        is_fatal=has_crashed and printed is not None and not recording.of(events.PassCut),
        sample=OneSample(index=read["index"], name=read["name"]) if read else None,
        mismatch=find_mismatch(failed.samples, failed.error) if failed.in_collate else None,
    )
