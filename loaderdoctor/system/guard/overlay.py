"""Gives a process overlays of its own: all its code sees what it writes, and the disk stays as it was."""

import contextlib
import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterator

from loaderdoctor.probe.protocol.folder import (
    LOWER,
    OVERLAY_FOLDER,
    OVERLAY_SOURCE,
    SHM_FOLDER,
    UPPER,
    door_to,
)

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_MOUNT_SETATTR, _AT_FDCWD, _READ_ONLY, _AT_RECURSIVE = 442, -100, 1, 0x8000
# userxattr lets any user mount it. volatile spares a sync of the whole disk when the trial ends.
_OPTIONS = "userxattr,volatile"


def _check(result: int, what: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, flags: int, kind: bytes | None = None, options: str = "") -> None:
    mount = ctypes.CDLL(None, use_errno=True).mount
    names = os.fsencode(source), os.fsencode(target)
    _check(mount(*names, kind, ctypes.c_ulong(flags), options.encode() or None), f"mounting {target}")


def _set_read_only(path: str, is_on: bool = True, reach: int = 0) -> None:
    attributes = struct.pack("4Q", *((_READ_ONLY, 0) if is_on else (0, _READ_ONLY)), 0, 0)
    number, here, flags, size = map(ctypes.c_long, (_MOUNT_SETATTR, _AT_FDCWD, reach, len(attributes)))
    call = ctypes.CDLL(None, use_errno=True).syscall
    _check(call(number, here, os.fsencode(path), flags, attributes, size), f"protecting {path}")


def leave_the_hosts_mounts() -> None:
    """Root takes no user namespace: in one it could no longer read other users' files."""
    user, group = os.geteuid(), os.getegid()
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    _check(unshare(_NEW_MOUNTS | (_NEW_USERS if user else 0)), "making a namespace")
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    if user:
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as stream:
                stream.write(text)
    _mount("none", "/", _RECURSIVE | _SLAVE)  # the host's later mounts still arrive, and none of ours leave


@contextlib.contextmanager
def _held(paths: list[str]) -> Iterator[dict[str, str]]:
    """Names that lead to the disk's own files, whatever is mounted over them meanwhile."""
    with contextlib.ExitStack() as stack:
        names = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                descriptor = os.open(path, os.O_PATH)
                stack.callback(os.close, descriptor)
                names[path] = f"/proc/self/fd/{descriptor}"
        yield names


def lay_over(folder: str, tops: list[str], real: list[str]) -> None:
    """`tops` come outermost first. What is `real` shows through, and is really written."""
    working, door = os.getcwd(), door_to(folder)
    _mount(folder, door, _BIND)
    with _held(tops) as disk, _held(sorted(real)) as shown:
        for number, top in enumerate(tops):
            _lay_over(top, disk[top], f"{door}/{OVERLAY_FOLDER}/{number}", hidden=folder)
        for path, source in shown.items():
            if any(f"{path}/".startswith(f"{top}/") for top in tops) and os.path.exists(path):
                _mount(source, path, _BIND | _RECURSIVE)
    _close_staged_data(real)
    os.chdir(working)  # the old working folder still leads to the disk


def _close_staged_data(real: list[str]) -> None:
    """Shared memory must stay open for new names, but the folders that are there already hold users' data."""
    for entry in os.scandir(SHM_FOLDER):
        is_open = any(f"{path}/".startswith(f"{entry.path}/") or path == SHM_FOLDER for path in real)
        if entry.is_dir(follow_symlinks=False) and not is_open and not entry.name.endswith(".trial"):
            with contextlib.suppress(OSError):  # it has gone, or is another user's
                _mount(entry.path, entry.path, _BIND | _RECURSIVE)
                _set_read_only(entry.path)


def close_all_but(folder: str, tops: list[str], writable: list[str]) -> None:
    """Does Landlock's job on a kernel without it: every other mount becomes read-only."""
    working = os.getcwd()
    for path in filter(os.path.exists, writable):
        if path not in ("/dev", "/proc"):
            _mount(path, path, _BIND | _RECURSIVE)
    _set_read_only("/", reach=_AT_RECURSIVE)
    for path in (door_to(folder), SHM_FOLDER, *tops, *writable):
        with contextlib.suppress(OSError):  # it is read-only on the host too
            _set_read_only(path, is_on=False)
    os.chdir(working)


def _lay_over(top: str, disk: str, layers: str, hidden: str) -> None:
    for name in (UPPER, LOWER, "work"):
        os.makedirs(f"{layers}/{name}", exist_ok=True)  # it may hold an earlier trial's downloads
    upper = f"{layers}/{UPPER}"
    os.chmod(upper, stat.S_IMODE(os.stat(disk).st_mode))
    os.setxattr(upper, "user.loaderdoctor", b"")  # without these, an overlay mounts and then fails later
    os.removexattr(upper, "user.loaderdoctor")
    if hidden.startswith(top + "/"):
        os.makedirs(upper + os.path.dirname(hidden)[len(top) :], exist_ok=True)
        os.mknod(upper + hidden[len(top) :], stat.S_IFCHR, os.makedev(0, 0))  # an overlay's mark for "gone"
    options = f"lowerdir={disk},upperdir={upper},workdir={layers}/work,{_OPTIONS}"
    _mount(disk, f"{layers}/{LOWER}", _BIND)
    _set_read_only(f"{layers}/{LOWER}")
    _mount(OVERLAY_SOURCE, top, 0, b"overlay", options)


def replaces_folder(stored: str) -> bool:
    """Whether the script removed the folder, and then made a new one of that name."""
    return sys.platform == "linux" and "user.overlay.opaque" in os.listxattr(stored)


def written(folder: str, tops: list[str]) -> Iterator[tuple[str, str]]:
    """Each path that a trial wrote or removed, and what stands for it in the trial's folder."""
    for number, top in enumerate(tops):
        upper = f"{folder}/{OVERLAY_FOLDER}/{number}/{UPPER}"
        for parent, folders, files in os.walk(upper):
            for name in (*folders, *files):
                stored = os.path.join(parent, name)
                if (path := top + stored[len(upper) :]) != folder:
                    yield path, stored
