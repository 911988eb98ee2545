"""Charges sampled time to the user's own lines, and fetch time to each transform."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from loaderdoctor.measure.recording import Event, Recording, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.record.base import Location
from loaderdoctor.record.inside import ChunkedStore, HotLine, Part, TransformStep

Frame = tuple[str, int, str]
# The probe's own frames mark where each part begins.
_MARKS: dict[tuple[str, str], Part] = {
    ("fetches.py", "fetch"): "read",
    ("fetches.py", "__call__"): "collate",
    ("tasks.py", "__call__"): "read",
    ("iterables.py", "__iter__"): "read",
}
_PROBE = "loaderdoctor/probe/"
# Beneath these the loop is waiting, or the probe is at its own work.
_NOT_THE_SCRIPT = (
    "loader_watch.py",
    "callers.py",
    "watcher.py",
    "contents.py",
    "calibration.py",
    "worker_log.py",
    "recorder.py",
)
_LOADER = "torch/utils/data/dataloader.py"
_PLUMBING = ("torch/utils/data/_utils/fetch.py", "torch/utils/data/dataset.py", "torch/nn/modules/module.py")
_LINES_KEPT = 5
_FEWEST_SAMPLES = 20


def _split(frames: tuple[Frame, ...]) -> tuple[Part | None, list[Frame]]:
    """The part that a stack is in, and its frames within that part."""
    part: Part | None = "step"
    own: list[Frame] = []
    for frame in frames:
        if _PROBE not in frame[0]:
            own.append(frame)
            part = None if part == "step" and frame[0].endswith(_LOADER) else part  # as when workers start
        elif mark := _MARKS.get((PurePath(frame[0]).name, frame[2])):
            part, own = mark, []
        elif PurePath(frame[0]).name in _NOT_THE_SCRIPT:
            part = None
    return part, own


def stacks_by_part(recording: Recording, loop: Loop) -> Iterator[tuple[Part, list[Frame], int]]:
    pids = {loop.pid, *loop.workers}
    for stack in recording.sampled:
        part, frames = _split(stack.frames)
        is_the_loop = stack.pid == loop.pid and any(is_user_file(frame[0]) for frame in frames)
        if part is not None and stack.pid in pids and (part != "step" or is_the_loop):
            yield part, frames, stack.weight


def _call_name(frame: Frame) -> str:
    installed = re.search(r"-packages/(\w+)", frame[0])
    return f"{installed[1] if installed else PurePath(frame[0]).stem}.{frame[2]}"


def hot_lines(recording: Recording, loop: Loop) -> list[HotLine]:
    weights: dict[Part, Counter[object]] = defaultdict(Counter)
    beneath: dict[tuple[Part, object], Counter[tuple[str, str] | None]] = defaultdict(Counter)
    for part, frames, weight in stacks_by_part(recording, loop):
        mine = [place for place, frame in enumerate(frames) if is_user_file(frame[0])]
        below = [frame for frame in frames[mine[-1] + 1 if mine else 0 :] if not frame[0].endswith(_PLUMBING)]
        if not mine and not below:
            continue
        # With no line of the user's, the innermost library function stands for one.
        key = frames[mine[-1]][:2] if mine else _call_name(below[-1])
        weights[part][key] += weight
        beneath[part, key][(_call_name(below[0]), _call_name(below[-1])) if below else None] += weight
    lines = []
    for part, found in weights.items():
        for place, weight in found.most_common(_LINES_KEPT if found.total() >= _FEWEST_SAMPLES else 0):
            line = HotLine(part=part, share=weight / found.total())
            if isinstance(place, tuple):
                line.location = Location(
                    file=place[0], line=place[1], source=recording.source_lines.get(place, "")
                )
            calls = Counter({call: count for call, count in beneath[part, place].items() if call})
            if calls.total() >= weight / 3:
                line.library, line.innermost = calls.most_common(1)[0][0]
            lines.append(line)
    return lines


def transforms(recording: Recording, loop: Loop) -> tuple[list[TransformStep], list[ChunkedStore]]:
    events = [
        event
        for event in recording.of("transforms")
        if event["pid"] in loop.workers or (event["pid"] == loop.pid and event["pass_id"] in loop.pass_ids)
    ]
    total = sum(event["nanoseconds"] for event in events)
    steps: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        for step in event["steps"]:
            steps[step["path"]].append(step)
    found = [
        TransformStep(
            **{name: seen[0][name] for name in ("path", "name", "takes", "gives")},
            location=location(seen[0]["site"]),
            share=sum(step["nanoseconds"] for step in seen) / total,
        )
        for seen in steps.values()
    ]
    stores = [ChunkedStore(**store) for store in events[-1]["stores"]] if events else []
    return found, stores
