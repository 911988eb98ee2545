"""All that was seen of one slow line, and the questions that advice asks of it."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from loaderdoctor.record.base import Location
from loaderdoctor.record.dissection import Dissection, LineWork, Work
from loaderdoctor.record.inside import TransformStep
from loaderdoctor.stores.line_code import LineCode

MUCH = 0.3  # of the line's time
_FAR_MORE, _FEWEST_BYTES = 8, 100_000
_SHRINKS = 4  # times fewer pixels


@dataclass(frozen=True)
class Evidence:
    location: Location | None = None  # None where no code of the user's runs
    sampled_calls: dict[str, float] = field(default_factory=dict)
    traced: Dissection | None = None
    called_through: str = ""  # a library's function that calls this line back
    called_at: Location | None = None
    repeats: float = 0  # runs for each batch, where the line reads nothing that differs between them
    transforms: list[TransformStep] = field(default_factory=list)
    step: TransformStep | None = None  # the one that is slow
    fixed_length: int | None = None  # of a dataset that is no stream, and that the loop leaves as it is
    operands: dict[str, int] = field(default_factory=dict)  # of a line of the loop itself, with their sizes

    @property
    def source(self) -> str:
        return self.location.source if self.location else ""

    @cached_property
    def code(self) -> LineCode:
        return LineCode(self.source)

    @cached_property
    def line(self) -> LineWork | None:
        lines = self.traced.lines if self.traced else []
        return next((line for line in lines if self.location and line.holds(self.location)), None)

    @cached_property
    def calls(self) -> dict[str, float]:
        """Stacks show Python functions at any depth. The trace adds the compiled ones on the line."""
        traced = {name: call.share for name, call in self.line.calls.items()} if self.line else {}
        return {**traced, **self.sampled_calls}

    def share(self, pattern: str) -> float:
        """Of the line's time, in the dearest function whose full name has that pattern in it."""
        return max((share for name, share in self.calls.items() if re.search(pattern, name)), default=0)

    def spends(self, pattern: str) -> bool:
        return self.share(pattern) >= MUCH

    def names(self, pattern: str) -> bool:
        """Some compiled code shows in no stack and no trace, only in what the line names."""
        named = self.line.names if self.line else self.operands
        return any(re.search(pattern, name.removesuffix("()")) for name in named)

    def uses(self, pattern: str) -> bool:
        return self.share(pattern) > 0 or self.names(pattern)

    def depth_of(self, pattern: str) -> int:
        """Of calls with the same share, the outer one is listed first."""
        return next((n for n, name in enumerate(self.calls) if re.search(pattern, name)), len(self.calls))

    def is_beneath_a_library(self, pattern: str) -> bool:
        """Whether another library's function makes that call, and not the line itself."""
        outermost = next(iter(self.sampled_calls), "")
        is_inside = not re.search(pattern, outermost) and self.share(pattern) > 0 and not self.call(pattern)
        return self.location is None or is_inside

    @property
    def is_unexplained(self) -> bool:
        """Whether much of the time is in no call that could be seen."""
        return max(self.calls.values(), default=0) < 1 - MUCH

    def call(self, pattern: str) -> Work | None:
        found = self.line.calls.items() if self.line else []
        return next((call for name, call in found if re.search(pattern, name)), None)

    def reopens(self, opening: str) -> Location | None:
        """The line that opens the same few files again and again, if that costs much."""
        if self.line is None or self.traced is None:
            return self.location if self.spends(opening) else None
        for line in self.traced.lines:
            calls = [call for name, call in line.calls.items() if re.search(opening, name)]
            unseen = 1 - sum(call.share for call in line.calls.values())
            is_named = any(re.search(opening, name[:-2]) for name in line.names if name.endswith("()"))
            share = sum(call.share for call in calls) + unseen * is_named
            is_the_same = any(one.results <= max(1, 0.8 * one.samples) for one in (line, *calls))
            if is_the_same and share * line.share >= MUCH / 2:
                return line.location
        return None

    def facts(self, kind: str) -> list[dict[str, Any]]:
        return [store.facts for store in (self.traced.stores if self.traced else []) if store.kind == kind]

    @property
    def constant(self) -> Work | None:
        """The line, or a dear call of it, if that gave the same for every sample."""
        if self.line is None or self.line.is_constant:
            return self.line
        calls = [call for call in self.line.calls.values() if call.is_constant]
        return calls[0] if sum(call.share for call in calls) >= 0.5 else None

    @property
    def read(self) -> float:
        whole = self.line if self.location else self.traced
        return whole.read if whole else 0

    @property
    def handled(self) -> float:
        """Bytes that were read or made for one sample."""
        return max(self.read, self.line.made if self.line else 0)

    @property
    def waste(self) -> float:
        """How many times more is read or made than is delivered, if that is far more. Otherwise 0."""
        traced, line = self.traced, self.line
        if traced is None or not traced.delivered or self.handled < _FEWEST_BYTES:
            return 0
        if line and line.samples < traced.entries / 2:  # a block that serves the samples after it
            return 0
        return ratio if (ratio := self.handled / traced.delivered) >= _FAR_MORE else 0

    @property
    def turns(self) -> float:
        return self.line.turns if self.line else 0

    @property
    def never_varies(self) -> bool:
        """Whether no random draw came before it, so that each epoch would repeat it."""
        if self.traced is None or self.fixed_length is None:
            return False
        if not self.traced.draws:  # but a branch that no traced sample took may draw
            return not (self.line and self.line.follows_a_draw)
        if self.step is None:
            return self.line is not None and not self.line.follows_a_draw
        draws = [step.draws for step in self.transforms]
        return any(draws) and not any(draws[: self.transforms.index(self.step) + 1])

    @property
    def shrinking(self) -> TransformStep | None:
        steps = (one for one in self.transforms if _pixels(one.takes) >= _SHRINKS * _pixels(one.gives) > 0)
        return next(steps, None)


def _pixels(sizes: list[int] | None) -> int:
    return math.prod(sorted(sizes)[-2:]) if sizes and len(sizes) > 1 else 0
