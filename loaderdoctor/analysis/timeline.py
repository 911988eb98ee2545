"""Sorts events into loops, passes, calls and fetches. Times become seconds."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from loaderdoctor.analysis.recording import Event, Recording
from loaderdoctor.probe.protocol import CALL_BATCH, CALL_END, CALL_SHUTDOWN, IN_WORKER
from loaderdoctor.settings import Settings


class Call(NamedTuple):
    """`entered` and `left` are on the loop's clock; `host_entered` is comparable across processes."""

    kind: int
    entered: float
    left: float
    host_entered: float


class Fetch(NamedTuple):
    pid: int
    started: float
    read_wall: float
    read_cpu: float
    read_queued: float
    collate_wall: float
    collate_cpu: float
    collate_queued: float


@dataclass
class Pass:
    """One trip through a loop."""

    length: int | None
    settings: Settings = field(default_factory=dict)
    workers: list[int] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    workers_ready: float = 0  # when the last worker began its first fetch
    is_over: bool = False  # the script finished it, or left it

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

    @property
    def workers(self) -> list[int]:
        return list(dict.fromkeys(pid for trip in self.passes for pid in trip.workers))

    @property
    def batches(self) -> int:
        return sum(len(trip.batches) for trip in self.passes)


def read_loops(recording: Recording) -> list[Loop]:
    """Each process's loops, in the order in which they began."""
    loops: dict[tuple[int, str], Loop] = {}
    passes: dict[tuple[int, int], Pass] = {}
    on_cuda: dict[int, dict[int, tuple[float, float]]] = defaultdict(dict)
    fetches: dict[tuple[int, int], list[Fetch]] = defaultdict(list)
    for event in recording.events:
        kind, pid = event["kind"], event["pid"]
        if kind == "pass":
            loop = loops.setdefault(
                (pid, event["loop"]), Loop(event["loop"], event["loader"], pid, event["site"])
            )
            passes[pid, event["id"]] = Pass(event["length"])
            loop.passes.append(passes[pid, event["id"]])
            loop.pass_ids.add(event["id"])
            loop.epochs_begun = len(loop.passes)
        elif kind == "again" and (pid, event["loop"]) in loops:
            loop = loops[pid, event["loop"]]
            loop.passes[-1].is_over = True
            loop.epochs_begun = len(loop.passes) + 1
        elif kind == "started" and (trip := passes.get((pid, event["id"]))):
            trip.settings, trip.workers = event["settings"], event["workers"]
        elif kind == "calls":
            for pass_id, call_kind, entered, left in event["rows"]:
                if trip := passes.get((pid, pass_id)):
                    trip.calls.append(Call(call_kind, entered / 1e9, left / 1e9, entered / 1e9))
                    trip.is_over |= call_kind == CALL_END
        elif kind == "cuda":
            for pass_id, number, entered, left in event["rows"]:
                on_cuda[id(passes.get((pid, pass_id)))][number] = entered / 1e9, left / 1e9
        elif kind == "fetches":
            for pass_id, *times in event["rows"]:
                fetches[pid, pass_id].append(Fetch(pid, *(time / 1e9 for time in times)))
    for loop in loops.values():
        _add_fetches(loop, fetches)
        for trip in loop.passes:
            trip.is_over |= recording.ending == "exited" and recording.exit_status == 0
            if trip.calls and _use_cuda_times(trip, on_cuda[id(trip)]):
                loop.clock = "cuda"
        loop.passes = [trip for trip in loop.passes if trip.settings and trip.batches]
    return list(loops.values())


def _add_fetches(loop: Loop, fetches: dict[tuple[int, int], list[Fetch]]) -> None:
    sources = [(loop.pid, pass_id) for pass_id in loop.pass_ids] + [(pid, IN_WORKER) for pid in loop.workers]
    loop.fetches = sorted((fetch for source in sources for fetch in fetches[source]), key=lambda f: f.started)
    starts = {pid: [fetch.started for fetch in fetches[pid, IN_WORKER]] for pid in loop.workers}
    for trip in (trip for trip in loop.passes if trip.calls):
        for pid in trip.workers:
            first = bisect_left(starts[pid], trip.calls[0].host_entered)
            if first < len(starts[pid]) and starts[pid][first] <= trip.calls[-1].left:
                trip.workers_ready = max(trip.workers_ready, starts[pid][first])


def _use_cuda_times(trip: Pass, stamps: dict[int, tuple[float, float]]) -> bool:
    """The script may start CUDA only in its first step. From then on every call must have its events."""
    count = sum(call.kind != CALL_SHUTDOWN for call in trip.calls)
    first = min(stamps, default=count)
    if first > count / 2 or any(number not in stamps for number in range(first, count)):
        return False
    offset = trip.calls[first].entered - stamps[first][0]
    for number, call in enumerate(trip.calls[first:], first):
        if call.kind == CALL_SHUTDOWN:
            entered = max(call.entered, trip.calls[number - 1].left)
            trip.calls[number] = call._replace(entered=entered, left=entered + call.left - call.entered)
        else:
            trip.calls[number] = call._replace(
                entered=stamps[number][0] + offset, left=stamps[number][1] + offset
            )
    return True
