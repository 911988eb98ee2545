"""Sorts events into loops, passes, calls and fetches. Times become seconds."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from loaderdoctor.measure.recording import Event, Recording
from loaderdoctor.probe.protocol.kinds import POOL, RAY
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_END, CALL_SHUTDOWN, IN_WORKER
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


class Fetch(NamedTuple):
    pid: int
    started: float
    read_wall: float
    read_cpu: float
    read_queued: float
    collate_wall: float
    collate_cpu: float
    collate_queued: float


class TaskRow(NamedTuple):
    pid: int
    sent: float
    started: float
    wall: float
    cpu: float
    queued: float
    stands_for: int
    opens_message: bool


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

    @property
    def is_whole(self) -> bool:
        return any(call.kind == CALL_END for call in self.calls)

    @property
    def batches(self) -> list[Call]:
        return [call for call in self.calls if call.kind == CALL_BATCH]


@dataclass
class Loop:
    key: str
    loader_key: str
    pid: int
    site: Event | None
    passes: list[Pass] = field(default_factory=list)
    pass_ids: set[int] = field(default_factory=set)
    fetches: list[Fetch] = field(default_factory=list)
    clock: Literal["host", "cuda"] = "host"
    epochs_begun: int = 0
    is_pool: bool = False
    task: Event | None = None  # a pool's function
    task_rows: list[TaskRow] = field(default_factory=list)

    @property
    def tags(self) -> list[tuple[int, int | str]]:
        """How a pool's workers name this loop. Ray's know only the function."""
        return [(self.pid, self.task["id"]), (0, self.task["name"])] if self.task else []

    @property
    def workers(self) -> list[int]:
        return list(dict.fromkeys(pid for trip in self.passes for pid in trip.workers))

    @property
    def batches(self) -> int:
        return sum(call.batches for trip in self.passes for call in trip.batches)


def read_loops(recording: Recording) -> list[Loop]:
    """Each process's loops, in the order in which they began."""
    loops: dict[tuple[int, str], Loop] = {}
    passes: dict[tuple[int, int], Pass] = {}
    on_cuda: dict[tuple[int, int], Stamps] = defaultdict(dict)
    fetches: dict[tuple[int, int], list[Fetch]] = defaultdict(list)
    tasks: dict[tuple[int, int | str], list[TaskRow]] = defaultdict(list)
    indices: dict[tuple[int, int], list[tuple[float, list[int]]]] = defaultdict(list)
    for event in recording.events:
        kind, pid = event["kind"], event["pid"]
        if kind == "pass":
            loop = loops.setdefault(
                (pid, event["loop"]), Loop(event["loop"], event["loader"], pid, event["site"])
            )
            passes[pid, event["id"]] = Pass(event["length"], id=event["id"])
            loop.passes.append(passes[pid, event["id"]])
            loop.pass_ids.add(event["id"])
            loop.epochs_begun, loop.is_pool = len(loop.passes), event.get("source") in (POOL, RAY)
        elif kind == "again" and (pid, event["loop"]) in loops:
            loop = loops[pid, event["loop"]]
            loop.passes[-1].is_over = True
            loop.epochs_begun = len(loop.passes) + 1
        elif kind == "goes_on_at" and (pid, event["loop"]) in loops:
            loops[pid, event["loop"]].site = event["site"]
        elif kind == "dropped" and (trip := passes.get((pid, event["id"]))):
            trip.settings = {}
        elif kind in ("settled", "warmed") and (pid, event["loop"]) in loops:
            first = next((trip for trip in loops[pid, event["loop"]].passes if trip.settings), Pass(None))
            first.warm_up = event.get("warm_up", 0)
        elif kind == "started" and (trip := passes.get((pid, event["id"]))):
            trip.settings, trip.workers = event["settings"], event["workers"]
        elif kind == "calls":
            for pass_id, call_kind, entered, left, *count in event["rows"]:
                if trip := passes.get((pid, pass_id)):
                    entered, left = entered / 1e9, left / 1e9
                    trip.calls.append(Call(call_kind, entered, left, entered, count[0] if count else 1, left))
                    trip.is_over |= call_kind == CALL_END
        elif kind == "cuda":
            for pass_id, number, entered, left in event["rows"]:
                on_cuda[pid, pass_id][number] = entered / 1e9, left / 1e9
        elif kind == "fetches":
            for pass_id, *times in event["rows"]:
                _add_fetch(fetches[pid, pass_id], pid, times)
        elif kind == "indices":
            for pass_id, started, batch, *_ in event["rows"]:
                indices[pid, pass_id].append((started / 1e9, batch))
        elif kind == "tasks":
            for owner, name, *times, count, opens in event["rows"]:
                sent, started, wall, cpu, queued = (time / 1e9 for time in times)
                tasks[owner, name].append(TaskRow(pid, sent, started, wall, cpu, queued, count, opens))
    for loop in loops.values():
        if loop.is_pool:
            loop.task = next(iter(recording.of("task", pid=loop.pid, id=min(loop.pass_ids))), None)
            _add_tasks(loop, [row for tag in loop.tags for row in tasks[tag]])
        else:
            _add_fetches(loop, fetches)
            _add_indices(loop, [row for source in _sources(loop) for row in indices[source]])
        for trip in loop.passes:
            trip.is_over |= recording.ending == "exited" and recording.exit_status == 0
    for key in {loop.key for loop in loops.values()}:
        _put_on_one_clock([loop for loop in loops.values() if loop.key == key and loop.batches], on_cuda)
    for loop in loops.values():
        for trip in loop.passes:
            while loop.is_pool and trip.calls and trip.calls[-1].kind != CALL_BATCH:
                trip.calls.pop()  # closing the pool may come long after the loop
        loop.passes = [trip for trip in loop.passes if trip.settings and trip.batches]
    return list(loops.values())


def _add_fetch(earlier: list[Fetch], pid: int, times: list[int]) -> None:
    if len(times) > 2:
        earlier.append(Fetch(pid, *(time / 1e9 for time in times)))
    elif earlier:  # it has only a wall time, which is split as the fetch before it was
        like = earlier[-1]
        scale = times[1] / 1e9 / max(1e-9, like.read_wall + like.collate_wall)
        earlier.append(Fetch(pid, times[0] / 1e9, *[part * scale for part in like[2:]]))


def _add_tasks(loop: Loop, rows: list[TaskRow]) -> None:
    loop.task_rows = sorted(rows, key=lambda row: row.started)
    loop.fetches = [Fetch(r.pid, r.started, r.wall, r.cpu, r.queued, 0, 0, 0) for r in loop.task_rows]
    trip = loop.passes[0]
    trip.workers = list(dict.fromkeys(row.pid for row in loop.task_rows if row.pid != loop.pid))
    trip.workers_ready = loop.task_rows[0].started if trip.workers else 0


def _sources(loop: Loop) -> list[tuple[int, int]]:
    return [(loop.pid, pass_id) for pass_id in loop.pass_ids] + [(pid, IN_WORKER) for pid in loop.workers]


def _add_indices(loop: Loop, rows: list[tuple[float, list[int]]]) -> None:
    trips = [trip for trip in loop.passes if trip.calls]
    beginnings = [trip.calls[0].host_entered for trip in trips]
    for started, batch in sorted(rows) if trips else []:
        trips[max(0, bisect_left(beginnings, started) - 1)].indices.append(batch)


def _add_fetches(loop: Loop, fetches: dict[tuple[int, int], list[Fetch]]) -> None:
    sources = _sources(loop)
    loop.fetches = sorted((fetch for source in sources for fetch in fetches[source]), key=lambda f: f.started)
    starts = {pid: [fetch.started for fetch in fetches[pid, IN_WORKER]] for pid in loop.workers}
    for trip in (trip for trip in loop.passes if trip.calls):
        for pid in trip.workers:
            first = bisect_left(starts[pid], trip.calls[0].host_entered)
            if first < len(starts[pid]) and starts[pid][first] <= trip.calls[-1].left:
                trip.workers_ready = max(trip.workers_ready, starts[pid][first])


def _stamped(trip: Pass, stamps: Stamps) -> range:
    """CUDA may start only in the first step, and the stream may never get to the last calls."""
    count = sum(call.kind != CALL_SHUTDOWN for call in trip.calls)
    first = min(stamps, default=count)
    end = next((number for number in range(first, count) if number not in stamps), count)
    return (
        range(first, end)
        if end - first >= min(_FEWEST_STAMPS, count - first) and first <= end / 2
        else range(0)
    )


def _put_on_one_clock(ranks: list[Loop], on_cuda: dict[tuple[int, int], Stamps]) -> None:
    """The host overstates a wait, so a rank on that clock would look the slowest."""
    if not all(any(_stamped(trip, on_cuda[loop.pid, trip.id]) for trip in loop.passes) for loop in ranks):
        return
    for loop in ranks:
        for trip in loop.passes:
            stamps = on_cuda[loop.pid, trip.id]
            if numbers := _stamped(trip, stamps):
                _use_cuda_times(trip, stamps, numbers)
                loop.clock = "cuda"
            elif loop.clock == "cuda":
                trip.calls = []  # the host ran ahead into it


def _use_cuda_times(trip: Pass, stamps: Stamps, numbers: range) -> None:
    offset = trip.calls[numbers.start].entered - stamps[numbers.start][0]
    shutdowns = [call for call in trip.calls if call.kind == CALL_SHUTDOWN]
    calls = [call for call in trip.calls if call.kind != CALL_SHUTDOWN]
    trip.is_over &= numbers.stop == len(calls)
    trip.calls = calls[: numbers.start] + [
        calls[number]._replace(entered=stamps[number][0] + offset, left=stamps[number][1] + offset)
        for number in numbers
    ]
    for call in shutdowns:  # these have no events
        entered = trip.calls[-1].left + max(0, call.entered - calls[-1].left)
        trip.calls.append(call._replace(entered=entered, left=entered + call.left - call.entered))
