"""Reads an audit run: what data each epoch delivered, and what changed inside the dataset meanwhile."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from loaderdoctor.measure.duplicates import Sample
from loaderdoctor.measure.recording import Event, Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol.rows import IN_WORKER
from loaderdoctor.record.settings import Settings

Sketch = list[list[float] | None]
Print = tuple[Sample, Sketch]


@dataclass
class Epoch:
    is_whole: bool
    by_batch: dict[int, list[Print]] = field(default_factory=dict)  # map-style data, by a key of the indices
    by_worker: dict[int, list[Print]] = field(default_factory=lambda: defaultdict(list))  # streams
    in_main: Event | None = None  # the dataset's state just before
    looks: dict[int, list[Event]] = field(default_factory=lambda: defaultdict(list))  # by fetching process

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

    def changed_by_fetching(self, section: str) -> set[str]:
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
            for first, *_ in epoch.looks.values() if epoch.in_main else []:
                assert epoch.in_main is not None
                for section in ("values", "sizes", "generators"):
                    stale |= changed(epoch.in_main, first, section) & self.set_by_main
        return stale


def changed(before: Event, after: Event, section: str) -> set[str]:
    return {
        path for path, value in after.get(section, {}).items() if before[section].get(path, value) != value
    }


def read_audit(recording: Recording, loop: Loop, settings: Settings) -> Audit:
    audit = Audit(settings, [])
    workers = set(loop.workers)
    whole = [trip.is_whole for trip in loop.passes]
    last_in_main: Event | None = None
    for event in recording.events:
        kind, in_main = event["kind"], event["pid"] == loop.pid
        if not in_main and event["pid"] not in workers:
            continue
        if kind == "state" and event["moment"] != "fetching":
            # Without workers, what changes during a pass may be the fetches' own doing.
            if last_in_main and (workers or last_in_main["moment"] == "after"):
                for section in ("values", "sizes", "generators"):
                    audit.set_by_main |= changed(last_in_main, event, section)
            last_in_main = event
            if event["moment"] == "before" and len(audit.epochs) < len(whole):
                audit.epochs.append(Epoch(whole[len(audit.epochs)], in_main=event))
        elif kind == "asked_worker":
            audit.asks_for_worker = True
        elif kind == "handles":
            files = audit.inherited_files if event["inherited"] else audit.kept_files
            files += [file for file in event["files"] if file not in files]
        elif (
            kind in ("samples", "state") and audit.epochs and event["pass_id"] in (IN_WORKER, *loop.pass_ids)
        ):
            _add_fetch_event(audit, event)
    return audit


def _add_fetch_event(audit: Audit, event: Event) -> None:
    epoch = audit.epochs[-1]
    if event["kind"] == "state":
        epoch.looks[event["pid"]].append(event)
        return
    audit.draws |= event["drew"]
    audit.reseeds |= event["reseeded"]
    prints = [(tuple(sums), sketch) for sums, sketch in zip(event["samples"], event["sketches"], strict=True)]
    if event["key"] is None:
        epoch.by_worker[event["worker"]] += prints
    else:
        epoch.by_batch.setdefault(event["key"], prints)
