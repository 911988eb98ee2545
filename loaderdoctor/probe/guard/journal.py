"""What the trial's processes have changed so far, shared between them through one append-only file."""

from __future__ import annotations

import _thread
import json
import os
import posix
from time import perf_counter_ns

from ..core.liveness import shared_number
from ..core.recorder import on_fork
from ..protocol.folder import CLAIMED, JOURNAL_FILE, RELEASED, REMOVED

ALIAS = "alias"  # another name for a changed file
FOLDER = "folder"  # paths through this name no longer lead where they do on disk
_MAX_PLAIN_FOLDERS = 50_000


class Journal:
    def __init__(self, folder: str) -> None:
        self._file = f"{folder}/{JOURNAL_FILE}"
        self.version = shared_number(self._file + ".version")
        self.seen = self._offset = 0
        # A read whose path has none of these names goes straight to the disk.
        self.names: set[str] = set()
        self.folders: set[str] = set()
        self.plain_folders: set[str] = set()  # as typed, and known to pass through none of those
        self.hidden: set[str] = set()  # real entries that count as removed, with all beneath them
        self.thinned: set[str] = set()  # their parents
        self.placeholders: set[str] = set()
        self._new_lock()
        on_fork(self._new_lock)

    def _new_lock(self) -> None:
        self._lock = _thread.RLock()

    def add(self, action: str, path: str) -> None:
        now = perf_counter_ns()
        descriptor = posix.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            posix.write(descriptor, json.dumps([action, path, now]).encode() + b"\n")
        finally:
            posix.close(descriptor)
        self.version[0] = now
        self._read_on()

    def note_plain(self, folder: str, seen: int) -> None:
        with self._lock:
            if seen == self.seen and len(self.plain_folders) < _MAX_PLAIN_FOLDERS:
                self.plain_folders.add(folder)

    def catch_up(self) -> None:
        if self.version[0] != self.seen:
            self._read_on()

    def _read_on(self) -> None:
        with self._lock:
            version, offset = self.version[0], self._offset
            try:
                descriptor = posix.open(self._file, os.O_RDONLY)
            except FileNotFoundError:
                return  # the trial is over
            try:
                data = posix.pread(descriptor, posix.fstat(descriptor).st_size - offset, offset)
            finally:
                posix.close(descriptor)
            whole = data[: data.rfind(b"\n") + 1]
            for line in whole.splitlines():
                action, path, _ = json.loads(line)
                parent, _, name = path.rpartition("/")
                self.names.add(name)
                if action == FOLDER:
                    self.folders.add(name)
                    self.plain_folders.clear()
                elif action == CLAIMED:
                    self.placeholders.discard(path)
                elif action == RELEASED:
                    self.placeholders.add(path)
                elif action == REMOVED:
                    self.hidden.add(path)
                    self.thinned.add(parent)
            self._offset, self.seen = offset + len(whole), version
