"""Bytes by key, in a file in memory that has no name.

The script's child processes inherit it, and the kernel frees it with the last of them, however they end.
"""

import contextlib
import ctypes
import fcntl
import mmap
import multiprocessing
import os
import struct
import sys
import tempfile
import threading
from collections.abc import Iterator
from multiprocessing.reduction import DupFd
from typing import Any

import psutil

from loaderdoctor.system.cgroups import Cgroups

KEY_BYTES = 16
_HEAD = struct.Struct("qqq")  # the end of the entries, how far they may grow unasked, the memory to leave
_LINK = struct.Struct("q")
_ENTRY = struct.Struct(f"{KEY_BYTES}sqq")  # its key, the entry before it in its bucket, and its length
_BUCKETS = 1 << 18
_NEXT_CHECK = struct.Struct("d")
_FLAGS = 4096
_FIRST_FLAG = _HEAD.size + _NEXT_CHECK.size
_FIRST_BUCKET = _FIRST_FLAG + _FLAGS
_FIRST_ENTRY = _FIRST_BUCKET + _BUCKETS * _LINK.size
_STRIDE, _LARGEST = 8 << 20, 1 << 30
_FULL = -1
_CLOSE_ON_EXEC = 1
_NAME = "loaderdoctor-cache"


def free_memory() -> int:
    limit = Cgroups().memory()
    return min(psutil.virtual_memory().available, limit[1] if limit else sys.maxsize)


def _nameless_file() -> int:
    """Python has no `os.memfd_create` where it was built for an old C library, as conda's is."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if create and (descriptor := create(_NAME.encode(), _CLOSE_ON_EXEC)) >= 0:
        return int(descriptor)
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _free_room(descriptor: int) -> int:
    """A file in memory has a file system of no size. One on a disk must not fill that either."""
    disk = os.fstatvfs(descriptor)
    return min(free_memory(), disk.f_bavail * disk.f_frsize if disk.f_blocks else sys.maxsize)


class Arena:
    """Entries are only added, and an entry is whole before it is linked. So reading needs no lock."""

    def __init__(self, descriptor: int) -> None:
        self._file = descriptor
        self._notes = mmap.mmap(descriptor, _FIRST_BUCKET)  # They are read for each sample.
        self._unlock()
        os.register_at_fork(after_in_child=self._unlock)

    def _unlock(self) -> None:
        self._writing = threading.Lock()

    @classmethod
    def new(cls) -> "Arena":
        descriptor = _nameless_file()
        os.ftruncate(descriptor, _FIRST_ENTRY)
        os.pwrite(descriptor, _HEAD.pack(_FIRST_ENTRY, 0, 0), 0)
        return cls(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (DupFd(self._file),)

    def _bucket(self, key: bytes) -> int:
        return _FIRST_BUCKET + int.from_bytes(key[:4], "little") % _BUCKETS * _LINK.size

    def get(self, key: bytes) -> bytes | None:
        (place,) = _LINK.unpack(os.pread(self._file, _LINK.size, self._bucket(key)))
        while place >= _FIRST_ENTRY:
            entry = os.pread(self._file, _ENTRY.size, place).ljust(_ENTRY.size, b"\0")
            its_key, earlier, length = _ENTRY.unpack(entry)
            if its_key == key:
                return os.pread(self._file, length, place + _ENTRY.size)
            place = earlier if earlier < place else 0  # a link that was read while it was written
        return None

    @property
    def is_full(self) -> bool:
        return bool(_HEAD.unpack(os.pread(self._file, _HEAD.size, 0))[1] == _FULL)

    @property
    def next_check(self) -> float:
        """The time at which some process is next to make a kept result anew."""
        return float(_NEXT_CHECK.unpack_from(self._notes, _HEAD.size)[0])

    @next_check.setter
    def next_check(self, moment: float) -> None:
        _NEXT_CHECK.pack_into(self._notes, _HEAD.size, moment)

    def is_flagged(self, number: int) -> bool:
        return bool(self._notes[_FIRST_FLAG + number % _FLAGS])

    def flag(self, number: int) -> bool:
        """Returns whether this call was the first to set that flag."""
        with self._locked():
            is_first = not self.is_flagged(number)
            self._notes[_FIRST_FLAG + number % _FLAGS] = 1
        return is_first

    def put(self, entries: dict[bytes, bytes]) -> None:
        with self._locked():
            for key, value in entries.items():
                if len(value) <= _LARGEST:
                    self._append(key, value)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with self._writing:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)

    def _append(self, key: bytes, value: bytes) -> None:
        place, room, reserve = _HEAD.unpack(os.pread(self._file, _HEAD.size, 0))
        end = place + _ENTRY.size + len(value)
        if room != _FULL and end > room:
            free = _free_room(self._file)
            reserve = reserve or free // 2
            room = end + _STRIDE if free - len(value) - _STRIDE >= reserve else _FULL
        if room != _FULL:
            (earlier,) = _LINK.unpack(os.pread(self._file, _LINK.size, self._bucket(key)))
            try:
                written = os.pwritev(self._file, [_ENTRY.pack(key, earlier, len(value)), value], place)
            except OSError:
                written = 0
            room = room if place + written == end else _FULL
        os.pwrite(self._file, _HEAD.pack(end, room, reserve), 0)
        if room != _FULL:
            os.pwrite(self._file, _LINK.pack(place), self._bucket(key))


def _received(descriptor: Any) -> Arena:
    return Arena(descriptor.detach())


def arena() -> Arena:
    """multiprocessing hands this table to each child, by any start method, as it does its own key."""
    inherited: dict[str, Arena] = vars(multiprocessing.current_process())["_config"]
    if _NAME not in inherited:
        inherited[_NAME] = Arena.new()
    return inherited[_NAME]
