"""The files in a trial's folder, and the signals and messages that pass beside them."""

from __future__ import annotations

import os
import sys

SHM_FOLDER = "/dev/shm"
OWN_FAULT = "loaderdoctor could not run the script:"  # opens a line of a trial's output
OUT_OF_REACH = "loaderdoctor cannot follow the script:"  # opens such a line too
STACK_SIGNAL = 57 if sys.platform == "linux" else 31  # a real-time signal that nothing else uses, or SIGUSR2
CAUGHT_SIGNAL = 58 if sys.platform == "linux" else 29  # likewise, or SIGINFO

EVENTS_FOLDER = "events"
WAITING_FOLDER = "waiting"  # for each pid, these numbers of 8 bytes each:
# When it entered a call that must not hang, or 0; its pass; its batches; whether the call is a DataLoader's.
SINCE, PASS, BATCHES, IN_LOADER, POSITION_NUMBERS = range(5)
STACKS_FOLDER = "stacks"  # a file for each pid that has the probe in it
CAUGHT_SUFFIX = ".caught"
TEMPORARY_FOLDER = "t"
SHADOW_FOLDER = "shadow"  # diverted files, under their full real paths
SHM_NAMES_FOLDER = "shm"
PLANS_FOLDER = "plans"  # for a script that stays up: one file for each later plan, named 1, 2, 3...
BARRIERS_FOLDER = "bin"  # first on the trial's PATH
PEERS_FOLDER = "peers"  # for each rank, a file named by its pid, its store's port, and 1 for several machines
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
    PEERS_FOLDER,
)
PHASE_FILE = "phase"  # 8 bytes: one of the four below
# The first run is timed, then looked into, and then stays for a second epoch. The look is never scored.
TIMING, LOOKING, LOOKING_IN_PROCESS, LOOKED = range(4)
RANKS_FILE = "ranks"  # exists once a loop runs under torch.distributed
LOADING_FILE = "loading"  # exists once any process takes batches from a loader or a pool
HELD_BACK_FILE = "held back"  # JSON lines: the requests that were not sent
FETCHED_FILE = "fetched"  # the name of each file that was asked of a server
CONFINEMENT_FILE = "confinement"  # for a process that a daemon has started, to confine itself by
JOURNAL_FILE = "writes"  # JSON lines of [action, path, time]
CREATED, CHANGED, REMOVED, REFUSED = "created", "changed", "removed", "refused"
READ_ONLY = "read only"  # too large to copy, so it was opened for reading in place of update
UNSEEN = "unseen"  # diverted, and then named to a program that cannot see that
STALE = "stale"  # likewise, where the program would have read the old file. The trial stops there.
# The kernel lets no one make or remove an allowed path itself, so an empty one stands for one that is gone.
CLAIMED, RELEASED = "claimed", "released"
MAX_COPY_BYTES = 1 << 30


def door_to(folder: str) -> str:
    """Where a trial's folder is under the overlays. They hide its own path from a walk of TMPDIR."""
    return f"{SHM_FOLDER}/{os.path.basename(folder)}.trial"
