"""The record that `monitor` keeps for each process that trains. Times are seconds, and sizes bytes."""

from __future__ import annotations

from typing import Any, TypedDict

RECORD_FOLDER, RECORD_SUFFIX = "record", ".json"
REPORTED = "reported"  # touched there, once the reports hold all the records
NO_GRAD = ":no_grad"  # ends the name of a loop that began with gradients off
Frames = list[tuple[str, int, str]]  # file, line and function, outermost first
COUNTS = (
    *("batches", "startup", "wait", "step", "shutdown"),  # of each loop. The last four are its time
    "starts",  # of its workers
    *("fetches", "wall", "cpu", "queued"),  # that were timed, and their time
    *("first_fetches", "first_wall"),  # of new workers, which may open files and fill buffers
)
Counts = dict[str, float]


class Stretch(TypedDict):
    start: float
    seconds: float
    loops: dict[str, Counts]
    stacks: dict[str, float]  # time in fetches, by loop and by the stack's number: "train 7"
    passes: dict[str, int]  # that began
    saving: float  # in torch.save
    cpu: float  # of the process
    queued: float  # for a CPU, of the training thread
    memory: int
    descriptors: int


class WatchedLoop(TypedDict):
    dataset: str
    samples: int | None
    batch_size: int | None
    length: int | None
    stream: bool
    trains: bool
    is_wait_hidden: bool  # another thread takes its batches, and hands them over in a way that is not timed
    settings: dict[str, Any]
    iterated_at: tuple[str, int] | None


class RankRecord(TypedDict):
    pid: int
    rank: int
    world_size: int
    has_ended: bool
    is_on_cuda: bool  # the waits are those of the GPU
    open_files_limit: int
    faults: list[str]
    loops: dict[str, WatchedLoop]
    stacks: dict[str, Frames]
    stretches: list[Stretch]


def add_to(total: dict[str, Any], more: dict[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, dict):
            add_to(total.setdefault(name, {}), value)
        else:
            total[name] = total.get(name, 0) + value


def negated(counts: dict[str, Counts]) -> dict[str, Counts]:
    """Later totals that are added to it leave what has come since."""
    return {name: {key: -value for key, value in own.items()} for name, own in counts.items()}


def training_loops(loops: dict[str, WatchedLoop], counts: dict[str, Counts]) -> list[str]:
    """The one with the most batches comes first. With no backward pass in sight, that one stands alone."""
    by_batches = sorted(loops, key=lambda name: -counts.get(name, {}).get("batches", 0))
    return [name for name in by_batches if loops[name]["trains"]] or by_batches[:1]


def figures(counts: dict[str, Counts], names: list[str]) -> dict[str, float]:
    """Of those loops together. These are the names that loggers get."""
    total: Counts = {}
    for name in names:
        add_to(total, counts.get(name, {}))
    batches = counts.get(names[0], {}).get("batches", 0) if names else 0
    wait = sum(total.get(part, 0) for part in ("startup", "wait", "shutdown"))
    seconds = wait + total.get("step", 0)
    if not batches or seconds <= 0:
        return {}
    return {
        "batches": batches,
        "wait_share": wait / seconds,
        "wait_seconds": wait,
        "seconds_per_batch": seconds / batches,
    }
