"""Charges sampled time to the user's own lines, and fetch time to each transform."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import PurePath

from loaderdoctor.measure.recording import Frame, Recording, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events, parts
from loaderdoctor.probe.protocol.marks import COLLATING, OWN_WORK, PROBE_FOLDER, READING, is_user_file
from loaderdoctor.record.base import Location
from loaderdoctor.record.inside import HotLine, Part, TransformStep, UnpairedDraws

_PARTS: dict[str, Part | None] = {READING: "read", COLLATING: "collate", OWN_WORK: None}
_LOADER = "torch/utils/data/dataloader.py"
_PLUMBING = ("torch/utils/data/_utils/fetch.py", "torch/utils/data/dataset.py", "torch/nn/modules/module.py")
_LINES_KEPT, _CALLS_KEPT = 5, 32
_FEWEST_SAMPLES = 20


def split_stack(frames: tuple[Frame, ...]) -> tuple[Part | None, list[Frame]]:
    """The part that a stack is in, and its frames within that part."""
    part: Part | None = "step"
    own: list[Frame] = []
    for frame in frames:
        if frame.function in _PARTS:
            part, own = _PARTS[frame.function], []
        elif not frame.file.startswith(PROBE_FOLDER):
            own.append(frame)
            if part == "step" and frame.file.endswith(_LOADER):  # as when workers start
                part = None
    return part, own


def stacks_by_part(recording: Recording, loop: Loop) -> Iterator[tuple[Part, list[Frame], int]]:
    pids = {loop.pid, *loop.workers}
    for stack in recording.sampled:
        part, frames = split_stack(stack.frames)
        is_the_loop = stack.pid == loop.pid and any(is_user_file(frame.file) for frame in frames)
        if part is not None and stack.pid in pids and (part != "step" or is_the_loop):
            yield part, frames, stack.weight


def call_name(frame: Frame) -> str:
    if frame.file.startswith("<") and not frame.file.startswith("<frozen"):  # code that a library generated
        return frame.function
    installed = re.search(r"-packages/(\w+)", frame.file)
    return f"{installed[1] if installed else PurePath(frame.file).stem}.{frame.function}"


def _full_name(frame: Frame) -> str:
    module = re.sub(r".*(-packages|/python3[.\dt]*)/|(/__init__)?\.pyx?$|<frozen |>", "", frame.file)
    return f"{module.replace('/', '.')}.{frame.function}"


def call_shares(stacks: list[tuple[list[Frame], int]]) -> dict[str, float]:
    """Each function's share of those stacks, with all that it calls."""
    total, found = sum(weight for _, weight in stacks), Counter[str]()
    for frames, weight in stacks:
        found.update(dict.fromkeys(map(_full_name, frames), weight))
    return {
        name: round(weight / total, 2)
        for name, weight in found.most_common(_CALLS_KEPT)
        if weight >= total / 20
    }


def _innermost_named(frames: list[Frame]) -> Frame:
    return next((frame for frame in reversed(frames) if not frame.function.startswith("<")), frames[-1])


def _through_a_library(frames: list[Frame], mine: list[int]) -> tuple[Frame, str] | None:
    """The user's line that called a library, which then called the user's innermost line back."""
    gaps = (outer for outer, inner in pairwise(mine) if inner > outer + 1)
    place = max(gaps, default=None)
    return None if place is None else (frames[place], _full_name(frames[place + 1]))


def hot_lines(recording: Recording, loop: Loop) -> list[HotLine]:
    return charged_lines(
        stacks_by_part(recording, loop), lambda *place: recording.source_lines.get(place, "")
    )


def charged_lines(
    sampled: Iterable[tuple[Part, list[Frame], int]], source_of: Callable[[str, int], str]
) -> list[HotLine]:
    weights: dict[Part, Counter[object]] = defaultdict(Counter)
    beneath: dict[tuple[Part, object], Counter[tuple[str, str] | None]] = defaultdict(Counter)
    stacks: dict[tuple[Part, object], list[tuple[list[Frame], int]]] = defaultdict(list)
    above: dict[tuple[Part, object], Counter[tuple[Frame, str]]] = defaultdict(Counter)
    for part, frames, weight in sampled:
        mine = [place for place, frame in enumerate(frames) if is_user_file(frame.file)]
        below = [
            frame for frame in frames[mine[-1] + 1 if mine else 0 :] if not frame.file.endswith(_PLUMBING)
        ]
        if not mine and not below:
            continue
        # With no line of the user's, the library's outermost function stands for one.
        key = (frames[mine[-1]].file, frames[mine[-1]].line) if mine else call_name(below[0])
        stacks[part, key].append((below, weight))
        if outer := _through_a_library(frames, mine):
            above[part, key][outer] += weight
        weights[part][key] += weight
        beneath[part, key][(call_name(below[0]), call_name(_innermost_named(below))) if below else None] += (
            weight
        )
    lines = []
    for part, found in weights.items():
        for place, weight in found.most_common(_LINES_KEPT if found.total() >= _FEWEST_SAMPLES else 0):
            line = HotLine(part=part, share=weight / found.total(), calls=call_shares(stacks[part, place]))
            if isinstance(place, tuple):
                line.location = Location(file=place[0], line=place[1], source=source_of(*place))
            calls = Counter({call: count for call, count in beneath[part, place].items() if call})
            if calls.total() >= weight / 3:
                line.library, line.innermost = calls.most_common(1)[0][0]
            for (caller, library), _ in above[part, place].most_common(1):
                source = source_of(caller.file, caller.line)
                line.called_at, line.called_through = (
                    Location(file=caller.file, line=caller.line, source=source),
                    library,
                )
            lines.append(line)
    return lines


def _watched_fetches(recording: Recording, loop: Loop) -> list[events.Transforms]:
    return [
        event
        for event in recording.of(events.Transforms)
        if event.pid in loop.workers or (event.pid == loop.pid and event.pass_id in loop.pass_ids)
    ]


def unpaired(recording: Recording, loop: Loop) -> UnpairedDraws | None:
    for found in filter(None, (one.unpaired for one in _watched_fetches(recording, loop))):
        return UnpairedDraws(step=found["step"], calls=list(filter(None, map(location, found["calls"]))))
    return None


def transforms(recording: Recording, loop: Loop) -> list[TransformStep]:
    fetches = _watched_fetches(recording, loop)
    total = sum(event.nanoseconds for event in fetches)
    steps: dict[str, list[parts.TransformStep]] = defaultdict(list)
    for event in fetches:
        for step in event.steps:
            steps[step["path"]].append(step)
    return [
        TransformStep(
            path=path,
            name=seen[0]["name"],
            takes=seen[0]["takes"],
            gives=seen[0]["gives"],
            draws=any(step["draws"] for step in seen),
            location=location(seen[0]["site"]),
            share=sum(step["nanoseconds"] for step in seen) / total,
        )
        for path, seen in steps.items()
    ]
