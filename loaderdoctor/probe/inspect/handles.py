"""Finds open files whose position moves. Processes or threads that share one read each other's bytes."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import tempfile
from collections.abc import Iterator
from typing import Any, Callable

from ..protocol.folder import OVERLAY_SOURCE, POSITION_NUMBERS
from ..protocol.samples import NAMELESS_FILE
from ..values import graph

# Files with no name that hold the shared memory of torch, of multiprocessing and of a cure's cache.
_SHARED_MEMORY = ("torch_", "pym-", "sem.", "psm_", "memfd:loaderdoctor-cache")
_DESCRIPTOR_NAMES = ("fd", "descriptor", "fileno", "handle")


def _is_data(descriptor: int, status: os.stat_result) -> bool:
    if status.st_nlink:
        return True
    if os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")).startswith(_SHARED_MEMORY):
        return False
    for stream in (1, 2):  # output that is being captured
        with contextlib.suppress(OSError):
            if os.path.samestat(status, os.fstat(stream)):
                return False
    return True


def _name(descriptor: int) -> str:
    return os.path.realpath(f"/proc/self/fd/{descriptor}") if os.fstat(descriptor).st_nlink else NAMELESS_FILE


def _positions() -> dict[tuple[int, int], int]:
    if not os.path.isdir("/proc/self/fd"):
        return {}
    import fcntl

    positions = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            status = os.fstat(descriptor)
            readable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            if descriptor > 2 and readable and stat.S_ISREG(status.st_mode) and _is_data(descriptor, status):
                positions[descriptor, status.st_ino] = os.lseek(descriptor, 0, os.SEEK_CUR)
        except OSError:
            continue
    return positions


def open_files() -> set[tuple[int, int]]:
    """Without the probe's own: those in /proc have no size, and its shared numbers have 8 bytes each."""
    found = set()
    for key in _positions():
        with contextlib.suppress(OSError):
            found |= {key} if os.fstat(key[0]).st_size not in (0, 8, 8 * POSITION_NUMBERS) else set()
    return found


def saved_positions() -> Callable[[], None]:
    """Returns a function that puts each open file back to where it stands now."""
    before = _positions()

    def rewind() -> None:
        for key, position in _positions().items():
            if before.get(key, position) != position:
                os.lseek(key[0], before[key], os.SEEK_SET)

    return rewind


@contextlib.contextmanager
def positions_kept() -> Iterator[None]:
    """A forked child shares its parent's file positions, and must leave them as they were."""
    rewind = saved_positions()
    try:
        yield
    finally:
        rewind()


class _Positions:
    def __init__(self) -> None:
        self._before = _positions()
        self._sizes = {number: _size(number) for number, _ in self._before}

    def moved(self) -> dict[int, str]:
        """Names by descriptor. A temporary file that grows is being written to, as a log is."""
        now, names = _positions(), {}
        for key, position in self._before.items():
            number = key[0]
            with contextlib.suppress(OSError):  # another thread may close it
                if now.get(key, position) != position:
                    name = _name(number)
                    if name != NAMELESS_FILE or _size(number) == self._sizes[number]:
                        names[number] = name
        return names


def _size(descriptor: int) -> int | None:
    try:
        return os.fstat(descriptor).st_size
    except OSError:
        return None


class HandleWatch:
    def __init__(self) -> None:
        self._positions = _Positions()

    def moved(self) -> list[str]:
        """Files that were open at the last look, and have been read or sought in since."""
        before, self._positions = self._positions, _Positions()
        return sorted(set(before.moved().values()))


def _is_a_librarys(value: Any) -> bool:
    holds_the_users = graph.package_of(value) in ("builtins", "torch", "torchvision", "types", "argparse")
    return not (holds_the_users or graph.is_users(type(value)))


class InheritedHandles:
    """Files that the loop's process has open as it forks its workers. Their positions are shared."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self._positions = _Positions()
        self._asked = False
        self._paths: dict[int, str] = {}
        owners: list[str] = []  # libraries' objects, whose insides the user cannot change
        for whole_path, value in graph.walk(roots):
            path = next((one for one in owners if whole_path.startswith(f"{one}.")), whole_path)
            if path is whole_path and path not in roots and _is_a_librarys(value):
                owners.append(path)
            if isinstance(value, io.IOBase) and not isinstance(value, tempfile.SpooledTemporaryFile):
                with contextlib.suppress(OSError, ValueError):
                    self._paths.setdefault(value.fileno(), path)
            elif type(value) is int and whole_path.endswith(_DESCRIPTOR_NAMES):
                self._paths.setdefault(value, path)

    def moved(self) -> dict[str, str]:
        """File names by attribute. Once the loop's own code has run, only the dataset's files count."""
        the_loop_ran, self._asked = self._asked, True
        return {
            self._paths.get(number, f"descriptor {number}"): os.path.basename(name)
            for number, name in self._positions.moved().items()
            if number in self._paths or not the_loop_ran
        }


def file_systems(roots: dict[str, Any]) -> list[str]:
    """The kinds of mount under the paths that a dataset holds. It touches none of them: they may be slow."""
    values = [value for _, value in graph.walk(roots) if isinstance(value, (str, os.PathLike))]
    paths = {os.path.abspath(value) for value in values if os.sep in str(value) and "://" not in str(value)}
    if not paths or not os.path.exists("/proc/self/mounts"):
        return []
    with open("/proc/self/mounts", errors="replace") as table:
        own = (fields for fields in map(str.split, table) if fields[0] != OVERLAY_SOURCE)
        mounts = {fields[1].rstrip("/") + "/": fields[2] for fields in own}
    tops = (max((top for top in mounts if f"{path}/".startswith(top)), key=len, default="") for path in paths)
    return sorted({mounts[top] for top in tops if top})
