"""Times a loop that the script has marked with `loaderdoctor.watch`."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from ..core.hooks import routed
from ..core.recorder import Fuse, observer
from ..inspect.loaders import length
from ..watch.plain_source import PlainSource
from ..watch.watcher import Watcher


class Watched:
    """Passes for the iterable that it wraps."""

    def __init__(self, iterable: Iterable[Any], watcher: Watcher) -> None:
        self._iterable = iterable
        name = getattr(iterable, "__name__", type(iterable).__name__)
        code = getattr(iterable, "gi_code", None) or getattr(type(iterable), "__iter__", None)
        self._source = PlainSource(watcher, "iterable", name, "watch", code)
        self._own: Iterator[Any] | None = None
        self._fuse = Fuse()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_iterable"), name)

    def __iter__(self) -> Iterator[Any]:
        current: Any = self._fuse.observer(self._source.begin_pass)(length(self._iterable))
        iterator = routed(iter, functools.partial(self._source.start, current), self._fuse)(self._iterable)
        take = routed(next, functools.partial(self._source.take, current), self._fuse)
        while True:
            try:
                batch = take(iterator)
            except StopIteration:
                return
            yield batch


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
