"""What was seen of a loader's samples and batches. Sizes are bytes, shares 0 to 1."""

from typing import Literal

from loaderdoctor.probe.protocol.samples import Holds
from loaderdoctor.record.base import Location, Record


class WideField(Record):
    """Means over the batches that were looked at."""

    path: str
    dtype: str
    holds: Holds
    size: int
    needed: int


class PaddedField(Record):
    path: str
    share: float  # of the batch's cells, masks apart
    share_at_longest: float  # of this field, that would go if each batch were only as long as its longest row
    width: int  # the mean
    is_fixed: bool
    mean_length: float
    longest: int
    is_exact: bool
    batches: int
    fixed_for: str | None = None  # what in the script wants fixed shapes
    skipped_by: str | None = None  # what lets its model skip padding


class Mutation(Record):
    store: str
    item: str
    how: str
    location: Location | None = None


class OneSample(Record):
    index: int | None = None
    position: int | None = None  # in its batch
    name: str = ""
    form: str = ""  # in words
    shape: list[int] | None = None

    @property
    def label(self) -> str:
        if self.index is None:
            return "a sample" if self.position is None else f"sample {self.position} of a batch"
        return f"sample {self.index}" + (f" ({self.name})" if self.name else "")


class Mismatch(Record):
    kind: Literal["shape", "sizes", "none", "key", "type", "uncollatable"]
    path: str
    odd: OneSample
    usual: OneSample | None = None
    alike: int  # samples of the batch that are as the usual one
    of: int

    @property
    def shapes(self) -> tuple[list[int], list[int]]:
        return self.odd.shape or [], (self.usual.shape or []) if self.usual else []


class FetchError(Record):
    error: str
    location: Location | None = None
    in_collate: bool
    in_worker: bool
    is_fatal: bool
    sample: OneSample | None = None  # that was being read
    mismatch: Mismatch | None = None


class UnseenChange(Record):
    path: str
    location: Location | None = None


class Shift(Record):
    name: str
    value: int
    became: int
    nodes: int  # of that value's graph


class StaleFiles(Record):
    argument: str
    stored: str
    given: str


class LostSteps(Record):
    attribute: str
    steps: list[str]
    location: Location | None = None  # that replaced them


class Samples(Record):
    batch_bytes: int = 0
    value_bytes: int = 0  # in its largest array
    fields: tuple[tuple[str | int, int], ...] = ()  # of a batch, by key or position, with their sizes
    unread: tuple[str | int, ...] = ()  # those that no loop reads
    wide: tuple[WideField, ...] = ()
    padding: PaddedField | None = None
    mutation: Mutation | None = None
    error: FetchError | None = None
    unseen_change: UnseenChange | None = None
    shift: Shift | None = None
    stale_files: StaleFiles | None = None
    lost_steps: LostSteps | None = None
