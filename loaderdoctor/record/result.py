"""The one record between measuring and showing. Times are seconds, sizes bytes, shares 0 to 1."""

import os
import re
from enum import Enum
from typing import Any, Literal

from pydantic import Field

from loaderdoctor.errors import EXIT_OWN_FAULT, EXIT_SCRIPT_FAILED
from loaderdoctor.probe.protocol.kinds import KINDS, Kind
from loaderdoctor.record.base import Location as Location
from loaderdoctor.record.base import Record
from loaderdoctor.record.checks import Check, Run
from loaderdoctor.record.cures import CuredScript, CureTrial
from loaderdoctor.record.hangs import Hang, UnevenRanks
from loaderdoctor.record.history import FromOutside, History
from loaderdoctor.record.inside import Inside
from loaderdoctor.record.options import Option
from loaderdoctor.record.piling import MemoryGrowth
from loaderdoctor.record.proof import Compared, Unconfirmed, Verification
from loaderdoctor.record.release import __version__
from loaderdoctor.record.samples import Samples
from loaderdoctor.record.settings import CheckedSettings, changes_from
from loaderdoctor.record.step import Environment, Preparation, Stall, WholeRun
from loaderdoctor.record.traces import Excerpt, Stacks, Timeline

SCHEMA_VERSION = 1
SHARED_MEMORY = "shared memory (/dev/shm)"
WORTH_A_WARNING = 0.05  # of the loop's time
WORTH_A_REWRITE = 0.1  # what no setting cures must cost more, before it is the verdict

Verdict = Literal["input-bound", "compute-bound", "inconclusive", "failed"]
Severity = Literal["error", "warning", "note"]
DataVerdict = Literal["identical", "same-samples", "different"]
GuardLevel = Literal["kernel", "python", "off"]


class Machine(Record):
    platform: str = ""
    cpu_model: str = ""
    cpus_installed: int = 1
    cpu_mask: list[int] | None = None
    cpu_quota: float | None = None
    cpu_quota_source: str | None = None
    memory_total: int = 0
    memory_available: int = 0
    shm_total: int | None = None
    shm_free: int | None = None
    open_files_limit: int | None = None
    variables: dict[str, str] = {}
    gpus: list[str] = []
    missing: list[str] = []  # measurements that this system does not offer

    @property
    def usable_cpus(self) -> float:
        allowed = len(self.cpu_mask) if self.cpu_mask else self.cpus_installed
        return min(allowed, self.cpu_quota or allowed)

    def cpus_for_each(self, ranks: int) -> float:
        return max(self.usable_cpus / ranks, min(1, self.usable_cpus))


class PicklePart(Record):
    path: str
    copied: int
    shared: int
    estimated: bool = False


class Unpicklable(Record):
    path: str
    reason: str


class PickleSize(Record):
    copied: int
    shared: int  # tensors, which torch moves to shared memory once
    estimated: bool = False
    parts: list[PicklePart] = []
    unpicklable: list[Unpicklable] = []


class Resent(Record):
    name: str
    largest_part: str
    size: int
    times_sent: int
    changes: bool


class TaskCosts(Record):
    """Of one task, at one line that sends tasks to a pool. None is what could not be seen."""

    own_seconds: float | None = None
    queue_seconds: float | None = None  # from being handed over until it starts
    argument_bytes: int | None = None
    argument_seconds: float = 0  # pickling and unpickling
    result_bytes: int | None = None
    result_seconds: float = 0
    wait_seconds: float = 0  # the caller's
    step_seconds: float = 0
    in_flight: int | None = None  # at most; None for a lazy map
    waves: int = 0  # how often the loop went from taking results back to sending tasks
    resent: list[Resent] = []
    references: dict[str, bool] | None = (
        None  # by position or keyword: whether always Ray's, or only at times
    )


class Loader(Record):
    """A loader, pool or watched iterable, and one loop over it. One not yet iterated has no number."""

    kind: str = Field("loader", pattern=f"^({'|'.join(KINDS)})$", json_schema_extra={"enum": list(KINDS)})
    call: str = "DataLoader"  # what the user's line calls to build it
    fixed: dict[str, str] = {}  # settings or executors that this line cannot express, and why
    not_swept_because: str | None = None
    verify: list[str] = []  # whenever its number of workers is changed
    number: int | None = None
    key: str
    loop_key: str | None = None
    tuned: bool = False
    trains: bool = False
    dataset: str
    stream: bool
    samples: int | None = None
    batch_size: int | None = None
    settings: CheckedSettings
    start_method_chosen_by: str = ""
    has_worker_init: bool = False
    main_guard: bool = True
    keeps_state: bool = False  # it saves its iterator's position
    changes_between_epochs: list[str] = []  # attributes of the dataset
    later_passes_fetch_faster: bool = False  # than the first, by much
    changes_in_an_epoch: list[str] = []  # attributes, as a trial saw the loop change them
    created_at: Location | None = None
    iterated_at: Location | None = None
    fetched_at: Location | None = None
    asked_for_at: Location | None = None  # the call of the user's function that builds it
    workers_set_at: Location | None = None  # where that function is given their number
    workers_argument: str = ""  # its keyword there
    workers_flag: str | None = None  # where the number comes from the command line
    called_from: list[Location] = []  # the user's lines that led to `created_at`, innermost first
    options: list[Option] = []  # of the command line, from which a setting may come
    config_files: list[Location] = []  # that were read before it was built
    settings_class: str = ""  # the script's kind of TrainingArguments
    call_ends_at: list[int] | None = None  # the line and column, since `created_at` may hold several calls
    timeout: float = 0
    in_background: bool = False  # another thread reads it
    needs_cuts: list[str] = []  # loops that are ended early, to get to this one
    counts_batches: bool = True  # or else its figures are for one second of the loop
    batches_seen: int = 0
    wait_share: float | None = None
    run_share: float | None = None  # of the whole run, spent in this loop
    run_wait_share: float | None = None  # of the whole run, spent waiting for this loader
    pickle: PickleSize | None = None
    tasks: TaskCosts | None = None
    shared_files: dict[str, str] = {}  # by attribute: opened before the fork, and read by the workers
    contents: Samples = Samples()

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]

    @property
    def unit(self) -> str:
        return self.traits.unit if self.counts_batches else "second's worth of batches"

    def fetches_as(self, other: "Loader") -> bool:
        """Whether both are known to get their samples from the same code."""
        return self.fetched_at is not None and self.fetched_at == other.fetched_at

    def is_built_by_the_call_of(self, other: "Loader") -> bool:
        return (str(self.created_at), self.call_ends_at) == (str(other.created_at), other.call_ends_at)

    @property
    def name(self) -> str:
        """Its variable, or else its dataset and line."""
        place = self.asked_for_at or self.created_at
        assigned = re.match(r"([\w.]+)\s*(:[^=]*)?=[^=]", place.source) if place else None
        number = f", loader {self.number}" if (self.number or 0) > 1 else ""  # one line may build several
        where = f" ({os.path.basename(str(place))}{number})" if place else ""
        return assigned[1] if assigned and self.call != "TrainingArguments" else f"{self.dataset}{where}"


class Parts(Record):
    """A loop's wall time. The first four add up to it."""

    startup: float = 0
    wait: float = 0
    step: float = 0
    shutdown: float = 0
    elsewhere: float = 0  # of the wait: on the loop's other loaders, pools and queues
    stalled: float = 0  # of the step

    @property
    def total(self) -> float:
        return self.startup + self.wait + self.step + self.shutdown

    @property
    def wait_share(self) -> float:
        return 1 - self.step / self.total if self.total > 0 else 0.0


class Split(Record):
    """Wall time per batch: computing, ready but waiting for a CPU, and blocked."""

    cpu: float = 0
    queued: float = 0
    blocked: float = 0

    @property
    def wall(self) -> float:
        return self.cpu + self.queued + self.blocked


class Horizon(Record):
    """The training run that timings are projected to."""

    batches: int = Field(ge=1)
    batches_known: bool = True
    epochs: int = Field(ge=1)
    epochs_known: bool = False
    epochs_seen: int = 1
    one_iterator: bool = False  # serves all the epochs
    is_renewed: bool = False  # each step or few make a new iterator, so the "epochs" are that short
    most_iterators: int = 1  # that the loop reads side by side
    seems_one_pass: bool = False  # No loop is around this one, so it is weighed as one pass.
    own_cache: str | None = None  # An attribute of the dataset that fills during the first epoch.
    cached_read_seconds: float | None = None  # A batch is read from that cache in this time.

    @property
    def may_repeat(self) -> bool:
        """What is safe must not rest on a guess that there is only one epoch."""
        return self.epochs > 1 or not self.epochs_known


class Process(Record):
    """The four times are seconds per second of the loop; `native_` is for threads of compiled libraries."""

    mask: list[int] | None = None
    pools: dict[str, int] = {}
    variables: dict[str, str] = {}
    cpu: float = 0
    queued: float = 0
    native_cpu: float = 0
    native_queued: float = 0
    native_threads: int = 0
    passing_cpu: float = 0  # of threads and child processes that came and went
    private_memory: int | None = None  # at most
    over_time: list[tuple[float, int, int]] = []  # seconds, private memory and open descriptors


class Narrowing(Record):
    mask: list[int]
    in_worker: bool = False
    by: str | None = None
    variables: dict[str, str] = {}
    location: Location | None = None


class Duplicates(Record):
    copies: float
    compared: int
    asks_for_worker: bool


class Rank(Record):
    """One rank's loop, and enough of its first epoch to tell whether another rank reads the same."""

    rank: int
    wait_share: float
    seconds_per_batch: float
    fetch_seconds: float
    samples: list[int] = []  # checksums
    indices: list[int] = []  # the lowest of those seen
    reads_all: bool = False  # whether its epoch is as long as the dataset
    dataset_digest: int | None = None
    splits_model: bool = False


class Storage(Record):
    """Of a loop that waits for its reads. None is what was not seen."""

    cold_seconds_per_batch: float | None = None  # on samples that no earlier trial had read
    warm_seconds_per_batch: float | None = None  # on samples that were just read
    requests_a_second: float | None = None  # over HTTP, or else files that were opened
    bytes_a_second: float | None = None


class Baseline(Record):
    """The tuned loop, as the script has it. With several ranks, the slowest."""

    wait_share: float
    wait_interval: tuple[float, float] | None = None  # at 95%, from the noise within the steps seen
    data_share: float | None = None  # the wait and the preparation
    seconds_per_batch: float = Field(gt=0)
    free_seconds_per_batch: float | None = None  # measured, by feeding the loop a held batch
    storage: Storage | None = None
    clock: Literal["host", "cuda"] = "host"
    batches_seen: int = 0
    steps_seen: int | None = None  # that were timed
    batches_a_step: int = 1
    cycle: int = 1  # batches after which the loop's work repeats
    assumed_step: float | None = None  # --step: a wait of this length stood in for the step
    own_step: float | None = None  # and this is what the script's own took
    skipped_seconds: float = 0  # for --skip-steps
    run_seconds: float | None = None  # of the whole run, as projected
    preparation: list[Preparation] = []
    environment: Environment | None = None
    stalls: list[Stall] = []
    observed: Parts = Parts()
    epoch: Parts = Parts()  # the mean epoch of the horizon
    one_off_pauses: list[float] = []  # steps that are left out of `epoch`
    horizon: Horizon = Horizon(batches=1, epochs=1)
    read: Split = Split()
    collate: Split = Split()
    main: Process = Process()
    workers: list[Process] = []
    worker_starts: int = 0  # how often a new set of workers was seen
    ranks: int = 1  # on this machine
    world_size: int = 1
    uses_nccl: bool = False
    per_rank: list[Rank] = []
    uneven: UnevenRanks | None = None
    narrowings: list[Narrowing] = []
    throttled_share: float = 0  # of the quota's periods
    throttled_seconds: float = 0
    stolen_share: float = 0  # of the loop's time, for which a hypervisor kept its CPUs from running
    busy_share: float = 0  # of the CPUs, taken by other programs
    disk_bytes: float | None = None  # a batch, read from a disk and not from the page cache
    import_seconds: float | None = None  # from the start of Python until torch is there
    setup_seconds: float | None = None  # from the start of Python until the loop begins
    batch_bytes: int = 0
    batch_devices: list[str] = []
    step_devices: list[str] = []
    duplicates: Duplicates | None = None
    inside: Inside = Inside()
    timeline: Timeline | None = None
    stacks: Stacks | None = None

    @property
    def step_seconds(self) -> float:
        return self.epoch.step / self.horizon.batches

    @property
    def preparation_share(self) -> float:
        return sum(one.share for one in self.preparation)


class Finding(Record):
    id: str
    severity: Severity
    summary: str
    detail: str = ""
    fix: str
    is_measured: bool = False  # whether the recommendation makes that fix
    location: Location | None = None
    excerpt: Excerpt | None = None  # the lines around it
    evidence: dict[str, Any] = {}
    saves_share: float = 0  # of the loop's time, at most
    follows_from: str | None = None  # the finding of which this is a symptom
    loop_key: str | None = None  # where it speaks of another loop than the tuned one


class Reason(str, Enum):
    """Why a trial has no time, or is not advised. Its `reason` says the same in words."""

    BUDGET = "budget"
    OBSTACLE = "obstacle"  # it cannot be expressed, started or held in memory
    SLOW_START = "slow-start"
    CANNOT_WIN = "cannot-win"
    GUARD = "guard"
    OWN_FAULT = "own-fault"
    SCRIPT_FAILED = "script-failed"
    NOT_IN_EFFECT = "not-in-effect"
    CHANGES_DATA = "changes-data"
    BREAKS_THE_RUN = "breaks-the-run"
    UNCHECKED = "unchecked"


class Trial(Record):
    settings: CheckedSettings
    status: Literal["ok", "failed", "skipped", "unsafe"]
    because: Reason | None = None
    reason: str | None = None
    baseline: bool = False
    cures: list[str] = []  # of the dataset's code, with which it ran
    seconds_per_batch: float | None = Field(None, gt=0)
    wait_share: float | None = None
    step_seconds: float | None = None
    startup_seconds: float | None = None  # of the mean epoch, shutdown included
    data: DataVerdict | None = None
    data_caveats: list[str] = []
    awaits_second_epoch: bool = False  # only in results of the first release
    predicted_seconds_per_batch: float | None = None
    error: float | None = None  # relative, at 95%, from the noise within this trial
    live: bool = False  # measured in a process that ran other candidates too
    busy_share: float = 0
    disk_bytes: float | None = None
    confirmations: list[tuple[float, float]] = []  # seconds per batch: the baseline's, then this one's
    pairs_lie_apart: bool = False  # Their sides did not take turns, and the first holds this row's own trial.
    fresh_pairs: int = 0  # how many of those, from the end, were fresh runs
    asked_pairs: int = 0  # how many of the fresh ones --confirm added
    fresh_seconds_per_batch: float | None = None  # in the final check, where no pair was fresh


class Edit(Record):
    instruction: str
    code: str
    location: Location | None = None


class Recommendation(Record):
    settings: CheckedSettings
    speedup: float
    interval: tuple[float, float]
    run_speedup: float | None = None  # of the whole run, as projected
    loaders: dict[str, CheckedSettings] = {}  # what changes in other loaders, by key
    cures: list[str] = []  # of the dataset's code, inside the patch
    settings_speedup: float | None = None  # beside cures: the best that settings alone reached
    memory_saved: int | None = None  # by all workers
    cured_script: CuredScript | None = None
    pairs: int = 0
    live_pairs: int = 0  # of those, in one process
    data: DataVerdict = "identical"
    compared: list[Compared] = []
    verify: list[str] = []
    edits: list[Edit] = []
    patch_file: str | None = None  # from the folder where the sweep ran
    diff: str | None = None  # the patch's changed lines, with secrets masked
    patch: str | None = None  # the whole of fix.patch, unless it holds a secret or is not UTF-8
    command: str | None = None  # where a setting comes from a flag or a variable
    no_patch_because: str | None = None
    timeline: Timeline | None = None


class OtherLoop(Record):
    """A loop besides the tuned one whose loader costs the run enough to be tuned too."""

    loop_key: str
    baseline: Baseline
    is_minor: bool = False  # It waits too little for that, and is timed only where the fix reaches it.
    trials: list[Trial] = []
    recommendation: Recommendation | None = None
    no_recommendation_because: str | None = None


class Failure(Record):
    kind: Literal["crash", "hang", "no-data", "not-watched", "memory", "budget", "guard", "own-fault"]
    message: str
    output: str = ""  # the end of what the script printed
    ran_out_of: str | None = None  # such as SHARED_MEMORY, where loaderdoctor stopped the script for that
    allow_write: str | None = None  # the path that the message advises to allow
    allow_network: str | None = None  # or the host
    stacks: dict[str, list[Location]] = {}  # by process, innermost line first
    hang: Hang | None = None
    growth: MemoryGrowth | None = None
    uneven: UnevenRanks | None = None

    @property
    def is_the_scripts(self) -> bool:
        return self.kind not in ("guard", "not-watched", "own-fault")

    @property
    def exit_code(self) -> int:
        return EXIT_OWN_FAULT if self.kind == "own-fault" else EXIT_SCRIPT_FAILED


class Write(Record):
    path: str
    action: str
    runs: int = 1
    size: int = 0


class GuardReport(Record):
    level: GuardLevel
    overlaid: list[str] = []  # folders in which all code saw the trial's own writes
    no_overlay_because: str | None = None  # for the working folder
    allowed: list[str] = []
    diverted: list[Write] = []
    diverted_count: int = 0
    refused: list[str] = []
    unseen: list[str] = []  # diverted, and then named to a program that could not see that
    suggest_allow: list[str] = []
    network: GuardLevel = "off"
    allowed_hosts: list[str] = []
    held_back: list[str] = []  # requests that were not sent, such as "PUT models.example/last.pt"
    trackers_off: list[str] = []  # those that the script imported


class Result(Record):
    schema_version: int = SCHEMA_VERSION
    loaderdoctor_version: str = __version__
    kind: Literal["sweep", "profile", "verify", "monitor", "attach"] = "sweep"
    command: list[str] = []  # as typed after the options, with secrets masked
    command_digest: str = ""  # of the command and the script's text, for --resume
    created: str = ""
    seconds: float = 0
    finished: bool = False
    verdict: Verdict
    script_starts: int = 0
    python: str | None = None
    torch: str | None = None
    machine: Machine = Machine()
    loaders: list[Loader] = []
    baseline: Baseline | None = None
    whole_run: WholeRun | None = None
    others: list[OtherLoop] = []
    findings: list[Finding] = []
    trials: list[Trial] = []
    cures: list[CureTrial] = []
    cured_trials: list[
        Trial
    ] = []  # of settings on the cured code. With a cache, of the epochs after the first.
    recommendation: Recommendation | None = None
    no_recommendation_because: str | None = None
    unconfirmed: Unconfirmed | None = None
    verification: Verification | None = None
    history: History | None = None  # after `monitor`
    from_outside: FromOutside | None = None  # after `attach`
    failure: Failure | None = None
    guard: GuardReport | None = None
    notes: list[str] = []
    own_fault: str | None = None  # a fault in loaderdoctor that cut the run short; also among the notes
    runs: list[Run] = []  # for `check` and `compare`
    check: Check | None = None

    @property
    def tuned_loader(self) -> Loader | None:
        return next((loader for loader in self.loaders if loader.tuned), None)

    def loader_of(self, other: OtherLoop) -> Loader | None:
        return next((loader for loader in self.loaders if loader.loop_key == other.loop_key), None)

    @property
    def advised_others(self) -> list[Loader]:
        """The loaders besides the tuned one that the advice changes, each once."""
        keys = self.recommendation.loaders if self.recommendation else {}
        return list({loader.key: loader for loader in self.loaders if loader.key in keys}.values())

    @property
    def advised_trial(self) -> Trial | None:
        loader, advice = self.tuned_loader, self.recommendation
        if advice is not None and advice.cures:
            return next((trial for trial in self.trials if trial.cures), None)
        if loader is None or advice is None or not advice.settings:
            return None
        same = (t for t in self.trials if changes_from(loader.settings, t.settings) == advice.settings)
        # A fix can reach further than its row, as where the script ties persistent_workers to the count.
        confirmed = (t for t in self.trials if t.status == "ok" and t.data and t.confirmations)
        return next(confirmed, None) or next(same, None)

    @property
    def unit(self) -> str:
        return self.tuned_loader.unit if self.tuned_loader else "batch"
