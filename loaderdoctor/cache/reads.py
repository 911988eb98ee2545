"""Makes the reads of a whole batch side by side, while all else in a sample runs in its old order."""

import contextlib
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import FrameType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from loaderdoctor.cache.wrappers import fetcher_in
from loaderdoctor.probe.inspect.randomness import rewound

Given = ParamSpec("Given")
Read = TypeVar("Read")
THREADS = 16
_WAITING = 2  # results for each thread, at most. They may be open files.


class _Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def make(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def is_the_same_as(self, other: "_Call") -> bool:
        with contextlib.suppress(Exception):  # Arrays have no plain answer.
            return self == other
        return False


class _Asked(BaseException):
    """Ends a sample that was only begun to learn what it reads. `except Exception` lets it through."""


class _Batch:
    def __init__(self, indices: Any, dataset: Any, threads: int) -> None:
        self.indices, self._dataset, self._threads = indices, dataset, threads
        self._unasked = deque(indices[:])
        self._asked: deque[tuple[_Call, Future[Any]]] = deque()

    def skip_one(self) -> None:
        if self._unasked:
            self._unasked.popleft()

    def take(self, call: _Call) -> Any:
        """A read that was not foreseen is simply made, and so is the rest of that batch."""
        if self._unasked and len(self._asked) < self._threads:
            self._ask_ahead()
        if self._asked and self._asked[0][0].is_the_same_as(call):
            return self._asked.popleft()[1].result()
        self.give_up()
        return call.make()

    def _ask_ahead(self) -> None:
        pool = _pool(os.getpid(), self._threads)
        with rewound():
            while self._unasked and len(self._asked) < _WAITING * self._threads:
                if call := _read_of(self._dataset, self._unasked.popleft()):
                    self._asked.append((call, pool.submit(call.make)))
                else:
                    self._unasked.clear()

    def give_up(self) -> None:
        self._unasked.clear()
        while self._asked:
            self._asked.pop()[1].cancel()


class _State(threading.local):
    batch: _Batch | None = None
    is_asking = False
    ready: frozenset[tuple[int, int]] = frozenset()  # the processes and datasets that have made a read


_state = _State()


def ahead(function: Callable[Given, Read], threads: int = THREADS) -> Callable[Given, Read]:
    """Use `ahead(read)(key)` for `read(key)` in a dataset. Threads then read for the whole batch at once.

    To learn the keys, each sample is first run up to this call, so that code must change nothing.
    `function` must be safe in threads, and take no random draw.
    """

    def read(*args: Given.args, **kwargs: Given.kwargs) -> Read:
        call = _Call(function, args, kwargs)
        if _state.is_asking:
            raise _Asked(call)
        batch = _batch_under_way(threads)
        return batch.take(call) if batch else call.make()  # type: ignore[no-any-return]

    return read


def _read_of(dataset: Any, index: Any) -> _Call | None:
    _state.is_asking = True
    try:
        dataset[index]
    except _Asked as asked:
        return asked.args[0]  # type: ignore[no-any-return]
    except Exception:  # It is raised again when that sample has its turn.
        return None
    finally:
        _state.is_asking = False
    return None


def _batch_under_way(threads: int) -> _Batch | None:
    frame: FrameType | None = sys._getframe(2)
    while frame and (fetcher := fetcher_in(frame)) is None:
        frame = frame.f_back
    if frame is None or not isinstance(indices := frame.f_locals.get("possibly_batched_index"), list):
        return None
    if not fetcher.auto_collation:
        return None
    here = os.getpid(), id(fetcher.dataset)
    if _state.batch is None or _state.batch.indices is not indices or here not in _state.ready:
        if _state.batch and here in _state.ready:  # A fork's copy holds the parent's locks.
            _state.batch.give_up()
        _state.batch = _Batch(indices, fetcher.dataset, threads)
    if here in _state.ready:
        return _state.batch
    # A client is often made at its first use, which must happen only once. So the first read runs alone.
    _state.ready |= {here}
    _state.batch.skip_one()
    return None


@functools.cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A fork has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "loaderdoctor-ahead")
