"""What a stack that was sampled from outside is doing, and which of a process's threads runs the loop."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import takewhile

from loaderdoctor.measure.recording import Frame, Stack
from loaderdoctor.probe.protocol.marks import is_user_file

Frames = tuple[Frame, ...]
Stacks = Counter[Frames]

_LOADER, _FETCHER = "torch/utils/data/dataloader.py", "torch/utils/data/_utils/fetch.py"
_WAITS = re.compile(r"/(queue|multiprocessing/(pool|queues)|concurrent/futures/_base)\.py$")
_TRAINS = re.compile(r"/torch/(autograd/__init__\.py|optim/)")
_MODEL = re.compile(r"/torch/(nn/|_dynamo/|_inductor/)")
_BEGINS_A_SCRIPT, _BEGINS_A_THREAD = ("<module>", "_run_module_as_main"), "_bootstrap"


def within_a_fetch(frames: Frames) -> list[Frame] | None:
    start = next((place for place, one in enumerate(frames) if one.file.endswith(_FETCHER)), None)
    return None if start is None else list(frames[start + 1 :])


def before_the_loader(frames: Frames) -> Frames:
    return frames[: next((n for n, one in enumerate(frames) if one.file.endswith(_LOADER)), len(frames))]


def is_in_a_fetch(frames: Frames) -> bool:
    return within_a_fetch(frames) is not None


def is_in_a_loader(frames: Frames) -> bool:
    return any(one.file.endswith(_LOADER) for one in frames)


def is_in_the_model(frames: Frames) -> bool:
    return trains(frames) or any(_MODEL.search(one.file) for one in frames)


def trains(frames: Frames) -> bool:
    return any(_TRAINS.search(one.file) for one in frames)


def part_of(frames: Frames) -> str:
    """Of the training thread's time."""
    calls = [one.function for one in frames if one.file.endswith(_LOADER)]
    if "_shutdown_workers" in calls:
        return "shutdown"
    if calls:
        return "startup" if calls[0] in ("__iter__", "_get_iterator") else "wait"
    # A loop may itself run as a pool's task, so only the frames beneath the user's last one count.
    innermost = takewhile(lambda frame: not is_user_file(frame.file), reversed(frames))
    return "wait" if any(_WAITS.search(frame.file) for frame in innermost) else "step"


def weight_of(stacks: Stacks, counts: Callable[[Frames], object]) -> int:
    return sum(weight for frames, weight in stacks.items() if counts(frames))


def threads_of(pid: int, sampled: list[tuple[int | None, Stack]]) -> dict[int, Stacks]:
    """The main thread's number is the process's. A stack that was torn as it was read is left out."""
    found: defaultdict[int, Stacks] = defaultdict(Counter, {pid: Counter()})
    for thread, stack in sampled:
        if stack.pid != pid or not stack.frames:
            continue
        # A worker that a thread forked has that thread's stack beneath its own.
        is_a_worker = any(one.function == "_worker_loop" for one in stack.frames)
        if stack.frames[0].function in _BEGINS_A_SCRIPT or is_a_worker:
            found[pid][stack.frames] += stack.weight
        elif stack.frames[0].function == _BEGINS_A_THREAD and thread:
            found[thread][stack.frames] += stack.weight
    return dict(found)


def training_thread(threads: dict[int, Stacks], main: int) -> int:
    """The one that runs backward passes. With a tiny model none may be seen, so a joined thread will do."""
    learning = {thread: weight_of(stacks, trains) for thread, stacks in threads.items()}
    if any(learning.values()):
        return max(learning, key=learning.__getitem__)
    loads = {thread: weight_of(stacks, is_in_a_loader) for thread, stacks in threads.items()}
    if any(loads.values()) and weight_of(threads[main], _joins) == threads[main].total():
        return max(loads, key=loads.__getitem__)
    return main


def _joins(frames: Frames) -> bool:
    return any(one.file.endswith("/threading.py") and one.function in ("join", "_shutdown") for one in frames)
