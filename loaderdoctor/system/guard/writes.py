"""What trials wrote: read from each trial's folder before it goes, and summed up for the report."""

import contextlib
import json
import os
import stat
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from loaderdoctor.probe.protocol.folder import CHANGED, CREATED, JOURNAL_FILE, REMOVED, SHADOW_FOLDER
from loaderdoctor.record.result import Write
from loaderdoctor.system.guard import cache_folders, overlay

_COSTLY_BYTES, _COSTLY_FILES = 1_000_000, 50


class Entry(NamedTuple):
    action: str
    path: str
    time: int  # on the events' clock
    size: int = 0


def shown(path: str) -> str:
    if path == os.getcwd():
        return "."
    for top, prefix in ((os.getcwd(), ""), (os.path.expanduser("~"), "~/")):
        if top != "/" and path.startswith(top + "/"):
            return prefix + path[len(top) + 1 :]
    return path


def is_within(path: str, tops: list[str]) -> bool:
    return any(f"{path}/".startswith(top.rstrip("/") + "/") for top in tops)


def outermost_missing(path: str) -> str | None:
    missing = [str(place) for place in (Path(path), *Path(path).parents) if not os.path.lexists(place)]
    return missing[-1] if missing else None


def read_journal(folder: str) -> list[Entry]:
    """What the probe diverted or refused, in order."""
    entries = []
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, JOURNAL_FILE)) as journal:
        for line in journal:
            with contextlib.suppress(ValueError):
                entries.append(Entry(*json.loads(line)))
    return entries


def diverted(folder: str, journal: list[Entry]) -> Iterator[Entry]:
    for entry in journal:
        if entry.action in (CREATED, CHANGED, REMOVED):
            stored = f"{folder}/{SHADOW_FOLDER}{entry.path}"
            yield entry._replace(size=os.path.getsize(stored) if os.path.isfile(stored) else 0)


def overlaid(folder: str, tops: list[str]) -> Iterator[Entry]:
    clock_offset, temporary = time.time_ns() - time.perf_counter_ns(), os.path.realpath(tempfile.gettempdir())
    for path, stored in overlay.written(folder, tops):
        with contextlib.suppress(OSError):
            status = os.lstat(stored)
            new_top = outermost_missing(path)
            if new_top and os.path.dirname(new_top) == temporary != os.getcwd():
                continue  # a temporary file, which no one expects to stay
            if action := CREATED if new_top else _change(stored, path):
                size = status.st_size if stat.S_ISREG(status.st_mode) else 0
                yield Entry(action, path, status.st_ctime_ns - clock_offset, size)


def _change(stored: str, path: str) -> str | None:
    """An overlay also copies the folders around a write, and a file that is only opened for update."""
    new, old = os.lstat(stored), os.lstat(path)
    if stat.S_ISCHR(new.st_mode):
        return REMOVED
    if stat.S_ISDIR(new.st_mode) and stat.S_ISDIR(old.st_mode):
        return CHANGED if overlay.replaces_folder(stored) else None
    is_same = all(getattr(new, name) == getattr(old, name) for name in ("st_mode", "st_size", "st_mtime_ns"))
    return None if is_same else CHANGED


class WriteLog:
    def __init__(self) -> None:
        self._writes: dict[str, Write] = {}
        self._in_setup: set[str] = set()

    def add_trial(self, entries: list[Entry], loop_began: float) -> None:
        first = {entry.path: entry for entry in reversed(entries)}
        for path, entry in reversed(first.items()):
            write = self._writes.setdefault(path, Write(path=shown(path), action=entry.action, runs=0))
            write.runs, write.size = write.runs + 1, entry.size
            if entry.time < loop_began:
                self._in_setup.add(path)

    def gravest_first(self) -> list[Write]:
        return sorted(self._writes.values(), key=lambda write: (write.action == CREATED, -write.size))

    def repeated_preparation(self) -> list[str]:
        """Where each trial made the same new files again: many of them, or large ones before the loop."""
        groups, caches = defaultdict(list), cache_folders.general()
        for path, write in self._writes.items():
            if write.action == CREATED and write.runs > 1:
                parent = os.path.dirname(path)
                top = outermost_missing(parent) or (parent if write.size else path)
                if any(is_within(cache, [top]) for cache in caches):  # it is others' too, once it exists
                    top = parent
                # Never suggest opening the project's own folder.
                groups[path if Path.cwd().is_relative_to(top) else top].append(path)
        return [
            shown(top)
            for top, paths in groups.items()
            if len(paths) >= _COSTLY_FILES
            or sum(self._writes[path].size for path in paths if path in self._in_setup) >= _COSTLY_BYTES
        ]
