"""Times each fetch, in whichever process or thread it runs."""

from __future__ import annotations

import os
from typing import Any, Callable

from . import clocks
from .affinity import MaskWatch
from .fingerprint import fingerprint
from .native_pools import native_pools
from .protocol import DIAGNOSE, IN_WORKER, Plan
from .recorder import observer, on_exit, recorder
from .sharding import worker_info

PASS_ATTRIBUTE = "_loaderdoctor_pass"
WINDOW_CLOSED_FILE = "window-closed"
_HEAD_SAMPLES = 16
_MAX_SAMPLES = 50_000


class _StampedCollate:
    """Marks the moment between reading and collating, and keeps the samples for a look afterwards."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate
        self.began = (0, 0, 0)
        self.samples: Any = None

    def __call__(self, samples: Any) -> Any:
        self.samples = samples
        self.began = clocks.stamp()
        return self.collate(samples)


class FetchTimer:
    def __init__(self, plan: Plan, masks: MaskWatch) -> None:
        self.plan = plan
        self.masks = masks
        self._worker_pid = 0
        self._fetches = self._fingerprinted = 0

    def fetch(self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        pass_id = getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER if worker_info() else None)
        if pass_id is None:
            return original(fetcher, indices)
        collate = fetcher.collate_fn
        if not isinstance(collate, _StampedCollate):
            collate = fetcher.collate_fn = _StampedCollate(collate)
        began = clocks.stamp()
        batch = original(fetcher, indices)
        ended, middle = clocks.stamp(), collate.began
        recorder.fetches.append(
            (
                *(pass_id, began[0]),
                *(middle[0] - began[0], middle[1] - began[1], middle[2] - began[2]),
                *(ended[0] - middle[0], ended[1] - middle[1], ended[2] - middle[2]),
            )
        )
        if pass_id == IN_WORKER:
            self._after_worker_fetch(fetcher, ended[0])
        collate.samples = None
        return batch

    @observer
    def _after_worker_fetch(self, fetcher: Any, now: int) -> None:
        if self._worker_pid != os.getpid():
            self._worker_pid = os.getpid()
            self._fetches = self._fingerprinted = 0
            self.masks.check()
            recorder.emit("process", **native_pools(self.plan.threadpoolctl).process_facts())
            on_exit(self._flush)
        self._fetches += 1
        if self.plan.mode == DIAGNOSE and hasattr(fetcher, "dataset_iter") and worker_info().num_workers > 1:
            self._fingerprint_stream(fetcher)
        # At 1, 2, 4... fetches too: a worker may be killed before its first quarter of a second is over.
        if now >= recorder.flush_due or self._fetches & (self._fetches - 1) == 0:
            self._flush()

    def _flush(self) -> None:
        clocks.record_usage(IN_WORKER)
        recorder.flush()

    @observer
    def _fingerprint_stream(self, fetcher: Any) -> None:
        """Only while warming up and after the window, so that timed batches do not pay for it."""
        in_head = self._fingerprinted < _HEAD_SAMPLES
        if in_head or (
            self._fingerprinted < _MAX_SAMPLES and os.path.exists(f"{self.plan.folder}/{WINDOW_CLOSED_FILE}")
        ):
            samples = fetcher.collate_fn.samples if fetcher.auto_collation else [fetcher.collate_fn.samples]
            self._fingerprinted += len(samples)
            prints = [fingerprint(sample) for sample in samples]
            recorder.emit("samples", worker=worker_info().id, head=in_head, samples=prints)
