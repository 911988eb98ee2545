"""Records what data a loop gets, for comparison with another run. Nothing here is timed."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import zlib
from collections.abc import Iterator
from typing import Any, Callable, Literal

from ..core.recorder import observer, recorder
from ..core.sharding import worker_info
from ..inspect import randomness, state
from ..inspect.fingerprint import fingerprint, sketch
from ..inspect.handles import HandleWatch
from ..inspect.loaders import is_stream
from ..protocol import events
from ..protocol.plan import AUDITED_BATCHES, Plan
from ..protocol.rows import IN_WORKER
from ..tuning.overrides import WorkerSetup
from ..watch.loops import PASS_ATTRIBUTE

_STATE_LOOKS = (1, 2, 4, 8, 16, 32)


class _PinnedOrder:
    """Draws the head of each pass from a fixed seed, whatever the iterator itself draws."""

    def __init__(self) -> None:
        self.sampler: Any = None
        self._head: list[Any] = []
        self._rest: Iterator[Any] = iter(())

    def draw(self, sampler: Any, number: int) -> None:
        randomness.seed_globals(number)
        self.sampler, self._rest = sampler, iter(sampler)
        self._head = list(itertools.islice(self._rest, AUDITED_BATCHES))

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(self._head, self._rest)

    def __len__(self) -> int:
        return len(self.sampler)


class Audit:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._order = _PinnedOrder()
        self._passes = 0
        self._loader_parts: tuple[Any, Any] = (None, None)
        self._inherited: HandleWatch | None = None
        self._kept: HandleWatch | None = None
        self._lock = threading.Lock()
        self._fetches: dict[int, int] = {}

    @observer
    def before_pass(self, shadow: Any) -> None:
        self._passes += 1
        self._loader_parts = shadow.dataset, shadow.collate_fn
        self.record_state("before")
        self._inherited = HandleWatch()
        if is_stream(shadow):
            randomness.seed_globals(self._passes + self.plan.stream_seed)
            return
        sampler = shadow._index_sampler
        self._order.draw(self._order.sampler if sampler is self._order else sampler, self._passes)
        name = "batch_sampler" if shadow._auto_collation else "sampler"
        # A private generator: each new iterator draws from the loader's, which the sampler shares.
        generator = sys.modules["torch"].Generator().manual_seed(self._passes)
        vars(shadow).update({name: self._order, "generator": generator})

    @observer
    def record_state(self, moment: Literal["before", "after"]) -> None:
        recorder.emit(events.LoopState(moment=moment, summary=state.summarise(*self._loader_parts)))

    @observer
    def after_batch(self, number: int, in_processes: bool) -> None:
        if in_processes and self._inherited is not None and number <= AUDITED_BATCHES:
            files = self._inherited.moved()
            if files:
                recorder.emit(events.Handles(inherited=True, files=files))

    def fetch(self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        pass_id = getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER if WorkerSetup.audited else None)
        if pass_id is None:
            return original(fetcher, indices)
        stream = hasattr(fetcher, "dataset_iter")
        counter = vars(fetcher) if pass_id == IN_WORKER else self._fetches
        with self._lock:
            number = counter[pass_id] = counter.get(pass_id, 0) + 1
            if number == 1:
                self._look(fetcher, pass_id, 0)
        # Threads start a little out of order, so look past the last batch that is compared.
        if not stream and number > 2 * AUDITED_BATCHES:
            return original(fetcher, indices)
        with self._lock if self.plan.serial_threads else contextlib.nullcontext():
            batch = self._fingerprinted_fetch(original, fetcher, indices, pass_id, stream)
        if number in _STATE_LOOKS:
            with self._lock:
                self._look(fetcher, pass_id, number)
        return batch

    def _fingerprinted_fetch(
        self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any, pass_id: int, stream: bool
    ) -> Any:
        key = None if stream else zlib.crc32(repr(fingerprint(indices)).encode())
        if key is not None:
            randomness.seed_globals(key)
        before = randomness.global_states()
        collate, is_batched, reseeds = fetcher.collate_fn, fetcher.auto_collation, randomness.reseeds
        prints: list[Any] = []

        def look_then_collate(samples: Any) -> Any:
            several = is_batched and isinstance(samples, (list, tuple))
            _add_fingerprints(prints, samples if several else [samples])
            return collate(samples)

        fetcher.collate_fn = look_then_collate
        try:
            batch = original(fetcher, indices)
        finally:
            fetcher.collate_fn = collate
        _add_fingerprints(prints, [] if stream else [batch])
        info = worker_info()
        recorder.emit(
            events.AuditedBatch(
                pass_id=pass_id,
                worker=info.id if info else 0,
                key=key,
                samples=[checksums for checksums, _ in prints],
                sketches=[projections for _, projections in prints],
                reseeded=randomness.reseeds != reseeds,
                drew=randomness.global_states() != before,
            )
        )
        return batch

    @observer
    def _look(self, fetcher: Any, pass_id: int, fetches: int) -> None:
        summary = state.summarise(fetcher.dataset, fetcher.collate_fn)
        recorder.emit(events.FetchState(pass_id=pass_id, summary=summary))
        if fetches == 0 or self._kept is None:
            self._kept = HandleWatch()
        elif files := self._kept.moved():
            recorder.emit(events.Handles(inherited=False, files=files))


@observer
def _add_fingerprints(prints: list[Any], samples: Any) -> None:
    prints += [(fingerprint(sample), sketch(sample)) for sample in samples]
