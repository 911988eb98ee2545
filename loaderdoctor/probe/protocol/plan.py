"""What the command line asks of the probe."""

from __future__ import annotations

import json
import os
import re
from typing import Any, Literal, NamedTuple, TypedDict

from .parts import Site

Settings = dict[str, Any]  # of one loader or pool. `record/settings.py` checks their names and values.
PLAN_VARIABLE = "LOADERDOCTOR_PLAN"
DIAGNOSE = "diagnose"  # watch every loader, and find the training loop
TIME = "time"  # time one loop under the plan's settings
AUDIT = "audit"  # one side of a rehearsal: fingerprint the data of every loader; never timed
SURVEY = "survey"  # look into the code of one loader's dataset
APPLY = "apply"  # a real run: settings only
AUDITED_BATCHES = 48  # at most, of each pass, or tasks of each process
FIRST_SEED = 20_250_101  # of a pinned run's generators and string hashes
STEADY_ONLY = float("inf")  # as a plan's rival: the trial ends early only if its pace is steady
AFFINITY_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OMP_WAIT_POLICY",
)
# The only variables whose values may reach a result.
REPORTED_VARIABLES = (*THREAD_VARIABLES, *AFFINITY_VARIABLES, "CUDA_VISIBLE_DEVICES")


# "warm": every sample is in a cure's cache, as after the first epoch. "cold": none is.
CacheState = Literal["warm", "cold", ""]


class CuredFile(TypedDict):
    path: str
    digest: str  # of the file as it is
    edits: list[tuple[int, int, str]]  # a range of its lines, and what stands there instead


class Plan(NamedTuple):
    """What the probe is to do in one run."""

    mode: str
    settings: Settings
    loader: str | None = None  # key of the loader that gets the settings
    loop: str | None = None  # key of the loop that is measured
    pick: str | None = None  # the user's --loader
    window_seconds: float = 2.0
    linger_seconds: float = 15.0  # how long to stay for the end of an epoch
    waves: int = 0  # a pool: how often the loop must have gone from taking results back to sending tasks
    serial_threads: bool = False  # audit: fetch one batch at a time, so that draws can be pinned
    stream_seed: int = 0  # audit: a control run draws differently where fetches are not pinned
    stream_seconds: float = 0  # audit: how long to read on in a stream, for its end
    is_of_an_edit: bool = False  # audit: any code may have changed, and not only settings
    hands_last: bool = False  # audit: a pass that is not run to its end still steps on its last batch
    shortens: bool = False  # audit: a stream's second batch lacks a sample
    awaited: list[str] | None = None  # audit: datasets that must have had a pass
    repeats: bool = False  # audit: two passes at least, over the same indices and with other draws
    tasks: list[str] | None = None  # audit: the functions that the tuned pool runs, the tuned one first
    calls_tasks: bool = False  # audit: the script calls them itself
    stays: bool = False  # a script that is up carries it out, and stays up for the next plan if it can
    stops_short: bool = False  # of the script's end, if no loading is left, so that the script can stay up
    stall_seconds: float = 0  # after which such a script is given up, so that a new start can tell why
    keeps_spares: bool = False  # copies of the script from before each loader's first fetch, for a survey
    live: bool = False  # the probe feeds the measured loop, and the script's epoch goes on meanwhile
    holds: bool = False  # live: the loop gets one batch again and again, and no worker runs
    # End a pass or a segment after just this many: ranks must agree without talking. A pool may end sooner.
    batches: int = 0
    epoch_batches: int = 0  # live: the length of a pass
    unread_from: int = 0  # live: a new start leaves out this many batches, which earlier ones may have read
    rival: float = 0  # seconds per batch to beat. If set, a trial ends as soon as the answer is clear.
    looks: bool = True  # diagnose: whether to sample stacks after the window
    looks_anyway: bool = False  # even where the step hides the fetch
    store_facts: dict[str, list[str]] | None = None  # diagnose: the attributes to read, by class
    set_up_calls: list[str] | None = None  # diagnose: library calls whose lines a cure may name
    is_thorough: bool = False  # diagnose: go on until the figure is steady, and split the step
    may_cut: bool = False  # whether passes may be ended early, to get to what follows them
    cuts: list[str] | None = None  # keys of the loops that only stand in the way of the measured one
    cuts_training: bool = False  # So does every loop that trains.
    others: dict[str, Settings] | None = None  # for other loaders, by key
    cycle: int = 1  # batches after which the measured loop's work repeats
    skip_steps: int = 0
    sizes_batches: bool = False  # the first few, and not only the first
    seed: int = 0  # if set, the global generators are seeded from it, at import and as each pass begins
    calibrates: bool = False  # a run of `check`: a little of a fixed workload runs beside the fetches
    cache: CacheState = ""
    step: float = 0  # seconds that the probe waits, in place of the measured loop's own step
    record: str = ""  # apply: the folder in which `monitor` keeps its record
    cured: list[CuredFile] | None = None  # apply
    moved: list[str] | None = None  # a repository, and the copy of it whose code is to be imported
    writable: list[str] | None = None  # what the write guard leaves open; None turns it off
    overlays: list[str] | None = None  # folders in which the kernel keeps the writes apart
    confiner: list[str] | None = None  # a command that puts a program under the kernel's guard, if it has one
    placeholders: list[str] | None = None  # made only for the kernel's rules
    folder: str = ""
    host: str = ""  # the name of the machine that `folder` and the pids belong to
    threadpoolctl: str = ""  # path of that module's file
    tracer: int = 0  # pid of the command line, whose py-spy may read this process
    warden: int = 0  # pid of the process that ends the trial

    def goes_on_from(self, earlier: Plan) -> bool:
        """Whether both feed one loop under the same hooks, so that only the candidate changes."""
        names = ("loop", "others", "cuts", "step", "cache")
        return (
            self.live and earlier.live and all(getattr(self, one) == getattr(earlier, one) for one in names)
        )

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def decode(cls, text: str) -> Plan:
        return cls(**json.loads(text))


def opencv_threads_in_a_worker(threads: int) -> int:
    """At 1, OpenCV waits for its old threads to end, and a fork has none. At 0, it just leaves them idle."""
    return 0 if threads == 1 else threads


def is_picked(pick: str, number: int, dataset: str, sites: list[Site]) -> bool:
    """Whether `--loader PICK` means this loop: by number, dataset class, variable or file:line."""
    if pick.isdigit():
        return int(pick) == number
    file, _, line = pick.rpartition(":")
    if line.isdigit():
        name = os.path.basename(file)
        return any(s["line"] == int(line) and name in ("", os.path.basename(s["file"])) for s in sites)
    assigned = re.compile(rf"(\w+\.)*{re.escape(pick)}\s*[:=]")
    return pick in re.split(r"[(), ]+", dataset) or any(assigned.match(s["source"]) for s in sites)
