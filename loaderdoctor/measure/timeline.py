"""Sorts events into loops, passes, calls and fetches. Times become seconds."""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from loaderdoctor.measure.recording import Recording, first
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.kinds import KINDS, Kind
from loaderdoctor.probe.protocol.parts import Site, Tag
from loaderdoctor.probe.protocol.rows import (
    CALL_BATCH,
    CALL_END,
    CALL_SHUTDOWN,
    IN_WORKER,
    CallRow,
    CudaRow,
    FetchRow,
    IndicesRow,
    QuickFetchRow,
    TaskRow,
)
from loaderdoctor.record.settings import Settings

Stamps = dict[int, tuple[float, float]]  # on the CUDA stream, by the call's number
_FEWEST_STAMPS = 4


class Call(NamedTuple):
    """`entered` and `left` are on the loop's clock; `host_entered` is comparable across processes."""

    kind: int
    entered: float
    left: float
    host_entered: float
    batches: int = 1  # taken, or for a pool, tasks sent
    host_left: float = 0
    elsewhere: float = 0  # since the call before: waiting on the loop's other sources
    stalled: float = 0  # likewise


class Fetch(NamedTuple):
    pid: int
    started: float
    read_wall: float
    read_cpu: float
    read_queued: float
    collate_wall: float
    collate_cpu: float
    collate_queued: float
    from_disk: int = 0  # bytes


@dataclass
class Pass:
    """One trip through a loop."""

    length: int | None
    settings: Settings = field(default_factory=dict)
    workers: list[int] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    indices: list[list[int]] = field(default_factory=list)  # of each batch, in the order of their fetches
    workers_ready: float = 0  # when the last worker began its first fetch
    is_over: bool = False  # the script finished it, or left it
    id: int = 0
    warm_up: int = 0  # batches
    cycle: int = 1
    is_cut: bool = False  # by the probe
    skipped: int = 0  # batches, for --skip-steps
    inspected_for: float = 0
    followed_at: float | None = None  # when the script asked for the next pass

    @property
    def is_whole(self) -> bool:
        return any(call.kind == CALL_END for call in self.calls)

    @property
    def batches(self) -> list[Call]:
        return [call for call in self.calls if call.kind == CALL_BATCH]


@dataclass(eq=False)
class Loop:
    key: str
    loader_key: str
    pid: int
    site: Site | None
    passes: list[Pass] = field(default_factory=list)
    pass_ids: set[int] = field(default_factory=set)
    fetches: list[Fetch] = field(default_factory=list)
    clock: Literal["host", "cuda"] = "host"
    epochs_begun: int = 0
    kind: Kind = KINDS["loader"]
    trains: bool = False
    batches_a_step: int = 1
    endless_epoch: int | None = None  # batches, where one iterator serves all epochs
    schedule: events.Schedule | None = None
    cached_read: events.CachedRead | None = None
    is_in_background: bool = False
    is_renewed: bool = False  # it gets a new iterator for each step or few
    most_iterators: int = 1  # that were read side by side
    warm_up: int = 0  # batches
    task: events.TaskSeen | None = None  # a pool's function
    task_rows: list[TaskRow] = field(default_factory=list)

    @property
    def is_pool(self) -> bool:
        return self.kind.sends_tasks

    @property
    def cycle(self) -> int:
        return self.passes[0].cycle if self.passes else 1

    @property
    def tags(self) -> list[Tag]:
        """How a pool's workers name this loop. Ray's know only the function."""
        return [(self.pid, self.task.id), (0, self.task.name)] if self.task else []

    @property
    def workers(self) -> list[int]:
        return list(dict.fromkeys(pid for trip in self.passes for pid in trip.workers))

    @property
    def batches(self) -> int:
        return sum(call.batches for trip in self.passes for call in trip.batches)


def read_each_loop(recording: Recording, cycle: int = 1) -> list[Loop]:
    """Each process's loops, in the order in which they began, and each as if it were the only one."""
    loops: dict[tuple[int, str], Loop] = {}
    passes: dict[tuple[int, int], Pass] = {}
    for event in recording.events:
        _note(event, loops, passes)
    for pid, call in recording.rows(CallRow):
        if trip := passes.get((pid, call.pass_id)):
            entered, left = call.entered / 1e9, call.left / 1e9
            trip.calls.append(Call(call.kind, entered, left, entered, call.batches, left))
            trip.is_over |= call.kind == CALL_END
    on_cuda: dict[tuple[int, int], Stamps] = defaultdict(dict)
    for pid, stamp in recording.rows(CudaRow):
        on_cuda[pid, stamp.pass_id][stamp.call] = stamp.entered / 1e9, stamp.left / 1e9
    fetches = _read_fetches(recording)
    training = {(event.pid, event.loop) for event in recording.of(events.Trains)}
    for loop in loops.values():
        loop.trains = (loop.pid, loop.key) in training
        loop.cached_read = first(recording.of(events.CachedRead, loop=loop.key))
        if loop.is_pool:
            _add_tasks(loop, recording)
        else:
            _add_fetches(loop, fetches)
            _add_indices(loop, recording)
        for trip in loop.passes:
            trip.is_over |= recording.ending == "exited" and recording.exit_status == 0
            trip.is_over &= not trip.is_cut
            trip.cycle = max(cycle, loop.cycle)
    for key in {loop.key for loop in loops.values()}:
        _put_on_one_clock([loop for loop in loops.values() if loop.key == key and loop.batches], on_cuda)
    for loop in loops.values():
        for trip in loop.passes:
            while loop.is_pool and trip.calls and trip.calls[-1].kind != CALL_BATCH:
                trip.calls.pop()  # closing the pool may come long after the loop
        if skipped := first(recording.of(events.Skipped, pid=loop.pid)):
            _drop_before(loop, skipped.time / 1e9)
        loop.passes = [trip for trip in loop.passes if trip.settings and trip.batches]
        for trip in loop.passes[:1]:
            trip.warm_up = loop.warm_up
    return list(loops.values())


def _drop_before(loop: Loop, moment: float) -> None:
    """A pass that was under way then keeps its start-up."""
    loop.fetches = [fetch for fetch in loop.fetches if fetch.started > moment]
    for trip in loop.passes:
        later = [call for call in trip.calls if call.host_entered > moment]
        if later and len(later) < len(trip.calls):
            start = trip.calls[0]
            shift = later[0].entered - start.left
            trip.skipped = sum(call.host_entered <= moment for call in trip.batches)
            later.insert(0, start._replace(entered=start.entered + shift, left=start.left + shift))
        trip.calls = later


def _note(
    event: events.Event, loops: dict[tuple[int, str], Loop], passes: dict[tuple[int, int], Pass]
) -> None:
    pid = event.pid
    match event:
        case events.PassBegan():
            begun = loops.setdefault((pid, event.loop), Loop(event.loop, event.loader, pid, event.site))
            passes[pid, event.id] = Pass(event.length, id=event.id, inspected_for=event.inspected_for / 1e9)
            begun.passes.append(passes[pid, event.id])
            begun.pass_ids.add(event.id)
            begun.epochs_begun, begun.kind = len(begun.passes), KINDS[event.kind]
        case events.Cycle() if loop := loops.get((pid, event.loop)):
            loop.passes[0].cycle, loop.batches_a_step = event.batches, event.batches_a_step
        case events.Endless() if loop := loops.get((pid, event.loop)):
            loop.endless_epoch = event.epoch_batches
        case events.Renewed() if loop := loops.get((pid, event.loop)):
            loop.is_renewed = True
        case events.Schedule() if loop := loops.get((pid, event.loop)):
            loop.schedule = event
        case events.PassCut() if trip := passes.get((pid, event.id)):
            trip.is_cut = True
        case events.Again() if loop := loops.get((pid, event.loop)):
            loop.passes[-1].is_over, loop.passes[-1].followed_at = True, event.time / 1e9
            loop.epochs_begun = len(loop.passes) + 1
        case events.GoesOnAt() if loop := loops.get((pid, event.loop)):
            loop.site = event.site
        case events.Settled() | events.Warmed() if loop := loops.get((pid, event.loop)):
            loop.warm_up = event.warm_up
        case events.PassStarted() if trip := passes.get((pid, event.id)):
            trip.settings, trip.workers = event.settings, event.workers
        case events.PassDropped() if trip := passes.get((pid, event.id)):
            trip.settings = {}


def _read_fetches(recording: Recording) -> dict[tuple[int, int], list[Fetch]]:
    """By process and pass. A fetch that has only a wall time is split as the one before it was."""
    fetches: dict[tuple[int, int], list[Fetch]] = defaultdict(list)
    rows: list[tuple[int, FetchRow | QuickFetchRow]] = [
        *recording.rows(FetchRow),
        *recording.rows(QuickFetchRow),
    ]
    like: dict[tuple[int, int], FetchRow] = {}
    for pid, row in sorted(rows, key=lambda pair: pair[1].started):
        if isinstance(row, FetchRow):
            split = like[pid, row.pass_id] = row
            scale = 1e-9
        elif (pid, row.pass_id) in like:
            split = like[pid, row.pass_id]
            scale = row.wall / 1e9 / max(1, split.read_wall + split.collate_wall)
        else:
            continue
        read = split.read_wall * scale, split.read_cpu * scale, split.read_queued * scale
        collate = split.collate_wall * scale, split.collate_cpu * scale, split.collate_queued * scale
        from_disk = row.from_disk if isinstance(row, FetchRow) else 0
        fetches[pid, row.pass_id].append(Fetch(pid, row.started / 1e9, *read, *collate, from_disk))
    return fetches


def _add_tasks(loop: Loop, recording: Recording) -> None:
    seen = recording.of(events.TaskSeen, pid=loop.pid)
    loop.task = first(event for event in seen if event.id == min(loop.pass_ids))
    tags = loop.tags
    rows = [(pid, row) for pid, row in recording.rows(TaskRow) if (row.caller, row.call_site) in tags]
    rows.sort(key=lambda pair: pair[1].started)
    loop.task_rows = [row for _, row in rows]
    loop.fetches = [
        Fetch(pid, row.started / 1e9, row.wall / 1e9, row.cpu / 1e9, row.queued / 1e9, 0, 0, 0)
        for pid, row in rows
    ]
    trip = loop.passes[0]
    trip.workers = list(dict.fromkeys(pid for pid, _ in rows if pid != loop.pid))
    trip.workers_ready = loop.fetches[0].started if trip.workers else 0


def _sources(loop: Loop) -> list[tuple[int, int]]:
    return [(loop.pid, pass_id) for pass_id in loop.pass_ids] + [(pid, IN_WORKER) for pid in loop.workers]


def _add_indices(loop: Loop, recording: Recording) -> None:
    trips, sources = [trip for trip in loop.passes if trip.calls], set(_sources(loop))
    if not trips:
        return
    beginnings = [trip.calls[0].host_entered for trip in trips]
    rows = [row for pid, row in recording.rows(IndicesRow) if (pid, row.pass_id) in sources]
    for row in sorted(rows, key=lambda row: row.started):
        trips[max(0, bisect_left(beginnings, row.started / 1e9) - 1)].indices.append(row.indices)


def _add_fetches(loop: Loop, fetches: dict[tuple[int, int], list[Fetch]]) -> None:
    sources = _sources(loop)
    loop.fetches = sorted((fetch for source in sources for fetch in fetches[source]), key=lambda f: f.started)
    starts = {pid: [fetch.started for fetch in fetches[pid, IN_WORKER]] for pid in loop.workers}
    for trip in (trip for trip in loop.passes if trip.calls):
        for pid in trip.workers:
            start = bisect_left(starts[pid], trip.calls[0].host_entered)
            if start < len(starts[pid]) and starts[pid][start] <= trip.calls[-1].left:
                trip.workers_ready = max(trip.workers_ready, starts[pid][start])


def _stamped(trip: Pass, stamps: Stamps) -> range:
    """CUDA may start only in the first step, and the stream may never get to the last calls."""
    count = sum(call.kind != CALL_SHUTDOWN for call in trip.calls)
    start = min(stamps, default=count)
    end = next((number for number in range(start, count) if number not in stamps), count)
    return (
        range(start, end)
        if end - start >= min(_FEWEST_STAMPS, count - start) and start <= end / 2
        else range(0)
    )


def _put_on_one_clock(ranks: list[Loop], on_cuda: dict[tuple[int, int], Stamps]) -> None:
    """CUDA times are used only if every rank has them, since the host's clock makes a wait look longer."""
    if not all(any(_stamped(trip, on_cuda[loop.pid, trip.id]) for trip in loop.passes) for loop in ranks):
        return
    for loop in ranks:
        offset, busy_until = 0.0, -math.inf
        for trip in loop.passes:
            stamps = on_cuda[loop.pid, trip.id]
            if numbers := _stamped(trip, stamps):
                start = trip.calls[numbers.start]
                if start.host_entered > busy_until:  # passes that run side by side share one clock
                    offset = start.entered - stamps[numbers.start][0]
                busy_until = max([busy_until, *(call.host_entered for call in trip.batches)])
                _use_cuda_times(trip, stamps, numbers, offset)
                loop.clock = "cuda"
            elif loop.clock == "cuda":
                trip.calls = []  # the host got to this pass, and the GPU never did


def _use_cuda_times(trip: Pass, stamps: Stamps, numbers: range, offset: float) -> None:
    shutdowns = [call for call in trip.calls if call.kind == CALL_SHUTDOWN]
    calls = [call for call in trip.calls if call.kind != CALL_SHUTDOWN]
    trip.is_over &= numbers.stop == len(calls)
    trip.calls = calls[: numbers.start] + [
        calls[number]._replace(entered=stamps[number][0] + offset, left=stamps[number][1] + offset)
        for number in numbers
    ]
    for call in shutdowns:  # no CUDA event marks a shutdown
        entered = trip.calls[-1].left + max(0, call.entered - calls[-1].left)
        trip.calls.append(call._replace(entered=entered, left=entered + call.left - call.entered))
