"""Reads an audit run: what data each epoch delivered, and what changed inside the dataset meanwhile."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from loaderdoctor.measure.duplicates import Sample
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import Section, Sketch, Summary
from loaderdoctor.probe.protocol.rows import IN_WORKER
from loaderdoctor.record.settings import Settings

Print = tuple[Sample, Sketch]
_SET_BY_THE_LOOP: tuple[Section, ...] = ("values", "sizes", "generators")


@dataclass
class Epoch:
    is_whole: bool
    by_batch: dict[int, list[Print]] = field(default_factory=dict)  # map-style data, by a key of the indices
    by_worker: dict[int, list[Print]] = field(default_factory=lambda: defaultdict(list))  # streams
    in_main: Summary | None = None  # the dataset's state just before
    looks: dict[int, list[Summary]] = field(default_factory=lambda: defaultdict(list))  # by fetching process

    @property
    def samples(self) -> list[Print]:
        return [entry for worker in sorted(self.by_worker) for entry in self.by_worker[worker]]


@dataclass
class Audit:
    settings: Settings
    epochs: list[Epoch]
    draws: bool = False  # from the global random generators
    reseeds: bool = False
    asks_for_worker: bool = False
    inherited_files: list[str] = field(default_factory=list)  # opened in the main process, read in workers
    kept_files: list[str] = field(default_factory=list)  # held open from one fetch to the next
    set_by_main: set[str] = field(default_factory=set)  # attributes that the training loop changes

    def changed_by_fetching(self, section: Section) -> set[str]:
        looks = [looks for epoch in self.epochs for looks in epoch.looks.values()]
        return {path for seen in looks for pair in pairwise(seen) for path in changed(*pair, section)}

    def overwritten_by_fetching(self) -> set[str]:
        """Not what the first fetch sets up once."""
        looks = [looks[1:] for epoch in self.epochs for looks in epoch.looks.values()]
        return {path for seen in looks for pair in pairwise(seen) for path in changed(*pair, "values")}

    def frozen(self) -> set[str]:
        """Attributes that the training loop changed, and workers still had the old value of."""
        stale: set[str] = set()
        for epoch in self.epochs[1:]:
            if epoch.in_main:
                for first, *_ in epoch.looks.values():
                    for section in _SET_BY_THE_LOOP:
                        stale |= changed(epoch.in_main, first, section) & self.set_by_main
        return stale


def changed(before: Summary, after: Summary, section: Section) -> set[str]:
    return {path for path, value in after[section].items() if before[section].get(path, value) != value}


def read_audit(recording: Recording, loop: Loop, settings: Settings) -> Audit:
    audit = Audit(settings, [])
    workers = set(loop.workers)
    whole = [trip.is_whole for trip in loop.passes]
    in_main: events.LoopState | None = None
    for event in recording.events:
        if event.pid != loop.pid and event.pid not in workers:
            continue
        match event:
            case events.LoopState():
                # Without workers, what changes during a pass may be the fetches' own doing.
                if in_main and (workers or in_main.moment == "after"):
                    for section in _SET_BY_THE_LOOP:
                        audit.set_by_main |= changed(in_main.summary, event.summary, section)
                in_main = event
                if event.moment == "before" and len(audit.epochs) < len(whole):
                    audit.epochs.append(Epoch(whole[len(audit.epochs)], in_main=event.summary))
            case events.AskedWorker():
                audit.asks_for_worker = True
            case events.Handles():
                files = audit.inherited_files if event.inherited else audit.kept_files
                files += [file for file in event.files if file not in files]
            case events.FetchState() if audit.epochs and event.pass_id in (IN_WORKER, *loop.pass_ids):
                audit.epochs[-1].looks[event.pid].append(event.summary)
            case events.AuditedBatch() if audit.epochs and event.pass_id in (IN_WORKER, *loop.pass_ids):
                _add_batch(audit, event)
    return audit


def _add_batch(audit: Audit, batch: events.AuditedBatch) -> None:
    audit.draws |= batch.drew
    audit.reseeds |= batch.reseeded
    prints = [(tuple(sums), sketch) for sums, sketch in zip(batch.samples, batch.sketches, strict=True)]
    if batch.key is None:
        audit.epochs[-1].by_worker[batch.worker] += prints
    else:
        audit.epochs[-1].by_batch.setdefault(batch.key, prints)
