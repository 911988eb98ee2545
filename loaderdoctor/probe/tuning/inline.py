"""Pools that run each task in the caller, with futures, errors, order and initializers as usual."""

from __future__ import annotations

import atexit
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from multiprocessing.pool import ThreadPool
from typing import Any, Callable

_unfinished: dict[int, _LazyMap] = {}


class _LazyMap:
    """Runs a task when its result is asked for, or when the pool is told to finish its work."""

    def __init__(self, owner: object, function: Callable[..., Any], calls: Iterator[tuple[Any, ...]]) -> None:
        self.owner = owner
        self._function = function
        self._calls = calls
        self._done: deque[Future[Any]] = deque()
        _unfinished[id(self)] = self

    def __iter__(self) -> _LazyMap:
        return self

    def next(self, timeout: float | None = None) -> Any:
        if self._done:
            return self._done.popleft().result()
        args = next(self._calls, None)
        if args is None:
            self.cancel()
            raise StopIteration
        return self._function(*args)

    __next__ = next

    def finish(self) -> None:
        self._done.extend(_run(self._function, args, {}) for args in self._calls)
        self.cancel()

    def cancel(self) -> None:
        self._calls = iter(())
        _unfinished.pop(id(self), None)


def _run(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(function(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future


def _maps_of(owner: object) -> list[_LazyMap]:
    return [lazy for lazy in list(_unfinished.values()) if lazy.owner is owner]


class InlineExecutor(Executor):
    """Takes the place of a ProcessPoolExecutor or a ThreadPoolExecutor."""

    def __init__(
        self,
        max_workers: Any = None,
        mp_context: Any = None,
        initializer: Any = None,
        initargs: Any = (),
        **_: Any,
    ) -> None:
        self._closed = False
        if initializer is not None:
            initializer(*initargs)

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._check_open()
        return _run(fn, args, kwargs)

    def map(self, fn: Callable[..., Any], *iterables: Iterable[Any], **options: Any) -> Iterator[Any]:
        self._check_open()
        # The arguments are drawn now, as an executor does.
        calls = zip(*iterables) if options.get("buffersize") else iter(list(zip(*iterables)))
        return _cancelled_when_closed(_LazyMap(self, fn, calls))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        for lazy in _maps_of(self):
            (lazy.cancel if cancel_futures else lazy.finish)()


def _cancelled_when_closed(lazy: _LazyMap) -> Iterator[Any]:
    try:
        yield from lazy
    finally:
        lazy.cancel()


@atexit.register
def _finish_executors() -> None:
    for lazy in list(_unfinished.values()):
        if isinstance(lazy.owner, InlineExecutor):
            lazy.finish()


class _RunsAtOnce:
    """Stands in for a Pool's queue of tasks."""

    def __init__(self, results: dict[int, Any]) -> None:
        self._results = results

    def put(self, work: tuple[Iterable[Any], Any]) -> None:
        for job, number, function, args, kwargs in work[0]:
            try:
                outcome = True, function(*args, **kwargs)
            except Exception as error:
                outcome = False, error
            self._results[job]._set(number, outcome)


class InlinePool(ThreadPool):
    """Takes the place of a multiprocessing Pool or ThreadPool."""

    def __init__(
        self, processes: Any = None, initializer: Any = None, initargs: Any = (), *_: Any, **__: Any
    ) -> None:
        super().__init__(1)
        self._taskqueue = _RunsAtOnce(vars(self)["_cache"])
        if initializer is not None:
            initializer(*initargs)

    def imap(self, func: Any, iterable: Iterable[Any], chunksize: int | None = 1) -> Any:
        self._check_running()  # type: ignore[attr-defined]
        return _LazyMap(self, func, zip(iterable))

    imap_unordered = imap

    def join(self) -> None:
        for lazy in _maps_of(self):
            lazy.finish()
        super().join()

    def terminate(self) -> None:
        for lazy in _maps_of(self):
            lazy.cancel()
        super().terminate()
