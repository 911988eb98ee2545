"""Keeps a result for as long as the files that it was made from stay as they are."""

import contextlib
import functools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from loaderdoctor.cache.arena import arena
from loaderdoctor.cache.packing import key_of, pack

Made = TypeVar("Made")
_Stamp = tuple[int, int, int] | None
_CODE = (".py", ".pyc")
_READS = ("open", "os.listdir", "os.scandir")
_steps: dict[int, tuple[object, bytes]] = {}
_MOST_STEPS = 256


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


def key_of_step(step: object) -> bytes:
    """By its contents when this process first met it."""
    if id(step) not in _steps:
        if len(_steps) >= _MOST_STEPS:
            _steps.clear()
        try:
            key = key_of(step)
        except (
            pickle.PicklingError,
            AttributeError,
            TypeError,
        ):  # such as a lambda, which only a fork shares
            key = key_of((id(step), repr(step)))
        _steps[id(step)] = step, key
    return _steps[id(step)][1]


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


def kept(
    key: bytes, make: Callable[[], Made], named: Iterable[str] = (), gauge: Callable[[], object] = tuple
) -> Made:
    """`named` may be files that compiled code opens. Nothing is kept if making it moves the `gauge`."""
    store, outer = arena(), _making.files
    if (entry := store.get(key)) is not None:
        files, value = pickle.loads(entry)
        if all(_stamp(file) == stamp for file, stamp in files.items()):
            if outer is not None:
                outer.update(files)
            return value  # type: ignore[no-any-return]
    _watch_opens()
    _making.files = files = {file: stamp for file in named if (stamp := _stamp(file))}
    before = gauge()
    try:
        made = make()
    finally:
        _making.files = outer
    if outer is not None:
        outer.update(files)
    if store.is_full or gauge() != before:
        return made
    if _making.unwritten is None:
        store.put({key: pack((files, made))})
    else:
        _making.unwritten[key] = pack((files, made))
    return made
