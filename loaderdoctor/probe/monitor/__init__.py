"""The hooks of `monitor`. They only watch a real run, and a fault in one turns it off without a word."""

from __future__ import annotations

import atexit
import functools
import io
import os
from _thread import get_ident
from time import perf_counter
from typing import Any

from ..core.hooks import Function, routed
from ..core.imports import ImportWatch
from ..core.recorder import Fuse, on_exit, on_fork
from ..core.sharding import worker_info
from .diary import Diary
from .fetches import Fetches

_LOOP, _IS_STARTING = "_loaderdoctor_loop", "_loaderdoctor_is_starting"
_HOLDS_BACKWARD = "_loaderdoctor_holds_backward"
_monitor: Monitor | None = None


class _QuietFuse(Fuse):
    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self._monitor = monitor

    def blow(self, function: Any, error: Exception) -> None:
        self.is_blown = True
        self._monitor.faults.append(f"{getattr(function, '__name__', 'a hook')}: {type(error).__name__}")


class Monitor:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.faults: list[str] = []
        self.figures = _QuietFuse(self).observer(self._figures)
        self._reset()
        on_fork(self._reset)

    def _reset(self) -> None:
        self.diary: Diary | None = None  # only in a process that iterates a loader
        self._fetches = Fetches(self._folder)
        self._depth = 0
        self._ran_backward = False  # since the capture of a CUDA graph began
        self._in_a_loader: set[int] = set()  # threads

    def patch(self, owner: Any, name: str, hook: Function) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(routed(original, hook, _QuietFuse(self))))

    def _begin(self) -> Diary:
        self.diary = Diary(self._folder, self.faults)
        close = _QuietFuse(self).observer(functools.partial(self._close, os.getpid()))
        atexit.register(close)
        on_exit(close)
        return self.diary

    def _close(self, pid: int) -> None:
        if self.diary is not None and os.getpid() == pid:
            self.diary.close()

    def _figures(self) -> dict[str, float]:
        return self.diary.figures() if self.diary else {}

    def iterate(self, original: Any, loader: Any) -> Any:
        if self._depth or worker_info() is not None:  # a loader inside a dataset is part of its fetch
            return original(loader)
        diary = self.diary or self._begin()
        began = diary.before_call()
        iterator = self._call_the_loader(original, loader)
        is_starting = _LOOP not in vars(iterator) and bool(getattr(iterator, "_workers", None))
        loop = diary.begin_pass(loader, iterator, began)
        vars(iterator).update({_LOOP: loop, _IS_STARTING: is_starting})
        if is_starting:
            diary.note_workers_started(loop)
        return iterator

    def _call_the_loader(self, original: Any, argument: Any) -> Any:
        """It waits for queues of its own, which must not count twice."""
        self._in_a_loader.add(get_ident())
        try:
            return original(argument)
        finally:
            self._in_a_loader.discard(get_ident())

    def next(self, original: Any, iterator: Any) -> Any:
        diary, loop = self.diary, getattr(iterator, _LOOP, None)
        if diary is None or loop is None:
            return self._call_the_loader(original, iterator)
        # Spawned workers import the script only after `iter()` has returned.
        part = "startup" if vars(iterator).pop(_IS_STARTING, False) else "wait"
        began, batches = diary.before_call(), 0
        try:
            batch, batches = self._call_the_loader(original, iterator), 1
        finally:
            has_stopped = not batches and getattr(iterator, "_shutdown", False)
            diary.after_call(loop, "shutdown" if has_stopped else part, began, batches)
        return batch

    def take(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """Where a thread of the script's fetches ahead, the loop waits for a queue or a future."""
        diary = self.diary
        if diary is None or get_ident() in self._in_a_loader or (loop := diary.awaited_loop()) is None:
            return original(*args, **kwargs)
        began = diary.before_call()
        try:
            return original(*args, **kwargs)
        finally:
            diary.after_hand_over(loop, began)

    def fetch(self, original: Any, fetcher: Any, indices: Any) -> Any:
        self._depth += 1
        try:
            if self._depth > 1 or not self._fetches.is_due():
                return original(fetcher, indices)
            with self._fetches.timed(fetcher.dataset, self.diary):
                return original(fetcher, indices)
        finally:
            self._depth -= 1

    def backward(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._ran_backward = True
        if self.diary is not None:
            self.diary.note_backward()
        return original(*args, **kwargs)

    def begin_capture(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._ran_backward = False
        return original(*args, **kwargs)

    def end_capture(self, original: Any, graph: Any) -> Any:
        vars(graph)[_HOLDS_BACKWARD] = self._ran_backward
        return original(graph)

    def replay(self, original: Any, graph: Any) -> Any:
        """Such a loop calls `backward` only while it warms up, and does so on another stream."""
        if self.diary is not None and vars(graph).get(_HOLDS_BACKWARD):
            self.diary.note_backward()
        elif self.diary is not None:
            self.diary.note_compute()
        return original(graph)

    def save(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        began, result = perf_counter(), original(*args, **kwargs)
        # Pickling a tensor saves it into a buffer in the old format. A fetch may save to a cache.
        is_buffered = any(isinstance(argument, io.BytesIO) for argument in args)
        is_pickling = is_buffered and kwargs.get("_use_new_zipfile_serialization") is False
        if self.diary is not None and not is_pickling and get_ident() not in self._in_a_loader:
            self.diary.note_saving(perf_counter() - began)
        return result


def install(folder: str, imports: ImportWatch) -> None:
    global _monitor
    monitor = _monitor = Monitor(folder)

    def watch(torch: Any) -> None:
        module = torch.utils.data.dataloader
        monitor.patch(module.DataLoader, "__iter__", monitor.iterate)
        monitor.patch(module._BaseDataLoaderIter, "__next__", monitor.next)
        for fetcher in (module._utils.fetch._MapDatasetFetcher, module._utils.fetch._IterableDatasetFetcher):
            monitor.patch(fetcher, "fetch", monitor.fetch)
        monitor.patch(torch.autograd, "backward", monitor.backward)
        monitor.patch(torch.serialization, "save", monitor.save)
        torch.save = torch.serialization.save  # one object under both names, or it could not be pickled

    def watch_graphs(graphs: Any) -> None:
        monitor.patch(graphs.CUDAGraph, "capture_begin", monitor.begin_capture)
        monitor.patch(graphs.CUDAGraph, "capture_end", monitor.end_capture)
        monitor.patch(graphs.CUDAGraph, "replay", monitor.replay)

    imports.after("torch", watch)
    imports.after("torch.cuda.graphs", watch_graphs)
    imports.after("safetensors.torch", lambda own: monitor.patch(own, "save_file", monitor.save))
    imports.after("queue", lambda own: monitor.patch(own.Queue, "get", monitor.take))
    imports.after("concurrent.futures._base", lambda own: monitor.patch(own.Future, "result", monitor.take))
    imports.after(
        "torchdata.stateful_dataloader.stateful_dataloader",
        lambda own: monitor.patch(own.StatefulDataLoader, "__iter__", monitor.iterate),
    )


def figures_since_last_asked() -> dict[str, float]:
    return (_monitor.figures() if _monitor else None) or {}
