"""A loader whose workers are threads: ordered, prefetching, for map-style data."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch.utils.data import _utils
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter, _DatasetKind


class ThreadedIterator(_BaseDataLoaderIter):  # type: ignore[misc]
    def __init__(self, loader: Any) -> None:
        if loader._dataset_kind != _DatasetKind.Map:
            raise TypeError("Threads need a map-style dataset. Use DataLoader for an IterableDataset.")
        super().__init__(loader)
        self._prefetch_factor = loader.prefetch_factor or 2
        self._pending: deque[Future[Any]] = deque()
        self._pool = ThreadPoolExecutor(self._num_workers, thread_name_prefix="loader")
        self._fill()

    def _new_fetcher(self) -> Any:
        return _DatasetKind.create_fetcher(
            self._dataset_kind, self._dataset, self._auto_collation, self._collate_fn, self._drop_last
        )

    def _fill(self) -> None:
        while len(self._pending) < self._prefetch_factor * self._num_workers:
            try:
                index = self._next_index()
            except StopIteration:
                return
            self._pending.append(self._pool.submit(self._new_fetcher().fetch, index))

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        while self._pending:
            self._pending.pop().cancel()
        self._fill()

    def _next_data(self) -> Any:
        if not self._pending:
            if not self._persistent_workers:
                self._shutdown_workers()
            raise StopIteration
        future = self._pending.popleft()
        try:
            data = future.result(self._timeout or None)
        finally:
            self._fill()
        return _utils.pin_memory.pin_memory(data) if self._pin_memory else data

    def _shutdown_workers(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def __del__(self) -> None:
        if hasattr(self, "_pool"):
            self._shutdown_workers()


class ThreadedDataLoader(DataLoader):  # type: ignore[misc]
    """A DataLoader that runs `num_workers` threads in place of processes.

    Threads share the dataset, its open files and the global random state. `worker_init_fn` is not
    called and `get_worker_info()` gives None, as with `num_workers=0`.
    """

    def _get_iterator(self) -> Any:
        return ThreadedIterator(self) if self.num_workers else super()._get_iterator()
