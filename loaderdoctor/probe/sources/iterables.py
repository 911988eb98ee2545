"""Times a loop that the script has marked with `loaderdoctor.watch`."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from ..core import clocks
from ..core.hooks import routed
from ..core.recorder import Fuse, observer, recorder
from ..core.sites import definition_site, site_key, user_site
from ..inspect.loaders import length
from ..protocol.kinds import ITERABLE
from ..watch.loops import KnownLoader, Pass
from ..watch.watcher import Watcher

_SETTINGS = {"executor": "inline", "num_workers": 0}
_NOT_SWEPT = (
    "A plain iterable has no settings to try. Put its work in a DataLoader or a pool, and sweep that."
)


class Watched:
    """Passes for the iterable that it wraps."""

    def __init__(self, iterable: Iterable[Any], watcher: Watcher) -> None:
        self._iterable = iterable
        self._watcher = watcher
        site, name = user_site(), getattr(iterable, "__name__", type(iterable).__name__)
        self._known = KnownLoader(f"{site_key(site)}:{name}", site, name, None, ITERABLE)
        self._known.call = "watch"
        self._own: Iterator[Any] | None = None
        self._fuse = Fuse()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_iterable"), name)

    def __iter__(self) -> Iterator[Any]:
        current = self._fuse.observer(self._begin_pass)()
        iterator = routed(iter, functools.partial(self._timed_iter, current), self._fuse)(self._iterable)
        take = routed(next, functools.partial(self._timed_next, current), self._fuse)
        while True:
            try:
                batch = take(iterator)
            except StopIteration:
                return
            yield batch

    def _begin_pass(self) -> Pass:
        watcher, known = self._watcher, self._known
        loop = watcher.loop_for(known, known.created)
        if loop.current is None:
            code = getattr(self._iterable, "gi_code", None) or getattr(type(self._iterable), "__iter__", None)
            known.describe(settings=_SETTINGS, fetch=definition_site(code), not_swept_because=_NOT_SWEPT)
        current = watcher.begin_pass(loop, length(self._iterable))
        current.may_hang = False  # it may be waiting for a simulator or a person
        return current

    def _timed_iter(self, current: Any, original: Any, iterable: Iterable[Any]) -> Any:
        self._watcher.enter(current)
        try:
            iterator = original(iterable)
        finally:
            self._watcher.leave()
        self._watcher.started(current, _SETTINGS, [])
        return iterator

    def _timed_next(self, current: Any, original: Any, iterator: Iterator[Any]) -> Any:
        watcher = self._watcher
        watcher.enter(current)
        try:
            began = clocks.stamp()
            batch = original(iterator)
        except StopIteration:
            watcher.after_end(current)
            raise
        finally:
            watcher.leave()
        spent = [after - before for before, after in zip(began, clocks.stamp())]
        recorder.rows["fetches"].append((current.id, began[0], *spent, 0, 0, 0))
        watcher.after_batch(current, batch)
        return batch


class _WatchedIterator(Watched):
    def __next__(self) -> Any:
        self._own = self._own or iter(self)
        try:
            return next(self._own)
        except BaseException:
            self._own = None  # the iterator itself may go on
            raise


class _WatchedCollection(Watched):
    def __len__(self) -> int:
        return len(self._iterable)  # type: ignore[arg-type]


class _WatchedSizedIterator(_WatchedIterator, _WatchedCollection):
    pass


def watch(iterable: Iterable[Any], watcher: Watcher) -> Iterable[Any]:
    watched = _wrap(iterable, watcher)
    return iterable if watched is None else watched


@observer
def _wrap(iterable: Iterable[Any], watcher: Watcher) -> Watched:
    kinds = (
        (_WatchedIterator, _WatchedSizedIterator)
        if hasattr(iterable, "__next__")
        else (Watched, _WatchedCollection)
    )
    return kinds[hasattr(iterable, "__len__")](iterable, watcher)
