"""The record that `monitor` keeps for each process that trains. Times are seconds, and sizes bytes."""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict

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
OF_THE_WAIT = ("wait_share", "wait_seconds")  # among the figures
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
    is_beside: bool  # it gave batches between two of another loop's, as the second of two zipped ones does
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


def line_of(name: str, loop: WatchedLoop) -> tuple[object, ...]:
    """What stays the same where a line reads datasets of changing length."""
    return loop["dataset"], name.endswith(NO_GRAD), *(loop["iterated_at"] or ())


def summed(counts: dict[str, Counts], names: list[str]) -> Counts:
    total: Counts = {}
    for name in names:
        add_to(total, counts.get(name, {}))
    return total


def _wait(counts: Counts) -> float:
    return sum(counts.get(part, 0) for part in ("startup", "wait", "shutdown"))


class Training(NamedTuple):
    loops: list[str]
    stages: list[str]  # those whose batches are the steps. They follow each other; the first waited longest


def training_loops(loops: dict[str, WatchedLoop], counts: dict[str, Counts]) -> Training:
    """With no backward pass in sight, the line with the most batches is taken to train."""

    def batches(names: list[str]) -> float:
        return summed(counts, names).get("batches", 0)

    lines: dict[object, list[str]] = {}
    for name, loop in loops.items():
        lines.setdefault(line_of(name, loop), []).append(name)
    busiest: list[str] = max(lines.values(), key=batches, default=[])
    training = [name for name in loops if loops[name]["trains"]] or busiest
    in_turn = [name for name in training if not loops[name].get("is_beside", True)]  # absent in old records
    stages = max([*([name] for name in training), in_turn], key=batches)
    return Training(training, sorted(stages, key=lambda name: -_wait(counts.get(name, {}))))


def figures(counts: dict[str, Counts], training: Training) -> dict[str, float]:
    """Of those loops together. These are the names that loggers get."""
    total, batches = summed(counts, training.loops), summed(counts, training.stages).get("batches", 0)
    wait = _wait(total)
    seconds = wait + total.get("step", 0)
    if not batches or seconds <= 0:
        return {}
    return {
        "batches": batches,
        "wait_share": wait / seconds,
        "wait_seconds": wait,
        "seconds_per_batch": seconds / batches,
    }
