"""What `monitor` and `attach` saw of a real job. Times are seconds, sizes bytes, shares 0 to 1."""

from typing import Literal

from loaderdoctor.record.base import Location, Record


class Period(Record):
    start: float  # since the first loader began
    seconds: float
    batches: int  # of the training loop
    wait_share: float | None = None
    fetch_seconds: float | None = None
    memory: int = 0
    marks: list[Literal["epoch", "evaluation", "checkpoint"]] = []


class History(Record):
    """Of the rank that waits most."""

    periods: list[Period] = []
    is_running: bool = False
    is_wait_hidden: bool = False  # another thread fetches ahead, and its hand-over was not seen


class Growth(Record):
    """Seen from outside, where steps cannot be counted."""

    of: Literal["memory", "copied memory", "descriptors"]
    in_workers: bool
    per_second: float
    now: int
    limit: int | None = None


class LoopLine(Record):
    location: Location
    share: float  # of the loop's time


class FromOutside(Record):
    """With no count of batches, the baseline's figures for a batch are for one second of the loop."""

    pid: int
    seconds: float
    wait_from: Literal["stacks", "kernel"] | None  # None: it is not known
    growth: list[Growth] = []
    bytes_read: float = 0  # a second
    fed_by: Literal["loader", "queue"] | None = "loader"  # None: neither was seen
    outside_the_model: list[LoopLine] = []  # and outside the wait, slowest first

    @property
    def unexplained_share(self) -> float:
        return sum(one.share for one in self.outside_the_model)
