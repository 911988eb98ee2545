"""The sampled stacks that a result keeps, for flame graphs."""

import re
from collections import Counter, defaultdict
from pathlib import PurePath

from loaderdoctor.measure.inside.lines import stacks_by_part
from loaderdoctor.measure.recording import Frame, Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.record.traces import Stacks

_MAX_STACKS, _MAX_DEPTH = 300, 40
_LIBRARY_PREFIX = re.compile(r".*(-packages|/python3\.\d+t?)/")


def _label(frame: Frame) -> str:
    file = PurePath(frame.file).name if is_user_file(frame.file) else _LIBRARY_PREFIX.sub("", frame.file)
    return f"{frame.function} ({file}:{frame.line})"


def kept_stacks(recording: Recording, loop: Loop) -> Stacks | None:
    weights: dict[str, Counter[tuple[Frame, ...]]] = defaultdict(Counter)
    for part, frames, weight in stacks_by_part(recording, loop):
        first = next((place for place, frame in enumerate(frames) if is_user_file(frame.file)), 0)
        if frames and weight > 0:
            weights[part][tuple(frames[first : first + _MAX_DEPTH])] += weight
    numbers: dict[Frame, int] = {}
    samples = {}
    for name, counts in weights.items():
        common = counts.most_common(_MAX_STACKS)
        samples[name] = [
            [count, *(numbers.setdefault(one, len(numbers)) for one in stack)] for stack, count in common
        ]
        rest = counts.total() - sum(count for _, count in common)
        samples[name] += [[rest]] if rest else []
    own = [number for frame, number in numbers.items() if is_user_file(frame.file)]
    return Stacks(frames=list(map(_label, numbers)), own=own, samples=samples) if samples else None
