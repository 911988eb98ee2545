"""What the first run saw inside the tuned loop. Times are seconds, sizes bytes, shares 0 to 1."""

from typing import Literal

from loaderdoctor.record.base import Location, Record
from loaderdoctor.record.dissection import Dissection
from loaderdoctor.record.piling import OverTime

Part = Literal["read", "collate", "step"]


class HotLine(Record):
    part: Part
    share: float  # of that part's time
    location: Location | None = None  # None where no code of the user's runs
    library: str | None = None  # the call beneath it
    innermost: str | None = None  # the last Python function beneath that
    calls: dict[
        str, float
    ] = {}  # the library functions at any depth beneath it, and their shares of its time
    called_through: str | None = None  # a library's function that calls this line back
    called_at: Location | None = None  # the user's call of that


class TransformStep(Record):
    path: str
    name: str
    share: float  # of a fetch
    takes: list[int] | None = None
    gives: list[int] | None = None
    draws: bool | None = None  # from a global random generator
    location: Location | None = None


class ChunkedStore(Record):
    name: str
    chunks: list[int]
    compression: str | int | None = None


class Stragglers(Record):
    slowest: dict[str, float]  # by index
    count: int
    of_batches: int
    usual_fetch: float


class Iterators(Record):
    """Those that the script left after a batch or a few."""

    count: int
    batches_each: float
    same_batch: bool


class Pauses(Record):
    count: int
    longest: float
    share: float  # of a fetch
    tracked_objects: int = 0


class CopiedAttribute(Record):
    path: str
    objects: int
    size: int
    copied_share: float


class FilledAttribute(Record):
    path: str
    entries: int
    fetches: int
    size: int = 0  # if no limit on it was seen


class RepeatedGenerator(Record):
    path: str
    across: Literal["workers", "epochs"]


class Order(Record):
    shuffled_by: str | None = None
    has_set_epoch: bool = False
    repeated: int = 0  # how many samples opened the second epoch just as they opened the first
    draws: int = 0  # of indices, in the first pass
    reached: int | None = None  # how many differ, if the later half brought no new one
    is_a_subset: bool = False  # The sampler lists the indices that it is to draw from.


class UnpairedDraws(Record):
    step: str
    calls: list[Location]


class Descriptors(Record):
    count: int
    limit: int
    per_batch: float
    outlive_epochs: bool | None = None  # None if no second epoch was seen
    kept_at: Location | None = None


class DeviceLine(Record):
    """Means over the steps that were watched line by line."""

    location: Location | None = None
    seconds: float
    size: int = 0
    steps: int


class FirstBatch(Record):
    """How much longer than any other the first batch of a pass is waited for, once the workers are up."""

    seconds: float
    passes: int
    location: Location | None = None
    innermost: Location | None = None  # of the user's lines beneath that one


class WorkerLoad(Record):
    """What each worker's first fetch added to its own memory."""

    size: int
    location: Location | None = None


class Inside(Record):
    sampled_by: Literal["py-spy", "in-process"] | None = None
    hot_lines: list[HotLine] = []
    device_waits: list[DeviceLine] = []
    pageable_copies: list[DeviceLine] = []
    transforms: list[TransformStep] = []
    stores: list[ChunkedStore] = []  # of HDF5
    dissection: Dissection | None = None
    set_up_at: dict[str, Location] = {}  # the user's lines that build the dataset, by what they call
    file_systems: list[str] = []  # of the paths that the dataset holds
    collate: str = ""
    collated_at: Location | None = None
    sampler: str = ""
    sampled_at: Location | None = None
    sampler_seconds: float = 0  # an epoch
    hand_over_seconds: float = 0  # a batch, from ready until the loop has it
    batch_tensors: int = 0
    batch_pickle: int = 0
    batches_per_worker: list[int] = []
    first_batch: FirstBatch | None = None
    worker_load: WorkerLoad | None = None
    stragglers: Stragglers | None = None
    iterators: Iterators | None = None
    pauses: Pauses | None = None
    copied: list[CopiedAttribute] = []
    filled: list[FilledAttribute] = []
    generators: list[RepeatedGenerator] = []
    order: Order = Order()
    unpaired: UnpairedDraws | None = None
    descriptors: Descriptors | None = None
    over_time: OverTime = OverTime()
    faults: list[str] = []  # notes on analyses that failed, by a fault in loaderdoctor

    def hottest(self, part: Part) -> HotLine | None:
        return next((line for line in self.hot_lines if line.part == part), None)
