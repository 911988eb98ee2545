"""The folders that the kernel has overlaid for this trial, where all code sees the script's writes.

Opening a file through an overlay takes a third longer. So a tree that is read again and again, and that
nothing has written to, is read from the disk beneath it.
"""

from __future__ import annotations

import os
import posix
from time import monotonic
from typing import Any, Callable, NamedTuple

from ..protocol.folder import LOWER, OVERLAY_FOLDER, UPPER

_READS_BEFORE_SHORTCUT = 64
_TRUSTED_SECONDS = 0.002  # after which a tree is looked at again: compiled code writes without telling us
_MAX_FOLDERS = 50_000
_MAX_TREES = 32  # each that is read often holds a descriptor


def _exists(path: str) -> bool:
    return posix.access(path, os.F_OK, follow_symlinks=False)


class Overlays:
    def __init__(self, folder: str, tops: list[str]) -> None:
        self.tops = tops
        layers = {top + "/": f"{folder}/{OVERLAY_FOLDER}/{number}" for number, top in enumerate(tops)}
        self._layers = sorted(layers.items(), reverse=True)  # the innermost comes first

    def in_layer(self, layer: str, path: str) -> str | None:
        for top, folder in self._layers:
            if (path + "/").startswith(top):
                return f"{folder}/{layer}{path[len(top) - 1 :]}"
        return None

    def is_unwritten(self, path: str) -> bool:
        """Whether an overlay shows it, and would have to copy it before a change."""
        upper = self.in_layer(UPPER, path)
        return upper is not None and not _exists(upper)

    def unwritten_top(self, path: str) -> str | None:
        """The outermost folder around `path` in which nothing has been written."""
        top = None
        while self.is_unwritten(path):
            top, path = path, path.rpartition("/")[0]
        return top


class _Tree:
    def __init__(self, overlays: Overlays, tops: tuple[str, ...]) -> None:
        self._checks = [(top, str(overlays.in_layer(UPPER, top))) for top in tops]
        self._on_disk = str(overlays.in_layer(LOWER, tops[0]))
        self._reads = self._inode = 0
        self.descriptor = -1  # of that folder: a short path from it makes up for the guard's own time
        self.trusted_until = 0.0

    def is_still_unwritten(self) -> bool:
        self._reads += 1
        if self._reads < _READS_BEFORE_SHORTCUT or not self._checks:
            return False
        try:
            if self.descriptor < 0:
                self.descriptor = posix.open(self._on_disk, os.O_PATH)
                self._inode = posix.fstat(self.descriptor).st_ino
            is_ours = posix.fstat(self.descriptor).st_ino == self._inode  # a script may close all it finds
        except OSError:
            is_ours = False
        if not is_ours or any(_exists(upper) or not _exists(top) for top, upper in self._checks):
            self._checks = []
            return False
        self.trusted_until = monotonic() + _TRUSTED_SECONDS
        return True

    def opener(self, path: str) -> Callable[[Any, int], int]:
        return lambda _, flags: posix.open(path, flags, dir_fd=self.descriptor)


class Shortcut(NamedTuple):
    prefix: str  # of the folder's files, from the top of the tree
    tree: _Tree


class Shortcuts(dict):  # type: ignore[type-arg]
    """A `Shortcut` or None for each folder, as the script types it."""

    def __init__(self, overlays: Overlays, really_written: list[str]) -> None:
        self._overlays = overlays
        self._really_written = tuple(path.rstrip("/") + "/" for path in really_written)
        self._trees: dict[tuple[str, ...], _Tree] = {}

    def __missing__(self, folder: str) -> Shortcut | None:
        if len(self) >= _MAX_FOLDERS:
            return None
        shortcut = self[folder] = self._find(folder) if folder and self._overlays.tops else None
        return shortcut

    def _find(self, folder: str) -> Shortcut | None:
        overlays = self._overlays
        try:
            descriptor = posix.open(folder, os.O_PATH)
        except (OSError, ValueError):
            return None
        try:
            real = posix.readlink(f"/proc/self/fd/{descriptor}")
        finally:
            posix.close(descriptor)
        top = overlays.unwritten_top(real)
        if top is None or (real + "/").startswith(self._really_written):
            return None
        tops: tuple[str, ...] = (top,)
        typed = os.path.normpath(os.path.join(posix.getcwd(), folder))
        if typed != real and overlays.in_layer(UPPER, typed):  # a link on the way may be replaced
            link = overlays.unwritten_top(typed)
            if link is None or _is_new_link(overlays, link):
                return None
            tops = (top, link)
        if tops not in self._trees:
            if len(self._trees) >= _MAX_TREES:
                return None
            self._trees[tops] = _Tree(overlays, tops)
        return Shortcut(f"{real}/"[len(top) + 1 :], self._trees[tops])

    def distrust(self) -> None:
        """This process is about to write."""
        for tree in list(self._trees.values()):
            tree.trusted_until = 0


def _is_new_link(overlays: Overlays, path: str) -> bool:
    """Whether the disk has nothing at `path`, which is then reached through a link that the script made."""
    return not _exists(str(overlays.in_layer(LOWER, path)))
