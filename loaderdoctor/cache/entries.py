"""Keeps a result for as long as the files that it was made from stay as they are."""

import contextlib
import functools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from loaderdoctor.cache.arena import arena
from loaderdoctor.cache.packing import key_of, pack

Made = TypeVar("Made")
_Stamp = tuple[int, int, int] | None
_CODE = (".py", ".pyc")
_READS = ("open", "os.listdir", "os.scandir")
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, RuntimeError)
_met: dict[int, "_Met"] = {}
_MOST_MET = 4096


class _Making(threading.local):
    files: dict[str, _Stamp] | None = None
    unwritten: dict[bytes, bytes] | None = None


_making = _Making()


def _stamp(file: str) -> _Stamp:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@functools.cache
def _watch_opens() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READS and _making.files is not None and not isinstance(arguments[0], int):
            file = os.fsdecode(arguments[0] or os.curdir)
            if file not in _making.files and not file.endswith(_CODE) and not file.startswith("/proc/"):
                _making.files[file] = _stamp(file)

    sys.addaudithook(note)


class _Met(NamedTuple):
    value: object  # held, so that no other takes its id
    key: bytes
    is_by_contents: bool


def _meet(value: object) -> _Met:
    """Once in each process, since a large value is slow to look through."""
    if (met := _met.get(id(value))) is None:
        if len(_met) >= _MOST_MET:
            _met.clear()
        try:
            met = _Met(value, key_of(value), True)
        except _UNPICKLABLE:  # such as a lambda, which only a fork shares
            met = _Met(value, key_of((id(value), repr(value))), False)
        _met[id(value)] = met
    return met


def key_of_step(step: object) -> bytes:
    return _meet(step).key


def key_of_contents(value: object) -> bytes | None:
    """As they were when this process first met it. None if it cannot be pickled."""
    met = _meet(value)
    return met.key if met.is_by_contents else None


@contextlib.contextmanager
def written_together() -> Iterator[None]:
    """A write between two small samples slows the second one, by more than the write itself takes."""
    outer, _making.unwritten = _making.unwritten, {}
    try:
        yield
    finally:
        entries, _making.unwritten = _making.unwritten, outer
        if entries:
            arena().put(entries)


def kept(key: bytes, make: Callable[[], Made], named: Iterable[str] = ()) -> Made:
    """`named` may be files that compiled code opens, unseen by Python."""
    store, outer = arena(), _making.files
    if (entry := store.get(key)) is not None:
        files, value = pickle.loads(entry)
        if all(_stamp(file) == stamp for file, stamp in files.items()):
            if outer is not None:
                outer.update(files)
            return value  # type: ignore[no-any-return]
    _watch_opens()
    _making.files = files = {file: stamp for file in named if (stamp := _stamp(file))}
    try:
        made = make()
    finally:
        _making.files = outer
    if outer is not None:
        outer.update(files)
    if store.is_full:
        return made
    if _making.unwritten is None:
        store.put({key: pack((files, made))})
    else:
        _making.unwritten[key] = pack((files, made))
    return made
