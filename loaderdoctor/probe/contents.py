"""Records which samples the first run fetched, to find those that workers or ranks repeat."""

from __future__ import annotations

from typing import Any

from .fingerprint import fingerprint
from .protocol import RANKS_FILE, WINDOW_CLOSED_FILE
from .recorder import is_touched, observer, on_fork, recorder
from .sharding import worker_info

_HEAD_SAMPLES = 16
_MAX_SAMPLES = 50_000


class Contents:
    def __init__(self) -> None:
        self._reset()
        on_fork(self._reset)

    def _reset(self) -> None:
        self._fingerprinted: dict[int, int] = {}  # by pass
        self._indices: dict[int, int] = {}
        self._has_ranks: bool | None = None

    @observer
    def note(self, fetcher: Any, pass_id: int, started: int, indices: Any, samples: Any) -> None:
        if self._has_ranks is None:
            self._has_ranks = is_touched(RANKS_FILE)
        stream, info = hasattr(fetcher, "dataset_iter"), worker_info()
        if not stream and self._indices.get(pass_id, 0) < _MAX_SAMPLES:
            listed = indices if type(indices) is list else [indices]
            self._indices[pass_id] = self._indices.get(pass_id, 0) + len(listed)
            if listed and hasattr(listed[0], "__index__") and not getattr(listed[0], "ndim", 0):
                recorder.rows["indices"].append((pass_id, started, list(map(int, listed))))
        if self._has_ranks or (stream and info and info.num_workers > 1):
            several = fetcher.auto_collation and isinstance(samples, (list, tuple))
            self._fingerprint(pass_id, samples if several else [samples], stream)

    def _fingerprint(self, pass_id: int, samples: Any, stream: bool) -> None:
        """Only while warming up and after the window, so that timed batches do not pay for it."""
        seen = self._fingerprinted.get(pass_id, 0)
        in_head = seen < _HEAD_SAMPLES
        if in_head or (stream and seen < _MAX_SAMPLES and is_touched(WINDOW_CLOSED_FILE)):
            self._fingerprinted[pass_id] = seen + len(samples)
            prints = [fingerprint(sample) for sample in (samples if stream else samples[:_HEAD_SAMPLES])]
            recorder.emit("samples", pass_id=pass_id, head=in_head, samples=prints)
