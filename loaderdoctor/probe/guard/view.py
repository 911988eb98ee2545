"""The file system as the script sees it: the disk, with the shadow folder laid over it.

It calls `posix`, whose functions are never patched, in place of `os`.
"""

from __future__ import annotations

import errno
import os
import posix
import stat
from typing import Any, NamedTuple

from ..protocol.folder import SHADOW_FOLDER, SHM_FOLDER, SHM_NAMES_FOLDER
from ..protocol.plan import Plan
from .journal import Journal
from .overlays import Overlays, Shortcuts

# A link in the shadow folder that starts with this is a real file that was renamed, and so never copied.
MOVED = "/./././"
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/fd/", "/dev/stdin/", "/dev/stdout/", "/dev/stderr/")
_MAX_LINKS = 40


class Place(NamedTuple):
    path: str  # absolute and without links, as the script would name it
    stored: str | None  # where its content is, if it exists
    mode: int
    is_open: bool  # whether writes go to that very path: it is allowed, or an overlay catches them


def mode_of(path: str) -> int:
    try:
        return posix.lstat(path or "/").st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), path if isinstance(path, int) else os.fspath(path))


class View:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        folder, writable, overlays = plan.folder, plan.writable or [], plan.overlays or []
        self.allowed_tops = set(writable)
        journal.placeholders.update(self.allowed_tops.intersection(plan.placeholders or []))
        journal.names.update(path.rpartition("/")[2] for path in journal.placeholders)
        self.shadow = f"{folder}/{SHADOW_FOLDER}"
        self.shm_names = f"{folder}/{SHM_NAMES_FOLDER}"
        self.journal = journal
        self.overlays = Overlays(folder, overlays)
        self.shortcuts = Shortcuts(self.overlays, writable)
        self._allowed = tuple(path.rstrip("/") + "/" for path in (folder, *writable))
        self._open = (*self._allowed, *(top + "/" for top in overlays))

    def may_differ(self, path: Any) -> bool:
        """Cheap. False means that the disk has the right answer, unless that answer is "no such file"."""
        journal = self.journal
        journal.catch_up()
        if isinstance(path, int):
            return False
        seen, (folder, _, name) = journal.seen, os.fsdecode(path).rpartition("/")
        if folder not in journal.plain_folders:
            if not journal.folders.isdisjoint(folder.split("/")):
                return True
            journal.note_plain(folder, seen)
        return name in journal.names

    def unshadowed(self, path: str) -> str:
        return path[len(self.shadow) :] if path.startswith(self.shadow + "/") else path

    def path_of(self, descriptor: int) -> str:
        try:
            return posix.readlink(f"/proc/self/fd/{descriptor}")
        except OSError:
            import fcntl

            found = fcntl.fcntl(descriptor, getattr(fcntl, "F_GETPATH", -1), bytes(1024))  # macOS
            return os.fsdecode(found.rstrip(b"\0"))

    def find(self, path: Any, follow: bool = True, dir_fd: int | None = None) -> Place:
        self.journal.catch_up()
        text = os.fsdecode(path)
        if not text:
            raise error(errno.ENOENT, path)
        if not text.startswith("/"):
            text = f"{posix.getcwd() if dir_fd is None else self.path_of(dir_fd)}/{text}"
        pending = self.unshadowed(text).split("/")[::-1]
        here, links = "", 0
        while pending:
            name = pending.pop()
            if name in ("", ".", ".."):
                here = here.rpartition("/")[0] if name == ".." else here
                continue
            if f"{here}/{name}/".startswith(_KERNEL_FOLDERS):
                whole = "/".join([here, name, *pending[::-1]])
                return Place(whole, whole, mode_of(whole), is_open=True)
            place = self.entry(f"{here}/{name}")
            if place.stored and stat.S_ISLNK(place.mode) and (follow or any(pending)):
                links += 1
                if links > _MAX_LINKS:
                    raise error(errno.ELOOP, path)
                target = self.unshadowed(posix.readlink(place.stored))
                pending += target.split("/")[::-1]
                here = "" if target.startswith("/") else here
            elif not pending:
                return place
            elif place.stored and not stat.S_ISDIR(place.mode):
                raise error(errno.ENOTDIR, path)
            else:
                here = place.path
        return self.entry(here)

    def entry(self, path: str) -> Place:
        """For a path that is already absolute and has no link before its last name."""
        if self._is_open(path):
            mode = 0 if self.is_unclaimed(path) else mode_of(path)
            return Place(path, path if mode else None, mode, is_open=True)
        upper = self.shadow + path
        upper_mode, mode = mode_of(upper), self.mode_on_disk(path)
        if stat.S_ISLNK(upper_mode) and (target := posix.readlink(upper)).startswith(MOVED):
            return Place(path, target[len(MOVED) - 1 :], mode_of(target), is_open=False)
        if upper_mode and not (stat.S_ISDIR(upper_mode) and stat.S_ISDIR(mode)):
            return Place(path, upper, upper_mode, is_open=False)
        return Place(path, (path or "/") if mode else None, mode, is_open=False)

    def is_unclaimed(self, path: str) -> bool:
        """A placeholder counts as missing until something makes it: the script may test for it first."""
        if path not in self.journal.placeholders:
            return False
        status = posix.stat(path)
        return not (posix.listdir(path) if stat.S_ISDIR(status.st_mode) else status.st_size)

    def mode_on_disk(self, path: str) -> int:
        hidden, part = self.journal.hidden, path
        while hidden and part:
            if part in hidden:
                return 0
            part = part.rpartition("/")[0]
        return mode_of(path)

    def is_original(self, place: Place) -> bool:
        """Whether its content is the user's own file, which must be copied before it is changed."""
        if not place.is_open:
            return place.stored is not None and not place.stored.startswith(self.shadow + "/")
        return not self.is_allowed(place.path) and self.overlays.is_unwritten(place.path)

    def is_allowed(self, path: str) -> bool:
        return (path + "/").startswith(self._allowed)

    def _is_open(self, path: str) -> bool:
        if (path + "/").startswith(self._open):
            return True
        if path.startswith(SHM_FOLDER + "/"):
            # New names there are how processes share memory. What was there before is the user's.
            name = path.split("/")[3]
            return not mode_of(f"{SHM_FOLDER}/{name}") or bool(mode_of(f"{self.shm_names}/{name}"))
        return path.startswith("/dev/") and path != SHM_FOLDER

    def is_plain_folder(self, place: Place) -> bool:
        """Whether the disk lists it as the script should see it."""
        if any(path.rpartition("/")[0] == place.path for path in self.journal.placeholders):
            return False
        if place.is_open or not stat.S_ISDIR(place.mode):
            return True
        return not mode_of(self.shadow + place.path) and place.path not in self.journal.thinned

    def listing(self, place: Place) -> list[str]:
        upper, hidden = self.shadow + place.path, self.journal.hidden
        on_disk = posix.listdir(place.path or "/") if stat.S_ISDIR(self.mode_on_disk(place.path)) else []
        names = [name for name in on_disk if f"{place.path}/{name}" not in hidden]
        names = [name for name in names if not self.is_unclaimed(f"{place.path}/{name}")]
        return list(dict.fromkeys(names + (posix.listdir(upper) if mode_of(upper) else [])))
