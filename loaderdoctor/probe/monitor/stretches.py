"""A run's history in a bounded number of stretches, which grow longer as the run does."""

from __future__ import annotations

from typing import Any

from ..protocol.history import Frames, Stretch, add_to

MOST_STRETCHES, _STACKS_KEPT = 160, 6
FIRST_SECONDS = 1.0


def new_stretch(start: float) -> Stretch:
    return Stretch(
        start=start,
        seconds=0,
        loops={},
        stacks={},
        passes={},
        saving=0,
        cpu=0,
        queued=0,
        memory=0,
        descriptors=0,
    )


class Stretches:
    def __init__(self) -> None:
        self.all: list[Stretch] = []
        self.length = FIRST_SECONDS
        self._numbers: dict[tuple[tuple[str, int, str], ...], str] = {}
        self._given = 0

    def number_of(self, frames: Frames) -> str:
        key = tuple((file, line, function) for file, line, function in frames)
        if key not in self._numbers:
            self._given += 1
            self._numbers[key] = str(self._given)
        return self._numbers[key]

    @property
    def stacks(self) -> dict[str, Frames]:
        return {number: list(frames) for frames, number in self._numbers.items()}

    def add(self, piece: Stretch) -> None:
        if self.all and self.all[-1]["seconds"] < 0.9 * self.length:
            _join(self.all[-1], piece)
        else:
            self.all.append(_join(new_stretch(piece["start"]), piece))
        if len(self.all) > MOST_STRETCHES:
            pairs = zip(self.all[:-1:2], self.all[1::2])
            self.all, self.length = [*(_join(*pair) for pair in pairs), self.all[-1]], 2 * self.length
        used = {key.rpartition(" ")[2] for one in self.all for key in one["stacks"]}
        self._numbers = {frames: number for frames, number in self._numbers.items() if number in used}


def _join(first: Any, later: Any) -> Any:
    levels = {name: later[name] for name in ("memory", "descriptors")}
    add_to(first, {name: value for name, value in later.items() if name != "start"})
    first.update(
        levels, stacks=dict(sorted(first["stacks"].items(), key=lambda pair: -pair[1])[:_STACKS_KEPT])
    )
    return first
