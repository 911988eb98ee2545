"""The parts of a step besides the model, and the parts of a whole run. Times are seconds, shares 0 to 1."""

from loaderdoctor.record.base import Location, Record


class Preparation(Record):
    """One statement of the loop that builds the model's inputs, with all that it calls."""

    share: float  # of the loop's time
    called_at: Location
    function: str  # of the user's, in which most of that time is spent
    location: Location  # its slowest line
    line_share: float  # of the statement's time
    line_runs: float = 1  # for each batch
    library: str | None = None  # the call beneath that line
    calls: dict[str, float] = {}  # as for a HotLine
    repeats: float = 0  # its runs for each batch, if it reads none of its function's variables
    operands: dict[str, int] = {}  # the bytes of the largest value of each class that the line names
    device: str = "cpu"
    reads_what_changes: bool = False  # so work that was done ahead would be stale
    samples: int = 0  # of stacks, that all the step's shares rest on


class Environment(Record):
    """Simulators that a library steps one after another."""

    runner: str  # its class that does so
    share: float  # of the loop's time
    location: Location | None = None  # the slowest of the user's lines beneath that


class Stall(Record):
    """One line at which the loop stands still for work that is neither model nor data."""

    work: str
    location: Location
    seconds: float  # each time
    times_seen: int
    every: float | None  # batches, or None if it comes between passes
    every_epochs: float = 1  # then
    share: float  # of the loop's time, or of an epoch's if it comes between passes


class WholeRun(Record):
    """Shares of a projected real run. They add up to 1. A part that the short run did not reach is None."""

    setup: float
    training_step: float | None
    training_data: float | None
    evaluation_step: float | None
    evaluation_data: float | None
    stalls: float | None
    not_reached: list[str] = []
