"""Every event that the probe records. The reader and the tests' simulator build the same classes.

Each process appends JSON lines to `<folder>/events/<pid>.jsonl`. Times are nanoseconds of
`time.perf_counter_ns`, which all processes of a machine share.
"""

from __future__ import annotations

from collections.abc import Sequence

from .declared import Declared
from .parts import (
    Changes,
    Checksums,
    DataStatement,
    Field,
    Heap,
    Holder,
    Option,
    Ordering,
    OutsideUse,
    PickleSize,
    Recurring,
    ResentArgument,
    SampledStack,
    ShareStep,
    Site,
    StoreSeen,
    Stretch,
    Summary,
    Tag,
    TracedLine,
    TracedWork,
    TransformStep,
    Unpaired,
)
from .plan import Settings
from .rows import Row
from .samples import Padding, SampleForm, Width
from .survey import Later, Pipeline, Seen

REBUILT = "the loader itself"  # among what has changed between two epochs


class Event(Declared):
    pid: int = 0  # the recorder fills in these two
    time: int = 0


class Bulk(Event):
    """Read only after the trial, from which parsing would take a CPU."""


class Lasting(Event):
    """It comes once in a process, and holds for all the plans that the process carries out."""


# Any process.


class Hello(Event):
    python: str


class TorchImported(Event):
    """The script has imported torch's DataLoader."""


class Fault(Event):
    """Of the probe's own."""

    message: str
    voids_trial: bool = False


class OptionsRead(Event):
    """A parser has read the command line."""

    options: list[Option]
    program: str


class ConfigRead(Event):
    """The script has opened a YAML, JSON or TOML file."""

    file: str


class ProcessFacts(Event):
    torch: str | None
    mask: list[int] | None
    pools: dict[str, int]  # threads, by library
    variables: dict[str, str]


class Usage(Bulk):
    """Totals so far, of the calling thread and of native libraries' threads."""

    pass_id: int
    own_cpu: int = 0
    own_queued: int = 0
    native_cpu: int = 0
    native_queued: int = 0
    busy_native_threads: int = 0
    other_cpu: int = 0  # of the process's other living threads
    all_cpu: int = 0  # of the process, with the threads and children that have ended


class Narrowed(Lasting):
    """The CPU mask."""

    mask: list[int]
    by: str | None
    site: Site | None
    variables: dict[str, str]


class Suspects(Event):
    """Paths that the lines of an uncaught error named."""

    paths: list[str]


class TaskFailed(Event):
    error: str
    output: str


class ChildDied(Event):
    child: int
    status: int


class JoinedCluster(Event):
    """A Ray cluster that the trial did not start."""

    is_sure: bool


class JoinedRanks(Lasting):
    """This process is a rank, even if it runs no loop."""


class Rank(Event):
    rank: int
    world: int
    splits_model: bool
    uses_nccl: bool = False


class AllowsUneven(Lasting):
    """The loop runs under `Join`."""


class Rows(Bulk):
    row_type: str  # the name of a class in rows.py
    rows: list[Row]


# Loops of any kind. A pass is one trip through a loop.


class SourceSeen(Event):
    """A DataLoader, a pool, or whatever else a loop gets its batches from."""

    key: str
    kind: str
    call: str
    created: Site | None
    dataset: str
    samples: int | None
    fixed: dict[str, str]
    verify: list[str]
    settings: Settings
    fetch: Site | None = None
    stream: bool = False
    batch_size: int | None = None
    start_method_chosen_by: str = ""
    keeps_state: bool = False
    has_worker_init: bool = False
    main_guard: bool = True
    asked_for_at: Site | None = None  # the call of the user's function that builds it
    workers_set_at: Site | None = None  # where that function is given the number
    workers_argument: str = ""
    called_from: Sequence[Site] = ()  # the user's lines that led to it, innermost first
    settings_class: str = ""  # the user's kind of TrainingArguments
    call_ends_at: list[int] | None = None  # line and column
    timeout: float = 0


class PassBegan(Event):
    id: int
    loop: str
    loader: str
    kind: str
    site: Site | None
    length: int | None
    inspected_for: int = 0  # the probe's own work, just before
    is_chosen: bool = False  # by the plan, or by --loader


class PassStarted(Event):
    """`iter()` has returned."""

    id: int
    settings: Settings
    workers: list[int]


class PassDropped(Event):
    """It began in the middle of the script's own epoch, and says nothing."""

    id: int


class PassCut(Event):
    """The probe ends it early, to get to what the script does next."""

    id: int


class HeldBack(Event):
    """After a cut, the script was stopped as it reached for the network or another program."""


class Endless(Event):
    """One iterator serves all the epochs of a loader."""

    loop: str
    epoch_batches: int


class Renewed(Event):
    """The loop gets a new iterator for each step or few, so its steps lie between its passes."""

    loop: str


class StoodIn(Event):
    """The wait of --step has taken the place of the script's own step."""


class Cycle(Event):
    """The loop's work repeats after that many batches."""

    loop: str
    batches: int
    batches_a_step: int


class Schedule(Event):
    """What the source says of the loops and conditions around a loop."""

    loop: str
    epochs: int | None
    batches: int | None  # in the whole run
    recurring: list[Recurring]  # inside it
    runs_every: int | None  # steps or epochs, by a condition around it
    stands_alone: bool = False  # it is a `for` over the data, with no loop around it


class Skipped(Event):
    """The steps of --skip-steps are over."""


class Again(Event):
    """The script asks for another pass, which the trial may not stay for."""

    loop: str


class GoesOnAt(Event):
    loop: str
    site: Site


class FirstBatch(Event):
    loop: str
    devices: list[str]
    size: int
    thread: int = 0  # that took it, or 0 for the main one
    tensors: int = 0
    pickled: int = 0


class BatchSize(Event):
    loop: str
    size: int


class Descriptors(Event):
    pass_id: int
    batches: int
    count: int
    limit: int
    keeping: Site | None = None  # the line at which the loop stores its batches


class Grown(Event):
    loop: str
    batches: int
    holders: list[Holder]


class DeviceMemory(Event):
    size: int


class Stored(Event):
    """A line keeps each batch of the loop's first pass."""

    loop: str
    size: int  # of a batch
    drew: list[str]  # generators, in a fetch of the loop's own process
    site: Site | None = None
    by_cycle: bool = False
    name: str = ""  # of the list
    is_gone_through_again: bool = False  # by the source, as is the next
    is_reshuffled: bool = False


class WorkersLeft(Event):
    """A line has started workers again. These of its earlier ones are alive, and no longer used."""

    site: Site | None
    created: Site | None
    sets: int
    left: list[int]
    in_use: int
    is_persistent: bool


class Trains(Event):
    loop: str
    devices: list[str]
    thread: int = 0


class Settled(Event):
    """This is the loop to measure, and it has been timed for long enough."""

    loop: str
    warm_up: int  # batches


class Warmed(Event):
    """The same, for a segment of a live process."""

    loop: str
    warm_up: int


class Calibrated(Event):
    rounds: int
    nanoseconds: int


class Done(Event):
    goes_on: bool = False  # the process waits for another plan
    changed_in_an_epoch: list[str] | None = None  # attributes of the dataset, by the loop


# The look inside, after the first run has been timed.


class Look(Event):
    """Stacks are to be sampled from now on."""


class Looked(Event):
    """Enough stacks have been sampled."""


class Stacks(Bulk):
    """Where py-spy may not read the process."""

    stacks: list[SampledStack]


class DataFlow(Event):
    """Which statements of the step build the model's inputs."""

    root: tuple[str, str]  # file and function of the training thread's outermost frame
    statements: list[DataStatement]
    lines: list[TracedLine]


class FirstFetch(Bulk):
    """Where a pass's first fetch spent its time, if that was long."""

    pass_id: int
    site: Site
    innermost: Site | None = None  # of the user's lines
    grew: int = 0  # the process's own memory


class Stretches(Event):
    step_count: int
    stretches: list[Stretch]


class Transforms(Bulk):
    """Of one fetch."""

    pass_id: int
    nanoseconds: int
    steps: list[TransformStep]
    unpaired: Unpaired | None = None


class Dissected(Bulk):
    """Totals so far, of the samples that a process has traced line by line."""

    pass_id: int
    samples: int
    entries: int  # calls of the dataset: fewer, where it is asked for whole batches
    nanoseconds: int
    read: int
    delivered: int  # by one sample
    is_of_batches: bool = False  # the dataset makes whole batches, so "sample" here means a batch
    counts: dict[str, int]  # opens, seeks and connections, by Python's own functions
    draws: bool
    lines: list[TracedWork]
    stores: list[StoreSeen]


class Surveyed(Event):
    """What the code of a dataset did, for the samples that its loader asks for first."""

    samples: int
    together: int  # Above 1, each was fetched that often and collated, and counts as one.
    nanoseconds: int  # of one
    nodes: list[Seen]
    pipeline: Pipeline | None
    folders: list[int]  # of the paths that the nodes name
    later: Later
    collates_plainly: bool
    why_not_at_once: str  # why the dataset cannot be asked for a whole batch


class Spare(Event):
    """This process is a copy of the script, and waits to survey that loader's dataset."""

    key: str


class SurveyFailed(Event):
    error: str


class SetUp(Event):
    """A line of the user's that builds a part of a loader's dataset."""

    key: str
    call: str
    site: Site


# A DataLoader and its dataset. `parent` is the loop's process, where a throwaway child did the looking.


class Inspected(Event):
    key: str
    main_guard: bool
    pickle: PickleSize


class Graph(Event):
    key: str
    parent: int
    heaps: list[Heap]
    file_systems: list[str]
    may_reseed: bool
    tracked_objects: int
    collate: str
    collate_site: Site | None
    ordering: Ordering


class Content(Event):
    """To tell ranks that hold one dataset from ranks that each hold a part."""

    key: str
    parent: int
    digest: int


class SharedFiles(Event):
    key: str
    files: dict[str, str]  # by attribute


class BetweenEpochs(Event):
    loop: str
    changed: list[str]


class CachedRead(Event):
    """The time to read one batch that the dataset's own cache holds."""

    loop: str
    path: str
    seconds: float


class OtherDataset(Event):
    loop: str


class AskedWorker(Event):
    """The dataset called `get_worker_info()`."""


class WorkerState(Bulk):
    fetches: int
    summary: Summary
    cache_bytes: dict[str, int] | None = None  # of those with no limit in sight


class Samples(Bulk):
    pass_id: int
    worker: int
    head: bool
    samples: list[Checksums]


class BatchMakeUp(Bulk):
    pass_id: int
    size: int
    value_size: int  # in its largest array
    fields: list[tuple[str | int, int]]  # of a plain dict or row, with their bytes
    widths: list[Width]
    cells: int  # masks apart
    padded: list[Padding]


class ShapeNeeds(Event):
    fixed_for: str | None  # what in the script wants fixed shapes
    skipped_by: str | None  # what lets its model skip padding


class Mutated(Event):
    """A fetch has changed one of the dataset's own items."""

    pass_id: int
    store: str
    item: str
    how: str
    site: Site | None


class WideStore(Event):
    """A large array or list of arrays of the script's, whose values would fit in bytes."""

    path: str
    dtype: str
    size: int
    needed: int
    site: Site | None


class StaleFiles(Event):
    """A dataset reads files that were processed with another argument than it has now."""

    key: str
    argument: str
    stored: str
    given: str


class NothingFollows(Event):
    """The last pass has ended. The script is stopped here, since it would only print, save and end."""


class LostSteps(Event):
    """Random transforms of a dataset that splits share were replaced at that line, before any pass."""

    key: str
    attribute: str
    steps: list[str]
    site: Site | None


class UnseenChange(Event):
    """The loop has changed something that fetches read, and persistent workers have a copy from before."""

    key: str
    path: str
    site: Site


class Shifted(Event):
    """Joining graphs has added node counts to an attribute that holds no node numbers."""

    pass_id: int
    name: str
    value: int
    became: int
    nodes: int


class FetchFailed(Event):
    pass_id: int
    error: str
    site: Site | None
    in_collate: bool
    samples: list[SampleForm]  # all of the batch, or the one that was being read


# Audits of a DataLoader.


class AuditedPass(Bulk):
    id: int
    summary: Summary  # of the dataset, as the loop's process has it
    is_stream: bool
    samples: int | None
    shuffles: bool
    seeded: int | None = None  # the state of torch's generator, if the script has just set it
    is_played: bool  # by the probe, since the script did not get that far
    misses_last: bool = False  # the sampler's last batch is out of reach


class AuditedEnd(Bulk):
    id: int
    summary: Summary
    is_whole: bool
    batches: int = 0
    is_cut: bool = False  # for the script, even if the probe read on to the end


class Delivered(Bulk):
    """A batch, as the loop is handed it."""

    id: int
    indices: int | None  # their checksum, and None in a stream
    fields: list[Field]
    is_last: bool = False  # the pass's last batch, which the probe took ahead of its turn
    draws_interleave: bool = False  # The sampler's draws and the script's take turns in this pass.


class HandedLast(Event):
    """The loop was given its pass's last batch in place of another."""

    id: int


class Loss(Bulk):
    value: float


class SharedOut(Event):
    """What a stream did with the number of workers."""

    step: ShareStep


class AuditedFetch(Bulk):
    pass_id: int
    worker: int
    samples: list[list[Field]]  # of a stream
    collated: list[list[Field]]  # the first of them, each as a batch of its own
    reseeded: bool
    drew: list[str]  # from these global generators


class LibraryDrew(Bulk):
    """A fetch drew from a pinned generator of a library's transform."""

    pass_id: int


class FetchState(Bulk):
    """The dataset as a fetching process has it."""

    pass_id: int
    summary: Summary
    global_generators: dict[str, int]  # only before the first fetch


class Handles(Event):
    """Open files whose position moved."""

    pass_id: int
    inherited: bool
    files: list[str]


class Kept(Event):
    """What the loop still holds of one earlier batch from a worker."""

    id: int
    descriptors: int
    size: int
    outlives_pass: bool
    site: Site | None = None


class OutsideUses(Event):
    id: int
    uses: list[OutsideUse]
    unread: list[str]  # attribute paths that fetching does not use
    doubt: str  # why the source could not be followed to its end


class LaterLoaders(Event):
    """The calls that have not built theirs yet."""

    sites: list[Site]


class PlayFailed(Event):
    key: str
    error: str


# Pools and Ray.


class TaskSeen(Event):
    id: int  # of the pass
    name: str
    fetch: Site | None


class TaskSizes(Event):
    tag: Tag
    arguments: int
    result: int


class Resent(Event):
    id: int
    arguments: list[ResentArgument]
    references: dict[str, bool] | None = None  # as in TaskCosts


class AuditedTask(Event):
    tag: Tag
    name: str
    number: int
    key: int  # of its arguments
    result: list[Field]
    returns_nothing: bool
    pinned: bool
    drew: list[str]
    reseeded: bool
    generators: dict[str, int]
    changed_arguments: list[str]
    changed_globals: Changes
    changes_process: bool


class PlainCalls(Event):
    """The script calls a task itself."""

    name: str


class LentResult(Event):
    """A task's result is a part of this, and no copy."""

    path: str
    changes: bool  # after it was handed over


class AuditedInitializer(Event):
    reseeded: bool
    sets_globals: bool
    changes_process: bool


class CallerChanged(Event):
    changed: Changes


class TaskInputsChange(Event):
    """What the rest of the script's source may change, of all that a task reads."""

    globals: list[str]
    arguments: list[str]
    doubt: str  # why the source could not be followed to its end
