"""Each change to a file or folder, carried out in the shadow folder."""

from __future__ import annotations

import _thread
import contextlib
import errno
import os
import posix
import stat
from typing import Any

from ..protocol.folder import (
    CHANGED,
    CLAIMED,
    CREATED,
    LOWER,
    MAX_COPY_BYTES,
    READ_ONLY,
    REFUSED,
    RELEASED,
    REMOVED,
    SHM_FOLDER,
)
from .journal import ALIAS, FOLDER
from .view import MOVED, Place, View, error, mode_of

_LARGE_MOVE_BYTES = 64 << 20
_MAX_SIBLINGS = 5000


class Changes:
    def __init__(self, view: View) -> None:
        self.view = view
        self.journal = view.journal
        self.ran_mkdir = False
        self._searched: set[str] = set()  # for links; those on the disk never change

    def divert(self, path: Any, flags: int) -> Any:
        """What to hand a library in place of `path`, which may also be a stream or an address."""
        if not isinstance(path, (str, bytes, os.PathLike)) or "://" in os.fsdecode(path):
            return path
        if flags != os.O_RDONLY:
            stored = self.for_writing(path, flags)
            return stored if stored.startswith(self.view.shadow) else path
        if not self.journal.version[0] or (not self.view.may_differ(path) and mode_of(os.fsdecode(path))):
            return path
        try:
            place = self.view.find(path)
        except OSError:
            return path  # the library words its own error
        if place.stored is None:
            return self.view.shadow + place.path if mode_of(place.path) else path
        return path if place.stored == place.path and mode_of(os.fsdecode(path)) else place.stored

    def bytes_to_copy(self, path: Any) -> int:
        """Before it could be changed."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return 0
        place = self.view.find(path)
        if place.stored is None or not stat.S_ISREG(place.mode) or not self.view.is_original(place):
            return 0
        return posix.stat(place.stored).st_size

    def stays_read_only(self, path: Any) -> bool:
        """Opening for update is not yet a write, so a huge file is opened for reading and never copied."""
        if self.bytes_to_copy(path) <= MAX_COPY_BYTES:
            return False
        self.journal.add(READ_ONLY, self.view.find(path).path)
        return True

    def for_writing(self, path: Any, flags: int, dir_fd: int | None = None, follow: bool = True) -> str:
        """The file to open in place of `path`, with `flags` as for os.open."""
        self.view.shortcuts.distrust()
        place = self.view.find(path, follow, dir_fd)
        upper = self.view.shadow + place.path
        if place.stored is None:
            if not place.is_open and not flags & os.O_CREAT:
                raise error(errno.ENOENT, path)
            return self._new(place, path)
        if place.is_open or place.stored == upper:
            return place.stored
        if flags & os.O_CREAT and flags & os.O_EXCL:
            raise error(errno.EEXIST, path)
        if stat.S_ISDIR(place.mode):
            return self._shadow_folder(place.path)
        if stat.S_ISREG(place.mode) or stat.S_ISLNK(place.mode):
            self._copy_up(place, keep_content=not flags & os.O_TRUNC)
            self._note_aliases(place, path)
            return upper
        return place.stored  # a pipe or a device

    def for_creating(self, path: Any, dir_fd: int | None = None) -> str:
        place = self.view.find(os.fsdecode(path).rstrip("/") or path, False, dir_fd)
        if place.stored is not None:
            raise error(errno.EEXIST, path)
        return self._new(place, path)

    def remove(self, path: Any, dir_fd: int | None, folder: bool) -> None:
        place = self._existing(path, dir_fd)
        if place.is_open:
            self._remove_in_place(place.path, folder)
            return
        if stat.S_ISDIR(place.mode) != folder:
            raise error(errno.ENOTDIR if folder else errno.EISDIR, path)
        if folder and self.view.listing(place):
            raise error(errno.ENOTEMPTY, path)
        self._hide(place)
        with contextlib.suppress(FileNotFoundError):
            (posix.rmdir if folder else posix.unlink)(self.view.shadow + place.path)

    def _remove_in_place(self, path: str, folder: bool) -> None:
        try:
            (posix.rmdir if folder else posix.unlink)(path)
        except OSError as failure:
            if path not in self.view.allowed_tops or failure.errno not in (errno.EACCES, errno.EBUSY):
                raise
            if folder and posix.listdir(path):
                raise error(errno.ENOTEMPTY, path) from None
            if not folder:
                if posix.stat(path).st_nlink > 1:
                    raise
                posix.truncate(path, 0)
            self.journal.add(RELEASED, path)

    def rename(self, old: Any, new: Any, old_fd: int | None, new_fd: int | None) -> None:
        source, target = self._existing(old, old_fd), self.view.find(new, False, new_fd)
        if source.path == target.path:
            return
        if source.is_open and target.is_open and self._rename_in_place(source, target, new):
            return
        is_folder = stat.S_ISDIR(source.mode)
        if target.path.startswith(source.path + "/"):
            raise error(errno.EINVAL, new)
        if target.stored is not None and stat.S_ISDIR(target.mode) != is_folder:
            raise error(errno.ENOTDIR if is_folder else errno.EISDIR, new)
        if target.stored is not None and is_folder:
            self.remove(new, new_fd, folder=True)
            target = self.view.entry(target.path)
        self._move(source, target, new)

    def _rename_in_place(self, source: Place, target: Place, typed: Any) -> bool:
        """An overlay renames no folder of the user's, and nothing to or from another overlay."""
        if self._is_large_original(source):
            return False
        try:
            posix.rename(source.path, self._new(target, typed))
        except OSError as failure:
            overlaid = any(self.view.overlays.in_layer(LOWER, place.path) for place in (source, target))
            is_pinned = not self.view.allowed_tops.isdisjoint((source.path, target.path))
            if not (overlaid or is_pinned) or failure.errno not in (errno.EXDEV, errno.EBUSY, errno.EACCES):
                raise
            return False
        return True

    def _is_large_original(self, place: Place) -> bool:
        is_overlaid_file = place.is_open and stat.S_ISREG(place.mode)
        return is_overlaid_file and self.bytes_to_copy(place.path) > _LARGE_MOVE_BYTES

    def _move(self, source: Place, target: Place, typed: Any) -> None:
        assert source.stored is not None
        if target.stored is None or target.is_open:
            destination = self._new(target, typed)
        else:
            destination = self._shadow_file(target.path)
            self.journal.add(CHANGED, target.path)
            self._note_aliases(target, typed)
            if stat.S_ISLNK(target.mode):
                self.journal.add(FOLDER, target.path)
        upper = self.view.shadow + source.path
        if stat.S_ISDIR(source.mode):
            if destination not in self.view.allowed_tops:
                posix.mkdir(destination, stat.S_IMODE(source.mode) | stat.S_IRWXU)
            for name in posix.listdir(source.path) if source.is_open else self.view.listing(source):
                inner = self.view.entry(f"{source.path}/{name}"), self.view.entry(f"{target.path}/{name}")
                self._move(*inner, typed)
        elif self._is_large_original(source) and not self.view.is_allowed(target.path):
            _replace_with_link(destination, str(self.view.overlays.in_layer(LOWER, source.path)))
        elif source.is_open or source.stored == upper:
            _move_file(source.stored, destination)
        elif target.is_open or stat.S_ISLNK(source.mode):
            _copy(source.stored, destination)
        else:
            _replace_with_link(destination, MOVED + source.stored[1:])
        if not source.is_open:
            self._hide(source)
        with contextlib.suppress(FileNotFoundError):
            self._remove_in_place(source.path if source.is_open else upper, stat.S_ISDIR(source.mode))

    def _existing(self, path: Any, dir_fd: int | None) -> Place:
        self.view.shortcuts.distrust()
        place = self.view.find(os.fsdecode(path).rstrip("/") or path, False, dir_fd)
        if place.stored is None:
            raise error(errno.ENOENT, path)
        return place

    def _new(self, place: Place, typed: Any) -> str:
        if place.is_open:
            if place.path in self.journal.placeholders:
                self.journal.add(CLAIMED, place.path)
            if place.path.startswith(SHM_FOLDER + "/"):
                with contextlib.suppress(FileExistsError):
                    posix.mkdir(f"{self.view.shm_names}/{place.path.split('/')[3]}")
            return place.path
        parent = self.view.entry(place.path.rpartition("/")[0])
        # The folder may be missing only because the guard refused a program's `mkdir -p`.
        if not stat.S_ISDIR(parent.mode) and (parent.stored or not self.ran_mkdir):
            raise error(errno.ENOTDIR if parent.stored else errno.ENOENT, typed)
        upper = self._shadow_file(place.path)
        self.journal.add(CREATED, place.path)
        return upper

    def _hide(self, place: Place) -> None:
        if self.view.mode_on_disk(place.path):
            self.journal.add(REMOVED, place.path)
            self._note_aliases(place, place.path)
            if not stat.S_ISREG(place.mode):
                self.journal.add(FOLDER, place.path)

    def _shadow_folder(self, path: str) -> str:
        upper = self.view.shadow + path
        if not mode_of(upper):
            self._shadow_folder(path.rpartition("/")[0])
            with contextlib.suppress(FileExistsError):
                posix.mkdir(upper)
        return upper

    def _shadow_file(self, path: str) -> str:
        self._shadow_folder(path.rpartition("/")[0])
        return self.view.shadow + path

    def _copy_up(self, place: Place, keep_content: bool) -> None:
        assert place.stored is not None
        if keep_content and posix.lstat(place.stored).st_size > MAX_COPY_BYTES:
            self.journal.add(REFUSED, place.path)
            reason = "Permission denied by loaderdoctor, which copies no file over 1 GiB (see --allow-write)"
            raise PermissionError(errno.EACCES, reason, place.path)
        upper = self._shadow_file(place.path)
        # Whole or not at all: other processes may be opening it too, and the first copy must stay.
        partial = f"{self.view.shadow}.{posix.getpid()}.{_thread.get_ident()}"
        _copy(place.stored, partial, keep_content)
        if place.stored != place.path or stat.S_ISLNK(place.mode):
            posix.rename(partial, upper)
        else:
            with contextlib.suppress(FileExistsError):
                posix.link(partial, upper)
            posix.unlink(partial)
        self.journal.add(CHANGED, place.path)

    def _note_aliases(self, place: Place, typed: Any) -> None:
        """Reads through `last.ckpt -> epoch3.ckpt` must see the change too."""
        names = {os.fsdecode(typed).rpartition("/")[2]}
        for folder in {place.path.rpartition("/")[0] or "/", posix.getcwd()} - self._searched:
            self._searched.add(folder)
            with contextlib.suppress(OSError), posix.scandir(folder) as entries:
                names.update(e.name for e, _ in zip(entries, range(_MAX_SIBLINGS)) if e.is_symlink())
        for name in names - self.journal.names:
            self.journal.add(ALIAS, name)


def _replace_with_link(path: str, target: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        posix.unlink(path)
    posix.symlink(target, path)


def _move_file(source: str, destination: str) -> None:
    try:
        posix.rename(source, destination)
    except OSError:  # another file system, or a single allowed file
        _copy(source, destination)


def _copy(source: str, destination: str, keep_content: bool = True) -> None:
    status = posix.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        _replace_with_link(destination, posix.readlink(source))
        return
    if stat.S_ISLNK(mode_of(destination)):
        posix.unlink(destination)  # it may lead to a real file
    with contextlib.ExitStack() as stack:
        writer = posix.open(destination, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, stat.S_IMODE(status.st_mode))
        stack.callback(posix.close, writer)
        if keep_content:
            reader = posix.open(source, os.O_RDONLY)
            stack.callback(posix.close, reader)
            while data := posix.read(reader, 1 << 20):
                while data:
                    data = data[posix.write(writer, data) :]
        posix.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
