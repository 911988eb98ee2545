"""Finds open files whose position moves. Processes or threads that share one read each other's bytes."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator


def _positions() -> dict[tuple[int, int], int]:
    if not os.path.isdir("/proc/self/fd"):
        return {}
    import fcntl

    positions = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            status = os.fstat(descriptor)
            readable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            if descriptor > 2 and readable and stat.S_ISREG(status.st_mode) and status.st_nlink:
                positions[descriptor, status.st_ino] = os.lseek(descriptor, 0, os.SEEK_CUR)
        except OSError:
            continue
    return positions


@contextlib.contextmanager
def positions_kept() -> Iterator[None]:
    """A forked child shares its parent's file positions, and must leave them as they were."""
    before = _positions()
    try:
        yield
    finally:
        for key, position in _positions().items():
            if before.get(key, position) != position:
                os.lseek(key[0], before[key], os.SEEK_SET)


class HandleWatch:
    def __init__(self) -> None:
        self._before = _positions()

    def moved(self) -> list[str]:
        """Files that were open at the last look, and have been read or sought in since."""
        before, self._before = self._before, _positions()
        moved = [key[0] for key, position in self._before.items() if before.get(key, position) != position]
        return sorted({os.path.realpath(f"/proc/self/fd/{descriptor}") for descriptor in moved})
