"""What the first run records of each fetch beyond its time: indices, samples, state and transforms."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from time import perf_counter_ns
from typing import Any

from ...core.recorder import is_touched, observer, on_fork, recorder
from ...core.sharding import worker_info
from ...inspect import holders, randomness, state, transforms
from ...protocol import events
from ...protocol.folder import RANKS_FILE, TIMING
from ...protocol.marks import OWN_WORK, marked
from ...protocol.plan import Plan
from ...protocol.rows import IndicesRow
from ...values import graph
from ...values.fingerprint import fingerprint
from ...watch import looking
from ...watch.dissection.dissector import Dissector
from . import sample_costs

_HEAD_SAMPLES = 16
_MAX_SAMPLES = 50_000
_FINGERPRINTED_PASSES = 12
# The fetches after which the state is looked at. It takes two looks to see a cache, so those are a must.
_NEEDED_LOOKS, _LOOKS_IF_CHEAP = (1, 8), (64, 512)
_CHEAP_LOOK_NS = 2_000_000
_COUNT = "_loaderdoctor_fingerprinted"


class TimedIndices(list):  # type: ignore[type-arg]
    """Times each sample as the fetcher steps through its indices, so the dataset need not be wrapped."""

    slowest, longest = None, 0

    def __iter__(self) -> Iterator[Any]:
        self.took: list[int] = []
        began = perf_counter_ns()
        for index in super().__iter__():
            yield index
            now = perf_counter_ns()
            self.took.append(now - began)
            if now - began > self.longest:
                self.slowest, self.longest = index, now - began
            began = now


def _batch_reader(dataset: Any) -> str:
    return str(getattr(getattr(dataset, "__getitems__", None), "__qualname__", ""))


def _reads_one_by_one(dataset: Any) -> bool:
    if type(dataset).__module__ == "loaderdoctor.cache.prefix":  # It steps through the indices itself.
        return True
    while _batch_reader(dataset) == "Subset.__getitems__":
        dataset = dataset.dataset
    return not getattr(dataset, "__getitems__", None)


class Contents:
    def __init__(self, plan: Plan) -> None:
        self._store_facts = plan.store_facts or {}
        self._reset()
        on_fork(self._reset)

    def _reset(self) -> None:
        self._indices: dict[int, int] = {}  # by pass
        self._dissectors: dict[int, Dissector] = {}  # by the dataset's id
        self._has_ranks: bool | None = None
        self._fetches = self._passes = self._look_took = self._transforms_due = 0

    def may_skip(self, fetcher: Any) -> bool:
        """Ranks and streams are compared sample by sample."""
        fingerprints = hasattr(fetcher, "dataset_iter") and looking.phase()[0] != TIMING
        return not (self._has_ranks or fingerprints or looking.is_looking())

    def count_skipped(self, fetches: int) -> None:
        self._fetches += fetches

    @marked(OWN_WORK)
    def before(self, fetcher: Any, pass_id: int, indices: Any) -> tuple[Any, Any]:
        """The indices to fetch, and a context to fetch them in."""
        if self._fetches == 0 and worker_info():
            self._record_state(fetcher)
        if type(indices) is list and fetcher.auto_collation and not hasattr(fetcher, "dataset_iter"):
            indices = TimedIndices(indices) if _reads_one_by_one(fetcher.dataset) else indices
        alone = threading.current_thread() is threading.main_thread()
        if looking.is_looking() and alone and (now := perf_counter_ns()) >= self._transforms_due:
            self._transforms_due = now + 20_000_000
            info, dissector = worker_info(), self._dissector(fetcher)
            if dissector.is_due and not (info and info.id):
                return indices, dissector.fetch(fetcher.dataset)
            return indices, transforms.timed_steps(fetcher.dataset, pass_id)
        return indices, contextlib.nullcontext()

    def _dissector(self, fetcher: Any) -> Dissector:
        key = id(fetcher.dataset)
        if key not in self._dissectors:
            self._dissectors[key] = Dissector(self._store_facts)
        return self._dissectors[key]

    @observer
    def after(self, fetcher: Any, pass_id: int, started: int, indices: Any, samples: Any) -> None:
        if self._has_ranks is None:
            self._has_ranks = is_touched(RANKS_FILE)
        self._fetches += 1
        stream, info = hasattr(fetcher, "dataset_iter"), worker_info()
        if dissector := self._dissectors.get(id(fetcher.dataset)):
            dissector.record(fetcher, pass_id, indices, samples, stream or _reads_one_by_one(fetcher.dataset))
        if not stream and self._indices.get(pass_id, 0) < _MAX_SAMPLES:
            self._record_indices(pass_id, started, indices)
            sample_costs.record(pass_id, started, self._fetches, indices, samples)
        if info and (
            self._fetches in _NEEDED_LOOKS
            or (self._fetches in _LOOKS_IF_CHEAP and self._look_took < _CHEAP_LOOK_NS)
        ):
            self._record_state(fetcher)
        if stream or self._has_ranks:
            several = fetcher.auto_collation and isinstance(samples, (list, tuple))
            shared = bool(self._has_ranks or (info and info.num_workers > 1))
            self._fingerprint(fetcher, pass_id, samples if several else [samples], stream and shared)

    def _record_indices(self, pass_id: int, started: int, indices: Any) -> None:
        listed = indices[:] if isinstance(indices, list) else [indices]
        self._indices[pass_id] = self._indices.get(pass_id, 0) + len(listed)
        if listed and hasattr(listed[0], "__index__") and not getattr(listed[0], "ndim", 0):
            slowest, longest = getattr(indices, "slowest", None), getattr(indices, "longest", 0)
            slowest = int(listed[0] if slowest is None else slowest)
            row = IndicesRow(pass_id, started, list(map(int, listed)), slowest, longest)
            recorder.queue_of(IndicesRow).append(row)

    @observer
    def _record_state(self, fetcher: Any) -> None:
        began, summary = perf_counter_ns(), state.summarise(fetcher.dataset, fetcher.collate_fn.collate)
        summary["generators"].update(randomness.global_states())
        del summary["values"], summary["sizes"]  # they are large, and only an audit compares them
        found = events.WorkerState(fetches=self._fetches, summary=summary)
        if filling := {path for path, count in summary["caches"].items() if count >= self._fetches > 1}:
            found.cache_bytes = holders.unlimited_sizes(graph.roots_of(fetcher.dataset, None), filling)
        recorder.emit(found)
        self._look_took = perf_counter_ns() - began

    def _fingerprint(self, fetcher: Any, pass_id: int, samples: Any, after_window_too: bool) -> None:
        """Only while warming up and after the window, so that timed batches do not pay for it."""
        if _COUNT not in vars(fetcher):
            self._passes += 1
            vars(fetcher)[_COUNT] = 0 if self._passes <= _FINGERPRINTED_PASSES else _MAX_SAMPLES
        seen = vars(fetcher)[_COUNT]
        in_head = seen < _HEAD_SAMPLES
        if in_head or (after_window_too and seen < _MAX_SAMPLES and looking.phase()[0] != TIMING):
            kept = samples if after_window_too else samples[:_HEAD_SAMPLES]
            vars(fetcher)[_COUNT] += len(kept)
            worker = worker_info().id if worker_info() else 0
            recorder.emit(
                events.Samples(
                    pass_id=pass_id, worker=worker, head=in_head, samples=list(map(fingerprint, kept))
                )
            )
