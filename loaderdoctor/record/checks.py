"""What `check` and `compare` store. Times are seconds, sizes bytes, shares 0 to 1."""

from typing import Literal

from pydantic import Field

from loaderdoctor.record.base import Location, Record

Outcome = Literal["pass", "regression", "inconclusive"]


class Run(Record):
    """The figures of one run. The first four are for one sample."""

    cpu: float = Field(ge=0)  # of fetching
    blocked: float = Field(ge=0)
    seconds: float = Field(gt=0)  # of the whole loop
    step_seconds: float = Field(ge=0)
    calibration: float | None = Field(None, gt=0)  # CPU time of one round of a fixed workload
    calibrated_alongside: bool = False  # between the fetches, and not just once after the loop
    counts_samples: bool = True  # or else batches of unknown size
    wait_share: float = 0
    elsewhere_share: float | None = None  # of it, on the loop's other sources. The first release lacks it.
    startup_seconds: float = 0  # an epoch
    pickle_bytes: int | None = None
    batch_bytes: float = 0  # for one sample
    worker_memory: int | None = None
    busy_share: float = 0


class Item(Record):
    """One thing that was compared, or held against its budget."""

    name: str
    outcome: Literal["pass", "regression", "inconclusive", "left out", "accepted"]
    before: str = ""  # or the budget
    now: str = ""
    change: str = ""
    message: str = ""
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    location: Location | None = None
    needs_more_runs: bool = False


class Check(Record):
    name: str
    against: str = ""
    threshold: float
    runs: int
    earlier_runs: list[Run] = []  # of the commit, one for each of the result's own
    items: list[Item] = []
    differences: list[str] = []  # between the two machines or loaders
    outcome: Outcome = "pass"
