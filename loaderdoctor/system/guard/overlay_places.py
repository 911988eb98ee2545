"""Chooses the folders to overlay, and tries that out once before any trial depends on it."""

import contextlib
import itertools
import json
import os
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from loaderdoctor.system import trial_folder
from loaderdoctor.system.guard import overlay

_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}
_REMOTE = {"nfs", "nfs4"}  # overlaid only where the command points: a look at a dead server would hang
_SYSTEM = {"proc", "sys", "dev", "run", "boot", "etc", "usr", "bin", "sbin", "lib", "lib64", "snap", "var"}
_DEPTH = 3
_MAX_ENTRIES = 300  # of one folder
_MAX_FOLDERS = 3000
_MAX_OVERLAYS = 48
_TRY_SECONDS = 20


class Choice(NamedTuple):
    tops: list[str]
    refusal: str | None = None  # why the working folder has no overlay


class _Disks:
    """A user's overlay can hold no other mount, and can copy only what has that user's own ids."""

    def __init__(self) -> None:
        self._kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
        self._above_mounts = {parent for mount in self._kinds for parent in mount.parents}
        self._folders_left = _MAX_FOLDERS

    def kind_of(self, path: Path) -> str:
        return next((self._kinds[top] for top in (path, *path.parents) if top in self._kinds), "")

    def is_mount(self, path: Path) -> bool:
        return path in self._kinds

    def obstacle(self, folder: Path) -> str | None:
        if _is_the_systems(folder):
            return "it is one of the system's"
        if self.kind_of(folder) not in _LOCAL | _REMOTE:
            return f"it is on {self.kind_of(folder)}"
        if folder in self._above_mounts:
            return "another file system is mounted inside it"
        try:
            status = folder.stat()
        except OSError as error:
            return error.strerror
        is_mine = os.geteuid() == 0 or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
        if not (is_mine or status.st_mode & stat.S_ISVTX) or not os.access(folder, os.W_OK | os.R_OK):
            return "it belongs to another user or group"
        return None

    def top_around(self, folder: Path) -> Path | None:
        top = None
        for place in (folder, *folder.parents):
            if self.obstacle(place):
                break
            top = place
            if self.is_mount(place):
                break
        return top

    def local_tops(self) -> Iterator[Path]:
        for mount, kind in self._kinds.items():
            if kind in _LOCAL and mount.is_dir():
                yield from self._tops_within(mount, _DEPTH)

    def _tops_within(self, folder: Path, depth: int) -> Iterator[Path]:
        self._folders_left -= 1
        if self._folders_left < 0 or (_is_the_systems(folder) and folder != Path("/var")):
            return
        if not self.obstacle(folder):
            yield folder
        elif depth:
            for entry in _entries(folder):
                if not self.is_mount(Path(entry.path)) and entry.is_dir(follow_symlinks=False):
                    yield from self._tops_within(Path(entry.path), depth - 1)


def _is_the_systems(folder: Path) -> bool:
    return folder.parts[1:2] in [(name,) for name in _SYSTEM] and not folder.is_relative_to("/var/tmp")


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(itertools.islice(entries, _MAX_ENTRIES))
    except OSError:
        return []


def _named_paths(words: list[str]) -> list[str]:
    """What the command names, and what lies in the working folder."""
    named = [word.rpartition("=")[2] for word in words]
    return [*(name for name in named if "\0" not in name), *(entry.path for entry in _entries(Path.cwd()))]


def _likely_folders(words: list[str]) -> list[Path]:
    paths = [os.getcwd(), tempfile.gettempdir(), os.path.expanduser("~"), *_named_paths(words)]
    folders = []
    for path in (Path(os.path.realpath(path)) for path in paths):
        folders.append(next(place for place in (path, *path.parents) if os.path.isdir(place)))
    return list(dict.fromkeys(folders))


def meeting_points(words: list[str]) -> list[str]:
    """Sockets and pipes through which other programs are reached. An overlay would show dead copies."""
    bound: list[str] = []
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        bound = [line.rstrip("\n").split(maxsplit=7)[-1] for line in table]
    points = set()
    for path in {*(path for path in bound if path.startswith("/")), *_named_paths(words)}:
        with contextlib.suppress(OSError):
            if stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFSOCK, stat.S_IFIFO):
                points.add(os.path.realpath(path))
    return sorted(points)


def choose(words: list[str], really_written: list[str]) -> Choice:
    if sys.platform != "linux":
        return Choice([], "only Linux has them")
    disks, here, likely = _Disks(), Path.cwd(), _likely_folders(words)
    found = dict.fromkeys([*filter(None, map(disks.top_around, likely)), *disks.local_tops()])
    tops = [
        str(top)
        for top in found
        if not any(top.is_relative_to(path) for path in really_written)
        # The top of an overlay cannot be removed or renamed, as a script may do with its own folders.
        if here not in top.parents or disks.is_mount(top) or here == Path(here.root)
    ]
    tried = _try_out(sorted(tops[:_MAX_OVERLAYS]), list(map(str, likely)))
    if any(here.is_relative_to(top) for top in (*tried.tops, *really_written)):
        return Choice(tried.tops)
    obstacle = disks.obstacle(here)
    return Choice(
        tried.tops, f"the working folder cannot have one: {obstacle}" if obstacle else tried.refusal
    )


def _try_out(tops: list[str], likely: list[str]) -> Choice:
    """In a process of its own, since there is no way back out of a namespace."""
    command = trial_folder.helper_command(__name__, json.dumps([tops, likely]))
    quiet, answer = subprocess.DEVNULL, b""
    # An interruption must not kill it, or its folder would stay. It ends by itself in a moment.
    with (
        contextlib.suppress(OSError),
        subprocess.Popen(
            command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, start_new_session=True
        ) as helper,
    ):
        try:
            answer, _ = helper.communicate(timeout=_TRY_SECONDS)
        except subprocess.TimeoutExpired:
            helper.kill()
    return Choice(*json.loads(answer)) if answer else Choice([], "trying one out failed")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a job scheduler signals every process at once
    tops, likely = json.loads(sys.argv[1])
    refusal = _attempt(tops, likely)
    if refusal is not None:
        tops = [top for top in tops if _attempt([top], likely) is None] if _attempt([], []) is None else []
    print(json.dumps(Choice(tops, refusal and f"this host refuses them ({refusal})")))


def _attempt(tops: list[str], likely: list[str]) -> str | None:
    """What went wrong, if anything did."""
    with trial_folder.made() as folder:
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                overlay.leave_the_hosts_mounts()
                overlay.lay_over(folder, tops, [])
                for place in likely:
                    if any(Path(place).is_relative_to(top) for top in tops) and os.access(place, os.W_OK):
                        os.rmdir(tempfile.mkdtemp(dir=place))
            except OSError as error:
                os.write(writer, str(error.strerror).encode())
            finally:
                os._exit(0)
        os.close(writer)
        os.waitpid(child, 0)
        with open(reader) as answer:
            return answer.read() or None
