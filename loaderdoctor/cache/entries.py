"""Keeps a result for as long as its files stay as they are, and makes one anew now and then to check."""

import contextlib
import functools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import monotonic
from typing import Any, TypeVar

from loaderdoctor.cache import draws
from loaderdoctor.cache.arena import arena
from loaderdoctor.cache.inputs import Inputs
from loaderdoctor.cache.packing import pack
from loaderdoctor.cache.switch import Switch

Made = TypeVar("Made")
_Stamp = tuple[int, int, int, int] | None
_CODE = (".py", ".pyc")
_READS = ("open", "os.listdir", "os.scandir")
_SHARE_OF_THE_TIME = 0.002  # of one CPU, that making kept results anew may take
_SMALL_BYTES = 1 << 15  # Holding larger entries back for a whole batch would take new memory each time.
_FEWEST_HITS = 16  # between two such checks, in one process


class _Making(threading.local):
    files: dict[str, _Stamp] | None = None
    unwritten: dict[bytes, bytes] | None = None


_making = _Making()


def _stamp(file: str) -> _Stamp:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    # A copy can be given its source's st_mtime, but not its st_ctime.
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


@functools.cache
def _watch_opens() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READS and _making.files is not None and not isinstance(arguments[0], int):
            file = os.fsdecode(arguments[0] or os.curdir)
            if file not in _making.files and not file.endswith(_CODE) and not file.startswith("/proc/"):
                _making.files[file] = _stamp(file)

    sys.addaudithook(note)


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


class Keeper:
    """Keeps the results of one function or one dataset."""

    def __init__(self, name: str, token: bytes = b"") -> None:
        self.switch = Switch("its cache", name, token)
        self._hits = 0

    def kept(
        self, key: bytes, make: Callable[[], Made], inputs: Sequence[Inputs], named: Iterable[str] = ()
    ) -> Made:
        """`named` may be files that compiled code opens."""
        store = arena()
        entry = store.get(key)
        files, value = pickle.loads(entry) if entry is not None else ({}, None)
        if entry is None or any(_stamp(file) != stamp for file, stamp in files.items()):
            return self._made_and_kept(key, make, inputs, named)
        if _making.files is not None:
            _making.files.update(files)
        self._hits += 1
        if self._hits >= _FEWEST_HITS:
            self._hits = 0
            if monotonic() >= store.next_check:
                return self._checked(value, make, inputs)
        return value  # type: ignore[return-value]

    def _made_and_kept(
        self, key: bytes, make: Callable[[], Made], inputs: Sequence[Inputs], named: Iterable[str]
    ) -> Made:
        """Nothing is kept that took a random draw."""
        _watch_opens()
        store, outer, generators = arena(), _making.files, [one for part in inputs for one in part.generators]
        files: dict[str, _Stamp] = {file: stamp for file in named if (stamp := _stamp(file))}
        _making.files = files
        before = draws.positions(generators)
        try:
            made = _run(make, inputs)
        finally:
            _making.files = outer
        if outer is not None:
            outer.update(files)
        if store.is_full or draws.positions(generators) != before or self.switch.is_off:
            return made
        try:
            entry = pack((files, made))
        except Exception:  # Its own pickling may raise anything, and then it is made each time.
            return made
        if _making.unwritten is None or len(entry) > _SMALL_BYTES:
            store.put({key: entry})
        else:
            _making.unwritten[key] = entry
        return made

    def _checked(self, kept: object, make: Callable[[], Made], inputs: Sequence[Inputs]) -> Made:
        store, began = arena(), monotonic()
        store.next_check = began + 1  # The other workers need not check meanwhile.
        made = _run(make, inputs)
        # Both have been through a pickle, which may change how the next one spells them.
        if pack(pickle.loads(pack(made))) != pack(kept):
            self.switch.turn_off("A result that was made anew differs from the one that was kept.")
        store.next_check = began + (monotonic() - began) / _SHARE_OF_THE_TIME
        return made


def _run(make: Callable[[], Made], inputs: Sequence[Inputs]) -> Made:
    made = make()
    for one in inputs:
        one.accept_its_own_changes()
    return made
