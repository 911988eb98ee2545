"""What the pictures of a report are drawn from. Times are seconds from the start of the loop."""

from pydantic import model_validator

from loaderdoctor.record.base import Record


class Lane(Record):
    name: str
    spans: dict[str, list[tuple[float, float]]]  # by kind: startup, wait, step, shutdown or fetch


class Timeline(Record):
    seconds: float
    lanes: list[Lane]
    epochs: list[float] = []  # when each began
    condensed_from: float | None = None  # from here on, spans stand for the totals of short stretches
    traced: tuple[float, float] | None = None  # when loaderdoctor looked inside, which slows the script
    hidden_workers: int = 0


class Stacks(Record):
    frames: list[str]  # function (file:line)
    own: list[int] = []  # those in the user's code
    samples: dict[str, list[list[int]]]  # by part: a weight, and then frames from the outermost

    @model_validator(mode="after")
    def _frames_exist(self) -> "Stacks":
        for sample in (sample for part in self.samples.values() for sample in part):
            if not sample or sample[0] <= 0 or not all(0 <= frame < len(self.frames) for frame in sample[1:]):
                raise ValueError("a sample has no weight, or names a frame that is not listed")
        return self


class Excerpt(Record):
    first_line: int
    lines: list[str]
