"""Removes the shared-memory names that a trial made, and no others."""

import contextlib
import os
import shutil
from collections.abc import Iterable

import psutil

from loaderdoctor.probe.protocol.folder import SHM_FOLDER


def names() -> set[str]:
    try:
        return set(os.listdir(SHM_FOLDER))
    except OSError:
        return set()


def held_inodes(pids: Iterable[int]) -> set[int]:
    """By inode, because a semaphore is mapped under a temporary name."""
    inodes = set()
    for pid in pids:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", errors="replace") as maps:
            inodes |= {int(line.split()[4]) for line in maps if f" {SHM_FOLDER}/" in line}
        with contextlib.suppress(OSError):
            for entry in os.scandir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(entry.path).startswith(f"{SHM_FOLDER}/"):
                        inodes.add(entry.stat().st_ino)
    return inodes


def remove_leftovers(before: set[str], held: set[int], pids: set[int], created: set[str]) -> None:
    """Call once the trial's processes are gone. `created` are names that the guard saw being made."""
    torch_prefixes = tuple(f"torch_{pid}_" for pid in pids)
    leftovers = {}
    for name in names() - before:
        with contextlib.suppress(OSError):
            inode = os.lstat(f"{SHM_FOLDER}/{name}").st_ino
            if inode in held or name in created or name.startswith(torch_prefixes):
                leftovers[f"{SHM_FOLDER}/{name}"] = inode
    held_by_others = held_inodes(psutil.pids()) if leftovers else set()
    for path, inode in leftovers.items():
        if inode in held_by_others:
            continue
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            with contextlib.suppress(OSError):
                os.unlink(path)
