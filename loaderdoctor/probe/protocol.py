"""All that the command line and the probe share: the plan going in, and the events coming out.

Each process appends JSON lines to `<folder>/events/<pid>.jsonl`. Times are nanoseconds of
`time.perf_counter_ns`, which all processes of a machine share.
"""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from typing import Any, NamedTuple

PLAN_VARIABLE = "LOADERDOCTOR_PLAN"
PROBE_FOLDER = os.path.dirname(os.path.abspath(__file__))
BOOT_FOLDER = os.path.join(PROBE_FOLDER, "boot")
SHM_FOLDER = "/dev/shm"
OWN_FAULT = "loaderdoctor could not run the script:"  # opens a line of a trial's output
OUT_OF_REACH = "loaderdoctor cannot follow the script:"  # likewise
STACK_SIGNAL = 57 if sys.platform == "linux" else 31  # a real-time signal that nothing else uses, or SIGUSR2
CAUGHT_SIGNAL = 58 if sys.platform == "linux" else 29  # likewise, or SIGINFO

# Inside a trial's folder.
EVENTS_FOLDER = "events"
WAITING_FOLDER = "waiting"  # for each pid, these numbers of 8 bytes each:
# When it entered a call that must not hang, or 0; its pass; its batches; whether the call is a DataLoader's.
SINCE, PASS, BATCHES, IN_LOADER, POSITION_NUMBERS = range(5)
STACKS_FOLDER = "stacks"  # a file for each pid that has the probe in it
CAUGHT_SUFFIX = ".caught"
TEMPORARY_FOLDER = "t"
SHADOW_FOLDER = "shadow"  # diverted files, under their full real paths
SHM_NAMES_FOLDER = "shm"
PLANS_FOLDER = "plans"  # for a live process: one file for each segment, named 1, 2, 3...
BARRIERS_FOLDER = "bin"  # first on the trial's PATH
OVERLAY_FOLDER = "overlay"  # for each overlay, by number: what was written, and the disk beneath
UPPER, LOWER = "upper", "lower"
OVERLAY_SOURCE = "loaderdoctor"  # in the table of mounts
TRIAL_FOLDERS = (
    EVENTS_FOLDER,
    WAITING_FOLDER,
    STACKS_FOLDER,
    TEMPORARY_FOLDER,
    SHADOW_FOLDER,
    SHM_NAMES_FOLDER,
    PLANS_FOLDER,
    BARRIERS_FOLDER,
)
PHASE_FILE = "phase"  # 8 bytes: one of the four below
# The first run is timed, then looked into, and then stays for a second epoch. The look is never scored.
TIMING, LOOKING, LOOKING_IN_PROCESS, LOOKED = range(4)
RANKS_FILE = "ranks"  # exists once a loop runs under torch.distributed
JOURNAL_FILE = "writes"  # JSON lines of [action, path, time]
CREATED, CHANGED, REMOVED, REFUSED = "created", "changed", "removed", "refused"
READ_ONLY = "read only"  # too large to copy, so it was opened for reading in place of update
UNSEEN = "unseen"  # diverted, and then named to a program that cannot see that
# The kernel lets no one make or remove an allowed path itself, so an empty one stands for one that is gone.
CLAIMED, RELEASED = "claimed", "released"
MAX_COPY_BYTES = 1 << 30

DIAGNOSE = "diagnose"  # watch every loader, and find the training loop
TIME = "time"  # time one loop under the plan's settings
AUDIT = "audit"  # fingerprint one loop's data under the plan's settings; never timed
APPLY = "apply"  # a real run: settings only
AUDITED_BATCHES = 48  # of each pass over map-style data, or tasks of each process

REBUILT = "the loader itself"  # among what has changed between two epochs
SLOW_WINDOWS = 15  # after which a trial of very slow batches settles for fewer of them
SHORTEST_PAUSE_SECONDS = 0.15
MOST_PAUSES = 3  # that can each be a one-off
STEADY_ONLY = float("inf")  # as a plan's rival: the trial ends early only if its pace is steady

LOADER, POOL, RAY, ITERABLE = "loader", "pool", "ray", "iterable"  # what a loop gets its batches from

ROW_KINDS = ("calls", "cuda", "fetches", "indices", "tasks", "transfers", "sampling", "pauses", "calibration")
# A `calls` row is [pass, kind, entered, left, batches]. A `cuda` row is [pass, call number, entered, left].
# For a pool, a batch is one task's result; CALL_SEND hands tasks over, and CALL_WAIT yields nothing.
CALL_ITER, CALL_BATCH, CALL_END, CALL_SHUTDOWN, CALL_SEND, CALL_WAIT = range(6)
# A `tasks` row is [caller's pid, pass, sent, started, wall, CPU and run-queue time, tasks that it stands for,
# whether it opened a message]. A `transfers` row is [caller's pid, pass, phase, time]. A Ray worker knows
# neither pid nor pass, and gives 0 and the function's name.
PACK_ARGUMENTS, UNPACK_ARGUMENTS, PACK_RESULT, UNPACK_RESULT = range(4)
# An `indices` row is [pass, when the fetch started, its indices, the slowest of them, that one's time].
# A `sampling` row is [pass, time in the sampler]. A `pauses` row is [started, time] of a garbage collection.
# A `fetches` row is [pass, started, then wall, CPU and run-queue time of reading, then of collating].
# A `calibration` row is [time, CPU time of fetches since the last, rounds of a workload, their CPU time].
# Most very short fetches give only [pass, started, wall].
IN_WORKER = -1  # a worker does not know its pass; its pid and the time say which it is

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


class Plan(NamedTuple):
    """What the probe is to do in one run."""

    mode: str
    settings: dict[str, Any]
    loader: str | None = None  # key of the loader that gets the settings
    loop: str | None = None  # key of the loop that is measured
    pick: str | None = None  # the user's --loader
    window_seconds: float = 2.0
    linger_seconds: float = 15.0  # how long to stay for the end of an epoch
    waves: int = 0  # a pool: how often the loop must have gone from taking results back to sending tasks
    serial_threads: bool = False  # audit: fetch one batch at a time, so that draws can be pinned
    stream_seed: int = 0  # audit: a control run draws differently inside a stream
    live: bool = False  # one segment of a process that stays up for more
    batches: int = 0  # stop after just this many: ranks must agree without talking
    epoch_batches: int = 0  # live: the length of a pass
    rival: float = 0  # seconds per batch to beat. If set, a trial ends as soon as the answer is clear.
    looks: bool = True  # diagnose: whether to sample stacks after the window
    calibrates: bool = False  # run a little of a fixed workload beside the fetches
    moved: list[str] | None = None  # a repository, and the copy of it whose code is to be imported
    writable: list[str] | None = None  # what the write guard leaves open; None turns it off
    overlays: list[str] | None = None  # folders in which the kernel keeps the writes apart
    placeholders: list[str] | None = None  # made only for the kernel's rules
    folder: str = ""
    host: str = ""  # the name of the machine that `folder` and the pids belong to
    threadpoolctl: str = ""  # path of that module's file
    tracer: int = 0  # pid of the command line, whose py-spy may read this process
    warden: int = 0  # pid of the process that ends the trial

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def decode(cls, text: str) -> Plan:
        return cls(**json.loads(text))


def door_to(folder: str) -> str:
    """Where a trial's folder is under the overlays. They hide its own path from a walk of TMPDIR."""
    return f"{SHM_FOLDER}/{os.path.basename(folder)}.trial"


def is_machinery(file: str) -> bool:
    """Python itself, torch or the probe."""
    if file.startswith(("<frozen", PROBE_FOLDER)):
        return True
    if "-packages" in file:
        return f"{os.sep}torch{os.sep}" in file
    return f"{os.sep}python3." in file and re.search(r"/lib(64)?/python3\.\d+t?/", file) is not None


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return not (installed or file.startswith("<") or is_machinery(file))


def head_batches(workers: int, prefetch_factor: int) -> int:
    """Batches at the start of a pass that were fetched ahead, and so say nothing of the pace."""
    return max(2, workers * prefetch_factor)


def is_pause(step_seconds: float, usual_period: float) -> bool:
    return step_seconds > max(SHORTEST_PAUSE_SECONDS, 5 * usual_period)


def is_picked(pick: str, number: int, dataset: str, sites: list[dict[str, Any]]) -> bool:
    """Whether `--loader PICK` means this loop: by number, dataset class, variable or file:line."""
    if pick.isdigit():
        return int(pick) == number
    file, _, line = pick.rpartition(":")
    if line.isdigit():
        name = os.path.basename(file)
        return any(s["line"] == int(line) and name in ("", os.path.basename(s["file"])) for s in sites)
    assigned = re.compile(rf"(\w+\.)*{re.escape(pick)}\s*[:=]")
    return pick in re.split(r"[(), ]+", dataset) or any(assigned.match(s["source"]) for s in sites)
