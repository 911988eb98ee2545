"""What events hold besides plain values. Sizes are bytes, and times nanoseconds."""

from __future__ import annotations

from typing import Literal, Optional, TypedDict, Union

CONFIG_FILES = (".yaml", ".yml", ".json", ".toml")
Checksums = list[int]  # of one sample, one for each of its fields
# One part of a batch or a sample: path, type, shape, checksum, for floats a projection and the norm,
# and for numbers the least, mean and greatest.
Field = tuple[str, str, list[int], int, Optional[list[float]], Optional[list[float]]]
UNSEEN = "unseen"  # the type of a field that could not be looked into
ShareStep = Literal["read the count", "rounded down", "took the remainder"]
Use = Literal["writes in a pass", "writes between passes", "shares", "outdates", "reads", "counts"]
# Names a line that sends tasks: its process and pass. A Ray worker knows neither, and gives 0 and a name.
Tag = tuple[int, Union[int, str]]
Bound = Literal["none", "pass", "limited"]  # by the source: never emptied, after each pass, or sooner
Section = Literal["values", "sizes", "generators", "origins", "caches"]
Summary = dict[Section, dict[str, int]]  # of a dataset's state: checksums and counts, by attribute path
Changes = dict[Section, list[str]]  # the paths in which two summaries differ


class Site(TypedDict):
    file: str
    line: int
    function: str
    source: str


class Count(TypedDict):
    """Of a holder, after that many batches."""

    batches: int
    entries: int  # or the nodes of a graph, or the bytes of an array
    size: int


class Holder(TypedDict):
    """An object of the script's that has grown."""

    path: str
    name: str  # the last variable or attribute in the path
    kind: str  # as in a Keeper
    counts: list[Count]
    is_beyond_counting: bool
    viewed_share: float
    is_shared: bool
    is_in_dataset: bool
    bound: Bound
    site: Site | None  # that fills it


class OutsideUse(TypedDict):
    """A line that uses something which the fetches use too.

    One that "counts" is part of the fetch itself. One that "shares" writes to shared memory, and one that
    "outdates" changes something from which a fetch may have made a result that it keeps.
    """

    use: Use
    name: str
    site: Site


class Option(TypedDict):
    """Something that the script's command line can set."""

    name: str
    value: bool | int | str | None
    flags: list[str]
    on: list[str]
    off: list[str]
    before: int


class PicklePart(TypedDict):
    path: str
    copied: int
    shared: int
    estimated: bool


class Unpicklable(TypedDict):
    path: str
    reason: str


class PickleSize(TypedDict):
    copied: int
    shared: int
    estimated: bool
    parts: list[PicklePart]
    unpicklable: list[Unpicklable]


class Heap(TypedDict):
    """An attribute that holds many Python objects."""

    path: str
    objects: int
    size: int
    addresses: list[int]  # at which the command line can see whether a worker has copied the page


class Ordering(TypedDict):
    shuffled_by: str | None
    has_set_epoch: bool
    is_a_subset: bool
    sampler: str
    sampler_site: Site | None


class TransformStep(TypedDict):
    path: str
    name: str
    site: Site | None
    nanoseconds: int
    takes: list[int] | None
    gives: list[int] | None
    draws: bool


class StoreSeen(TypedDict):
    kind: str  # its package and class
    facts: dict[str, bool | int | str | list[int]]  # by attribute


class TracedCall(TypedDict):
    name: str
    nanoseconds: int
    runs: int
    samples: int  # in which it ran
    results: int  # how many different ones those samples got


class TracedWork(TypedDict):
    """What one of the user's statements did in all the traced samples."""

    site: Site
    last: int  # line
    whole: TracedCall
    turns: int  # its runs, and those of a comprehension in it
    read: int
    made: int  # the largest value of each run
    follows_a_draw: bool
    names: list[str]  # of its values' classes, and with () of the functions and classes that it names
    calls: list[TracedCall]


class Stretch(TypedDict):
    """A piece of a step, as the host and the CUDA stream each timed it."""

    step: int
    site: Site
    began: int
    wall: int
    on_stream: int
    caught_up: bool  # by its end, the stream had finished all earlier work
    copied: int  # from pageable memory


class DataStatement(TypedDict):
    file: str
    first: int
    last: int
    callee: str | None  # only this call of it counts, since the statement runs the model too
    reads_what_changes: bool  # as a replay buffer does, to which the loop adds


class TracedLine(TypedDict):
    file: str
    line: int
    function: str
    runs: float  # in a step
    device: str
    is_invariant: bool  # it reads none of its function's variables
    operands: dict[str, int]  # the bytes of the largest value of each class that it names


class Recurring(TypedDict):
    """An `if` that holds at every so many steps."""

    every: int
    site: Site


class SampledStack(TypedDict):
    frames: tuple[tuple[str, int, str], ...]  # file, line and function, outermost first
    weight: int


class ResentArgument(TypedDict):
    name: str
    largest_part: str
    size: int
    times_sent: int
    changes: bool


class Unpaired(TypedDict):
    step: str
    calls: list[Site]
