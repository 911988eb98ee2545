"""Hands what a trial has downloaded or compiled to the later trials of the same version of the code.

A trial's caught writes lie in its own folder. Some move to a shelf, and from there into the
next trial's folder. So they never reach the user's disk, and they go when loaderdoctor ends.
"""

import contextlib
import enum
import itertools
import json
import os
import re
import shutil
import stat
import time
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from loaderdoctor.probe.protocol.folder import (
    CREATED,
    FETCHED_FILE,
    JOURNAL_FILE,
    OVERLAY_FOLDER,
    SHADOW_FOLDER,
    UPPER,
)
from loaderdoctor.record.version import Version, content_of
from loaderdoctor.system import scratch
from loaderdoctor.system.guard import cache_folders
from loaderdoctor.system.guard.writes import is_within

_HUB_REPOSITORY = re.compile(r"/(models|datasets)--[^/]+(/|$)")  # Hugging Face's, in any folder
_CHECKPOINT = re.compile(r"(?i)\.(pth?|safetensors|tar)$|ckpt|checkpoint")
_LOCK = re.compile(r"(^|\.)lock$")  # a killed build leaves one, and the next would wait for it
_MOST_SHELVES = 3
_MOST_COPIED_BYTES, _MOST_COPIED_FILES = 256 << 20, 10_000
_WORTH_KEEPING_BYTES = 1_000_000


class Origin(enum.Enum):
    COMPILED = enum.auto()
    DOWNLOADED = enum.auto()
    PREPARED = enum.auto()  # by the script's own set-up, in a cache folder or beside a download


@dataclass
class _Shelf:
    folder: Path
    paths: dict[str, Origin] = field(default_factory=dict)
    fetched: set[str] = field(default_factory=set)  # names of the files that were asked of a server


def _code_of(version: Version | None) -> Hashable:
    version = version or Version()
    files = frozenset(item for item in version.files.items() if item[1] != content_of(Path(item[0])))
    return files, tuple(version.typed or ()), frozenset(version.variables.items())


class Reuse:
    def __init__(self) -> None:
        self.worth_keeping: dict[str, None] = {}
        self.restored: dict[str, Origin] = {}  # into the trial that is running
        self._on_the_way: set[str] = set()  # the folders around those
        self._caches = cache_folders.general()
        self._compilers = cache_folders.of_compilers()
        self._shelves: dict[Hashable, _Shelf] = {}  # the last one is in use
        self._place = scratch.new_path()
        self._numbers = itertools.count()
        self._compares_data = self._has_misled = False

    @property
    def _shelf(self) -> _Shelf:
        return next(reversed(self._shelves.values()))

    def begin(self, version: Version | None, compares_data: bool) -> None:
        """Both sides of a rehearsal prepare their own data, or one side's random split would be older."""
        self._compares_data, code = compares_data, _code_of(version)
        self._shelves[code] = self._shelves.pop(code, _Shelf(self._place / str(next(self._numbers))))
        if len(self._shelves) > _MOST_SHELVES:
            oldest = next(one for one in self._shelves if one != _code_of(None))
            shutil.rmtree(self._shelves.pop(oldest).folder, ignore_errors=True)

    def _room(self) -> Path:
        if not self._place.exists():
            stack = contextlib.ExitStack()
            stack.enter_context(scratch.folder_at(self._place))
            weakref.finalize(self, stack.close)
        self._shelf.folder.mkdir(exist_ok=True)
        return self._shelf.folder

    def compiler_folders(self, usable: list[str]) -> dict[str, str]:
        """A compiler cannot be diverted, so outside `usable` it gets a folder of its own."""
        moved = {}
        for name, users in self._compilers.items():
            if not is_within(users, usable):
                moved[name] = ours = str(self._room() / name)
                if not os.path.isdir(ours) and _is_small(users):
                    with contextlib.suppress(OSError):
                        shutil.copytree(users, ours, ignore=lambda _, names: set(filter(_LOCK.search, names)))
                os.makedirs(ours, exist_ok=True)
                _remove_locks(ours)
        return moved

    def compiler_around(self, path: str) -> str | None:
        folders = (folder for folder in self._compilers.values() if not Path.cwd().is_relative_to(folder))
        return next((folder for folder in folders if is_within(path, [folder])), None)

    def _is_wanted(self, origin: Origin) -> bool:
        if origin is Origin.COMPILED:
            return True
        return not self._has_misled and not (origin is Origin.PREPARED and self._compares_data)

    def restore(self, folder: str, overlays: list[str]) -> None:
        shelf, self.restored = self._shelf, {}
        layers = sorted(_layers(folder, overlays), reverse=True)  # the innermost comes first
        for path, origin in list(shelf.paths.items()):
            if self._is_wanted(origin):
                del shelf.paths[path]
                top, layer = next(one for one in layers if path.startswith(one[0] + "/"))
                with contextlib.suppress(OSError):
                    _move(f"{shelf.folder}/files{path}", layer + path[len(top) :], like=path)
                    self.restored[path] = origin
                    self._on_the_way.update(map(str, Path(path).parents))
                    if not top:
                        _tell_the_probe(folder, path)

    def was_restored(self, path: str) -> bool:
        return path in self._on_the_way or any(
            str(place) in self.restored for place in (Path(path), *Path(path).parents)
        )

    def has_misled_the_script(self) -> bool:
        """For a trial that failed in its set-up. A script may refuse a folder that is there already."""
        is_news = any(origin is not Origin.COMPILED for origin in self.restored.values())
        self._has_misled |= is_news
        return is_news

    def shelve(self, folder: str, overlays: list[str], loop_began: float) -> None:
        """`loop_began` is on the events' clock. Until then, nothing that the script writes can be trained."""
        shelf = self._shelf
        left = list(shelf.paths)  # which this trial did not get
        with contextlib.suppress(FileNotFoundError):
            shelf.fetched.update(Path(folder, FETCHED_FILE).read_text(errors="replace").splitlines())
        until = loop_began + time.time_ns() - time.perf_counter_ns() if loop_began < float("inf") else 0
        for top, layer in _layers(folder, overlays):
            for path, origin in list(self._choose_in(layer, top, until, may_be_cache=True)):
                stored = layer + path[len(top) :]
                if self._is_wanted(origin) and not any(
                    is_within(path, [one]) or is_within(one, [path]) for one in left
                ):
                    if origin is not Origin.COMPILED and _size(stored) >= _WORTH_KEEPING_BYTES:
                        self.worth_keeping[_HUB_REPOSITORY.split(path)[0]] = None
                    with contextlib.suppress(OSError):
                        _remove_locks(stored)
                        _move(stored, f"{self._room()}/files{path}")
                        shelf.paths[path] = origin

    def _choose_in(
        self, stored: str, path: str, until: float, may_be_cache: bool
    ) -> Iterator[tuple[str, Origin]]:
        with contextlib.suppress(OSError):
            for name in os.listdir(stored):
                if not _LOCK.search(name):
                    yield from self._choose(f"{stored}/{name}", f"{path}/{name}", until, may_be_cache)

    def _choose(
        self, stored: str, path: str, until: float, may_be_cache: bool
    ) -> Iterator[tuple[str, Origin]]:
        """A new folder moves whole if it can, since a script may take one file to stand for the rest."""
        mode = os.lstat(stored).st_mode
        roots = [*self._caches, *self._compilers.values()]
        if stat.S_ISDIR(mode) and (os.path.isdir(path) or any(is_within(root, [path]) for root in roots)):
            yield from self._choose_in(stored, path, until, may_be_cache)
        elif stat.S_ISCHR(mode):
            return  # an overlay's mark for what was removed
        elif _HUB_REPOSITORY.search(path):
            yield path, Origin.DOWNLOADED
        elif self.compiler_around(path) and not any(
            _CHECKPOINT.search(os.path.basename(one)) for one in _files(stored)
        ):
            yield path, Origin.COMPILED
        elif not os.path.lexists(path):
            if origin := self._origin(stored, until, may_be_cache and is_within(path, self._caches)):
                yield path, origin
            elif stat.S_ISDIR(mode):
                yield from self._choose_in(stored, path, until, may_be_cache=False)

    def _origin(self, stored: str, until: float, is_in_cache: bool) -> Origin | None:
        """Returns None for what must not carry over, such as a checkpoint to resume from."""
        are_fetched = set()
        for file in _files(stored):
            name = os.path.basename(file)
            is_fetched = name in self._shelf.fetched or bool(_HUB_REPOSITORY.search(file))
            if os.lstat(file).st_ctime_ns >= until or (_CHECKPOINT.search(name) and not is_fetched):
                return None
            are_fetched.add(is_fetched)
        if are_fetched == {True}:
            return Origin.DOWNLOADED
        return Origin.PREPARED if True in are_fetched or (are_fetched and is_in_cache) else None


def _layers(folder: str, overlays: list[str]) -> list[tuple[str, str]]:
    """Returns each top folder, with the place where the trial's writes under it are caught."""
    uppers = [(top, f"{folder}/{OVERLAY_FOLDER}/{number}/{UPPER}") for number, top in enumerate(overlays)]
    return [("", f"{folder}/{SHADOW_FOLDER}"), *uppers]


def _files(path: str) -> Iterator[str]:
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
    else:
        yield from (
            f"{parent}/{name}"
            for parent, _, names in os.walk(path)
            for name in names
            if not _LOCK.search(name)
        )


def _size(path: str) -> int:
    return sum(os.lstat(file).st_size for file in _files(path))


def _is_small(folder: str) -> bool:
    with contextlib.suppress(OSError):
        files = list(itertools.islice(_files(folder), _MOST_COPIED_FILES))
        return len(files) < _MOST_COPIED_FILES and sum(map(_size, files)) <= _MOST_COPIED_BYTES
    return False


def _remove_locks(folder: str) -> None:
    for parent, _, names in () if os.path.islink(folder) else os.walk(folder):
        for name in filter(_LOCK.search, names):
            os.unlink(f"{parent}/{name}")


def _move(source: str, target: str, like: str | None = None) -> None:
    """The folders on the way get the modes of those around `like`, since an overlay shows its own."""
    parent = os.path.dirname(target)
    if not os.path.isdir(parent):
        missing = [place for place in Path(target).parents if not place.is_dir()]
        os.makedirs(parent)
        for made, real in zip(missing, Path(like).parents if like else (), strict=False):
            with contextlib.suppress(OSError):
                made.chmod(stat.S_IMODE(real.stat().st_mode) | stat.S_IRWXU)
    os.rename(source, target)


def _tell_the_probe(folder: str, path: str) -> None:
    """It looks among the diverted files only once its journal has an entry."""
    with open(f"{folder}/{JOURNAL_FILE}", "a") as journal:
        journal.write(json.dumps([CREATED, path, 0]) + "\n")
    Path(f"{folder}/{JOURNAL_FILE}.version").write_bytes(b"\1" * 8)
