"""What piles up or slows down as a run goes on. Times are seconds, sizes bytes, shares 0 to 1."""

from typing import Literal

from loaderdoctor.record.base import Location, Record


class Keeper(Record):
    """An object of the script's that grew from step to step."""

    path: str
    # "graph" is a tensor whose history grows, and "graphs" a container of tensors with histories.
    kind: Literal["graph", "graphs", "container", "cache", "array", "batches"]
    entries: int  # or nodes of a graph
    viewed_share: float = 0  # of its memory, kept only since its entries are views of something larger
    location: Location | None = None


class MemoryGrowth(Record):
    per_step: float
    steps_seen: int
    used: int  # at the last of them
    room: int | None = None  # on the GPU, if that is where it grows
    on_device: bool = False
    keeper: Keeper | None = None
    ends_with_the_pass: bool = False
    steps_ahead: int  # for which it would go on, from the first
    is_length_known: bool = True
    location: Location | None = None  # of the loop
    was_traced: bool = True  # the script's variables were counted, to find the keeper
    rank: int | None = None  # where every rank was watched, and this one grew fastest


class LeakedWorkers(Record):
    alive: list[int]  # at each start, from the first
    left: int
    sets: int
    memory: int | None = None  # private, of one of them
    is_persistent: bool
    created_at: Location | None = None
    started_at: Location | None = None


class Replay(Record):
    by_cycle: bool
    name: str = ""  # of the list
    batches: int | None = None  # in a pass
    batch_bytes: int
    shuffled_by: str | None = None
    is_reshuffled: bool = False  # the script mixes the order of the stored batches
    draws: list[str]  # generators that fetching drew from
    steps_on_stored: int = 0  # that were seen
    location: Location | None = None


class Slowdown(Record):
    part: Literal["fetch", "step"]
    grows_with: Literal["index", "time", "position"]  # in one pass in order, the first two look alike
    unit: Literal["sample", "batch", "step"]
    before: float
    after: float
    before_at: int  # an index, or a number of batches
    after_at: int
    began_at: int
    began_seconds: float | None = None  # into a monitored run
    ended_seconds: float | None = None
    time_share: float = 1  # of a monitored run, for which it lasted
    queued_share: float = 0  # of the rise, which went on queueing for a CPU
    is_gradual: bool
    mean_ahead: float  # over an epoch, or for "time" the run, if it goes on as it began
    keeper: Keeper | None = None
    location: Location | None = None
    library: str | None = None


class WideStore(Record):
    path: str
    dtype: str
    size: int
    needed: int
    location: Location | None = None


class OverTime(Record):
    wide_store: WideStore | None = None
    memory: MemoryGrowth | None = None
    leaked_workers: LeakedWorkers | None = None
    replay: Replay | None = None
    slowdown: Slowdown | None = None
