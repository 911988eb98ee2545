"""Lays sampled stacks out as boxes: each as wide as its share of the time, and beneath its caller."""

from collections import defaultdict
from typing import NamedTuple

from loaderdoctor.record.result import Result
from loaderdoctor.report.wording import SAMPLED_PARTS

_NARROWEST = 0.002
_FEWEST_SAMPLES = 5


class Box(NamedTuple):
    name: str
    left: float
    width: float
    depth: int
    is_own: bool


def flame_graphs(result: Result) -> dict[str, list[Box]]:
    stacks = result.baseline.stacks if result.baseline else None
    if stacks is None:
        return {}
    graphs = {}
    for part, title in SAMPLED_PARTS.items():
        samples = stacks.samples.get(part, [])
        total = sum(sample[0] for sample in samples)
        if total < _FEWEST_SAMPLES:
            continue
        boxes = graphs[title] = [Box("all", 0, 100, 0, False)]
        pending = [(samples, 1, 0.0)]
        while pending:
            group, depth, left = pending.pop()
            called = defaultdict(list)
            for sample in (sample for sample in group if len(sample) > depth):
                called[sample[depth]].append(sample)
            for frame, beneath in called.items():
                width = sum(sample[0] for sample in beneath) / total
                if width >= _NARROWEST:
                    boxes.append(
                        Box(
                            stacks.frames[frame],
                            round(100 * left, 3),
                            round(100 * width, 3),
                            depth,
                            frame in stacks.own,
                        )
                    )
                    pending.append((beneath, depth + 1, left))
                left += width
    return graphs
