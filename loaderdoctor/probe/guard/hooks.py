"""Routes `open` and the functions of `os` through the guard. pathlib, shutil and the rest build on them."""

from __future__ import annotations

import builtins
import errno
import os
import posix
import sys
from io import DEFAULT_BUFFER_SIZE, BufferedReader, FileIO
from time import monotonic
from typing import Any, Callable

from ..core.stand_ins import as_built_in, stand_in
from .changes import Changes
from .libraries import note_program
from .listings import Entries
from .view import error

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_READ_MODES = frozenset(("r", "rb", "rt", "br", "tr"))
_ARGUMENTS_TO_OPENER = 6  # after the file and the mode
_FIXED_BUFFER = DEFAULT_BUFFER_SIZE if sys.version_info >= (3, 14) else 0  # as `open` would choose
_UNPATCHED = ("posix", "_io", "_frozen_importlib_external", "importlib._bootstrap_external", "zipimport")
_PROBE = __name__.partition(".")[0]


class _Hooks:
    """Each takes the original function, then that function's own arguments."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.view = changes.view

    def stored(self, path: Any, follow: bool = True, dir_fd: int | None = None) -> str:
        stored = self.view.find(path, follow, dir_fd).stored
        if stored is None:
            raise error(errno.ENOENT, path)
        return stored

    def _read(self, call: Callable[[Any], Any], path: Any, follow: bool, dir_fd: int | None) -> Any:
        if not self.view.may_differ(path):
            try:
                return call(path)
            except (FileNotFoundError, NotADirectoryError):
                if not self.view.journal.names:
                    raise
        return call(self.stored(path, follow, dir_fd))

    def look(self, original: Any, path: Any = ".", *args: Any, **options: Any) -> Any:
        follow = options.get("follow_symlinks", original not in (posix.lstat, posix.readlink))
        return self._read(lambda at: original(at, *args, **options), path, follow, options.get("dir_fd"))

    def access(self, original: Any, path: Any, mode: int, **options: Any) -> bool:
        if not self.view.journal.version[0] or isinstance(path, int):
            return bool(original(path, mode, **options))
        try:
            stored = self.stored(path, options.get("follow_symlinks", True), options.get("dir_fd"))
        except OSError:
            return False
        return bool(original(stored, mode, **options))

    def open(self, original: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None) -> Any:
        follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        updates = flags & os.O_RDWR and not flags & (os.O_TRUNC | os.O_EXCL)
        if updates and dir_fd is None and self.changes.stays_read_only(path):
            flags &= ~_WRITING
        if flags & _WRITING:
            return original(self.changes.for_writing(path, flags, dir_fd, follow), flags, mode)
        return self._read(lambda at: original(at, flags, mode, dir_fd=dir_fd), path, follow, dir_fd)

    def listdir(self, original: Any, path: Any = None) -> Any:
        if not self.view.journal.version[0] and not self.view.journal.placeholders:
            return original(path)
        typed = "." if path is None else self.view.path_of(path) if isinstance(path, int) else os.fspath(path)
        place = self.view.find(typed)
        if place.stored is None:
            raise error(errno.ENOENT, typed)
        on_disk = (
            place.stored == place.path and not self.view.may_differ(typed) and posix.access(typed, os.F_OK)
        )
        if self.view.is_plain_folder(place) and on_disk:
            return original(path)
        names = posix.listdir(place.stored) if self.view.is_plain_folder(place) else self.view.listing(place)
        entries = Entries(typed, names)
        return entries if original is posix.scandir else [entry.name for entry in entries]

    def chdir(self, original: Any, path: Any) -> None:
        self.view.shortcuts.clear()
        original(path if isinstance(path, int) else self.stored(path))

    def getcwd(self, original: Any) -> Any:
        folder = self.view.unshadowed(posix.getcwd())
        return folder if original is posix.getcwd else os.fsencode(folder)

    def create(self, original: Any, path: Any, *args: Any, dir_fd: Any = None, **options: Any) -> None:
        stored = self.changes.for_creating(path, dir_fd)
        if stored not in self.view.allowed_tops:
            original(stored, *args, **options)

    def symlink(
        self, original: Any, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: Any = None
    ) -> None:
        original(src, self.changes.for_creating(dst, dir_fd))

    def link(self, original: Any, src: Any, dst: Any, **options: Any) -> None:
        # Never a link to the real file: a write through it would change that file.
        source = self.changes.for_writing(src, os.O_RDWR, options.get("src_dir_fd"))
        original(source, self.changes.for_creating(dst, options.get("dst_dir_fd")))

    def remove(self, original: Any, path: Any, *, dir_fd: Any = None) -> None:
        self.changes.remove(path, dir_fd, folder=original is posix.rmdir)

    def rename(self, _: Any, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None) -> None:
        self.changes.rename(src, dst, src_dir_fd, dst_dir_fd)

    def alter(self, original: Any, path: Any, *args: Any, dir_fd: Any = None, **options: Any) -> None:
        if isinstance(path, int):
            self.alter_open_file(original, path, *args, **options)
            return
        follow = options.get("follow_symlinks", original is not posix.lchown)
        original(self.changes.for_writing(path, os.O_RDWR, dir_fd, follow), *args, **options)

    def alter_open_file(self, original: Any, fd: int, *args: Any, **options: Any) -> None:
        """A real file that is open for reading can still have its mode and times changed. Leave it be."""
        path = self.view.path_of(fd)
        if not path.startswith("/") or self.view.entry(path).is_open:
            original(fd, *args, **options)

    def system(self, original: Any, command: Any) -> Any:
        note_program(self.changes, command)
        return original(command)


_HOOKS = {
    "look": "stat lstat readlink statvfs getxattr listxattr",
    "access": "access",
    "open": "open",
    "listdir": "listdir scandir",
    "chdir": "chdir",
    "getcwd": "getcwd getcwdb",
    "create": "mkdir mkfifo mknod",
    "symlink": "symlink",
    "link": "link",
    "remove": "remove unlink rmdir",
    "rename": "rename replace",
    "alter": "chmod chown lchown utime truncate setxattr removexattr",
    "alter_open_file": "fchmod fchown",
    "system": "system",
}


def _guarded_open(hooks: _Hooks) -> Any:
    original: Any = builtins.open
    journal = hooks.view.journal
    version, names, plain_folders = journal.version, journal.names, journal.plain_folders
    fspath, may_differ, shortcuts = os.fspath, hooks.view.may_differ, hooks.view.shortcuts
    is_overlaid, open_at = bool(hooks.view.overlays.tops), posix.open

    def divert(path: Any, flags: int) -> int:
        descriptor: int = hooks.open(posix.open, path, flags, 0o666)
        return descriptor

    def through_guard(
        file: Any,
        mode: str,
        buffering: int = -1,
        encoding: Any = None,
        errors: Any = None,
        newline: Any = None,
        closefd: bool = True,
        opener: Any = None,
    ) -> Any:
        # As an opener, so that the file keeps the name that the script gave.
        return original(file, mode, buffering, encoding, errors, newline, closefd, opener or divert)

    def guarded(_: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        # A dataset comes through here for every sample, so the usual case is spelled out in full.
        if mode in _READ_MODES:
            try:
                file = fspath(file)
                folder, _, name = file.rpartition("/")
                is_plain = folder in plain_folders and name not in names and version[0] == journal.seen
            except TypeError:  # a descriptor, or bytes
                is_plain = False
            if is_overlaid and is_plain and (shortcut := shortcuts[folder]):
                prefix, tree = shortcut
                if name and (monotonic() < tree.trusted_until or tree.is_still_unwritten()):
                    try:
                        if mode == "rb" and not args and not kwargs:
                            raw: Any = FileIO(descriptor := open_at(prefix + name, 0, dir_fd=tree.descriptor))
                            raw.name = file
                            return BufferedReader(raw, _FIXED_BUFFER or raw._blksize)
                        if len(args) < _ARGUMENTS_TO_OPENER and "opener" not in kwargs:
                            return original(file, mode, *args, **kwargs, opener=tree.opener(prefix + name))
                    except IsADirectoryError as failure:
                        if failure.filename != file:  # FileIO has not taken the descriptor over
                            posix.close(descriptor)
                    except OSError:
                        pass  # the overlay has the last word
            if is_plain or not may_differ(file):
                try:
                    return original(file, mode, *args, **kwargs) if args or kwargs else original(file, mode)
                except (FileNotFoundError, NotADirectoryError):
                    if not names:
                        raise
        return through_guard(file, mode, *args, **kwargs)

    return as_built_in("builtins", "open", original, guarded)


def install(changes: Changes) -> None:
    hooks = _Hooks(changes)
    replacements = {id(builtins.open): _guarded_open(hooks)}
    abilities = [os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids]
    for hook, names in _HOOKS.items():
        for name in (name for name in names.split() if hasattr(posix, name)):
            original = getattr(posix, name)
            replacements[id(original)] = replacement = stand_in("os", name, original, getattr(hooks, hook))
            # Without scandir among them, shutil.rmtree walks by path.
            for able in (able for able in abilities if original in able and name != "scandir"):
                able.add(replacement)
    _rebind(replacements)


def _rebind(replacements: dict[int, Any]) -> None:
    """In `os`, `io` and `builtins`, and in any module that took a reference before the guard started."""
    owners: list[Any] = [
        module
        for name, module in list(sys.modules.items())
        if name not in _UNPATCHED and not name.startswith(_PROBE)
    ]
    owners.append(getattr(sys.modules.get("pathlib"), "_NormalAccessor", None))  # up to Python 3.10
    for owner in owners:
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            if id(value) in replacements:
                setattr(owner, name, replacements[id(value)])
    shutil = sys.modules.get("shutil")
    if shutil is not None:
        vars(shutil).update(_use_fd_functions=False, _rmtree_impl=shutil._rmtree_unsafe)
