"""Reads one side of a rehearsal: what each loader delivered, and what changed in its dataset meanwhile."""

import copy
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise, permutations

from loaderdoctor.measure.recording import Recording
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import Field, OutsideUse, Section, ShareStep, Summary
from loaderdoctor.probe.protocol.rows import IN_WORKER
from loaderdoctor.record.settings import Settings

OF_LIBRARIES = "the transforms' own"  # among the draws: generators that were pinned like the global ones
_SET_BY_THE_LOOP: tuple[Section, ...] = ("values", "sizes", "generators")


@dataclass
class Epoch:
    """One pass."""

    began: events.AuditedPass
    length: int | None = None
    ended: events.AuditedEnd | None = None
    workers: list[int] = field(default_factory=list)
    batches: list[events.Delivered] = field(default_factory=list)
    last: events.Delivered | None = None  # taken ahead of its turn
    was_handed_last: bool = False
    by_worker: dict[int, list[list[Field]]] = field(default_factory=lambda: defaultdict(list))  # of a stream
    collated: list[tuple[list[Field], list[Field]]] = field(
        default_factory=list
    )  # samples, and their batches
    looks: dict[int, list[events.FetchState]] = field(default_factory=lambda: defaultdict(list))  # by pid
    inherited_files: set[str] = field(default_factory=set)  # opened in the main process, read in workers
    kept_files: set[str] = field(default_factory=set)  # held open from one fetch to the next

    @property
    def is_whole(self) -> bool:
        return self.ended is not None and self.ended.is_whole

    @property
    def samples(self) -> list[list[Field]]:
        return [sample for worker in sorted(self.by_worker) for sample in self.by_worker[worker]]


@dataclass
class Audit:
    """Of one loader."""

    key: str
    settings: Settings
    epochs: list[Epoch] = field(default_factory=list)
    loops: list[str] = field(default_factory=list)
    draws: set[str] = field(default_factory=set)  # from these global random generators
    reseeds: bool = False
    asks_for_worker: bool = False
    uses: list[OutsideUse] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)
    source_doubt: str = ""  # why its source could not be followed to its end
    contended_files: set[str] = field(default_factory=set)  # that another loader may read at the same time
    changed_in_first_run: list[str] = field(default_factory=list)  # which went further into its epochs
    changed_in_trials: list[str] = field(default_factory=list)  # by the loop, within an epoch
    kept: list[events.Kept] = field(default_factory=list)
    share_steps: set[ShareStep] = field(default_factory=set)
    trains: bool = False
    losses: list[float] = field(default_factory=list)  # of its process
    error: str | None = None  # in batches that the script had not asked for yet

    @property
    def is_stream(self) -> bool:
        return self.epochs[0].began.is_stream

    @property
    def rows(self) -> list[list[Field]]:
        """The fields of each batch, and of each sample of a stream."""
        return [
            row for one in self.epochs for row in (*(batch.fields for batch in one.batches), *one.samples)
        ]

    def without(self, dropped: set[str], changed: "Audit") -> "Audit":
        """Returns a copy that lacks those of the `dropped` fields which the `changed` loader lacks too."""
        left = {one[0] for row in changed.rows for one in row}
        gone = tuple(path for path in dropped if not any(one.startswith(path) for one in left))
        audit = copy.deepcopy(self) if gone else self
        for epoch in audit.epochs if gone else ():
            for batch in filter(None, (*epoch.batches, epoch.last)):
                batch.fields = [one for one in batch.fields if not one[0].startswith(gone)]
        return audit

    @property
    def kept_files(self) -> set[str]:
        return {file for epoch in self.epochs for file in epoch.kept_files}

    @property
    def set_by_main(self) -> set[str]:
        """Attributes that the training loop changes."""
        pairs = [
            (one.ended.summary, later.began.summary) for one, later in pairwise(self.epochs) if one.ended
        ]
        # Without workers, what changes during a pass may be the fetches' own doing.
        for epoch, later in zip(self.epochs, [*self.epochs[1:], None], strict=True):
            end = epoch.ended or (later.began if later else None)
            pairs += [(epoch.began.summary, end.summary)] if end and epoch.workers else []
        return self.read(
            path for pair in pairs for section in _SET_BY_THE_LOOP for path in changed(*pair, section)
        )

    def read(self, paths: Iterable[str]) -> set[str]:
        """Those of them that fetching uses."""

        def owners(path: str) -> set[str]:
            return {path, *(path[: found.start()] for found in re.finditer(r"[.\[]", path))}

        return {path for path in paths if not owners(path) & self.unread}

    def changed_by_fetching(self, section: Section, skip: int = 0) -> set[str]:
        every = [looks[skip:] for epoch in self.epochs for looks in epoch.looks.values()]
        pairs = (pair for looks in every for pair in pairwise(looks))
        return self.read(
            path for one, later in pairs for path in changed(one.summary, later.summary, section)
        )

    def overwritten_by_fetching(self) -> set[str]:
        """Not what the first fetch sets up once."""
        return self.changed_by_fetching("values", skip=1)

    def carried_over(self) -> set[str]:
        """What fetching overwrites, unless the second pass was seen to take it through the same values."""
        first, second = ([looks[1:] for looks in epoch.looks.values()] for epoch in self.epochs[:2])
        moving = _values_changed(pair for looks in second for pair in pairwise(looks))
        fetchers = zip(first, second, strict=False)
        differing = _values_changed(pair for both in fetchers for pair in zip(*both, strict=False))
        overwritten = self.overwritten_by_fetching()
        return overwritten & moving & differing if moving else overwritten

    def frozen(self) -> set[str]:
        """Attributes that the training loop changed, and workers still had the old value of."""
        stale: set[str] = set()
        for epoch in self.epochs[1:]:
            for first, *_ in epoch.looks.values():
                for section in _SET_BY_THE_LOOP:
                    stale |= changed(epoch.began.summary, first.summary, section)
        return stale & self.set_by_main


def changed(before: Summary, after: Summary, section: Section) -> set[str]:
    return {path for path, value in after[section].items() if before[section].get(path, value) != value}


def _values_changed(pairs: Iterable[tuple[events.FetchState, ...]]) -> set[str]:
    return {path for one, other in pairs for path in changed(one.summary, other.summary, "values")}


def read_audits(recording: Recording) -> dict[int, list[Audit]]:
    """Returns those of each rank, in the order of their first passes. The lowest rank comes first."""
    ranks = {event.pid: event.rank for event in recording.of(events.Rank)}
    pids = {ranks.get(event.pid, 0): event.pid for event in reversed(recording.of(events.AuditedPass))}
    return {rank: _read_process(recording, pids[rank]) for rank in sorted(pids)}


def _read_process(recording: Recording, pid: int) -> list[Audit]:
    audits, passes = _read_passes(recording, pid)
    training = {event.loop for event in recording.of(events.Trains, pid=pid)}
    for audit in audits.values():
        audit.trains = not training.isdisjoint(audit.loops)
        audit.losses = [event.value for event in recording.of(events.Loss, pid=pid)]
    for event in recording.events:
        if found := _pass_of(event, pid, passes):
            _add(event, *found)
        elif isinstance(event, events.PlayFailed) and event.pid == pid and event.key in audits:
            audits[event.key].error = event.error
    for (audit, own), (other, theirs) in permutations(passes.values(), 2):
        is_during = own.began.time < theirs.began.time < (own.ended.time if own.ended else math.inf)
        if audit is not other and (is_during or theirs.began.is_played):
            files = own.inherited_files & (theirs.inherited_files | theirs.kept_files)
            audit.contended_files |= files
            other.contended_files |= files
    return list(audits.values())


def _read_passes(recording: Recording, pid: int) -> tuple[dict[str, Audit], dict[int, tuple[Audit, Epoch]]]:
    began = {event.id: event for event in recording.of(events.PassBegan, pid=pid)}
    started = {event.id: event for event in recording.of(events.PassStarted, pid=pid)}
    described = {event.key: event.settings for event in recording.of(events.SourceSeen, pid=pid)}
    audits: dict[str, Audit] = {}
    passes = {}
    for event in recording.of(events.AuditedPass, pid=pid):
        if event.id in started:
            trip, start = began[event.id], started[event.id]
            settings = {"start_method": "fork", **described.get(trip.loader, {}), **start.settings}
            audit = audits.setdefault(trip.loader, Audit(trip.loader, settings))
            audit.epochs.append(Epoch(event, trip.length, workers=start.workers))
            audit.loops += [trip.loop] if trip.loop not in audit.loops else []
            passes[event.id] = audit, audit.epochs[-1]
    return audits, passes


def _pass_of(
    event: events.Event, pid: int, passes: dict[int, tuple[Audit, Epoch]]
) -> tuple[Audit, Epoch] | None:
    number = vars(event).get("pass_id", vars(event).get("id", IN_WORKER))
    if number != IN_WORKER:
        return passes.get(number) if event.pid == pid else None
    served = (one for one in reversed(passes.values()) if event.pid in one[1].workers)
    return next((one for one in served if one[1].began.time <= event.time), None)


def _add(event: events.Event, audit: Audit, epoch: Epoch) -> None:
    match event:
        case events.Delivered(is_last=True):
            epoch.last = event
        case events.HandedLast():
            epoch.was_handed_last = True
        case events.SharedOut():
            audit.share_steps.add(event.step)
        case events.Delivered():
            epoch.batches.append(event)
        case events.AuditedEnd():
            epoch.ended = event
        case events.AuditedFetch():
            audit.draws.update(event.drew)
            audit.reseeds |= event.reseeded
            epoch.by_worker[event.worker] += event.samples
            epoch.collated += zip(event.samples, event.collated, strict=False)
        case events.LibraryDrew():
            audit.draws.add(OF_LIBRARIES)
        case events.FetchState():
            epoch.looks[event.pid].append(event)
        case events.Handles():
            (epoch.inherited_files if event.inherited else epoch.kept_files).update(event.files)
        case events.AskedWorker():
            audit.asks_for_worker = True
        case events.OutsideUses():
            audit.uses += event.uses
            audit.unread.update(event.unread)
            audit.source_doubt = audit.source_doubt or event.doubt
        case events.Kept():
            audit.kept.append(event)
