"""Records the data of every loader, for comparison with another run. Nothing here is timed."""

from __future__ import annotations

import contextlib
import copy
import sys
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, Callable

from ..core.recorder import Fuse, on_fork, recorder
from ..core.sharding import worker_info
from ..inspect import randomness, state
from ..inspect.handles import HandleWatch
from ..inspect.loaders import is_stream, length
from ..protocol import events
from ..protocol.parts import Field
from ..protocol.plan import Plan
from ..protocol.rows import IN_WORKER
from ..script import keeping, scopes
from ..values import graph
from ..values.fields import fields_of
from ..values.fingerprint import fingerprint
from ..watch.loops import PASS_ATTRIBUTE, Pass
from .kept import KeptBatches
from .library_generators import LibraryGenerators
from .order import Again, PinnedOrder

_STATE_LOOKS = (1, 2, 4, 8, 16, 32)
_COLLATED = 2  # samples of each of a worker's first batches
_PASSES_FOR_THE_LAST = 4  # a script may leave its first ones early
_AUDITING = Fuse(voids_trial=True)  # what a faulty hook did not record must not pass for the same
_OF_LIBRARIES = "_loaderdoctor_library_generators"
_PINNED_BATCHES = 256  # of a pass: more than are compared, since workers fetch ahead


def _key_of(indices: Any) -> int:
    return zlib.crc32(repr(fingerprint(indices)).encode())


class _Audited:
    """One loader, in the loop's process."""

    def __init__(self) -> None:
        self.order = PinnedOrder()
        self.passes = self.reseeds = 0
        self.seeded: int | None = None
        self.first_step = 0
        self.states_at_iter: object = None  # of the global generators
        self.roots: dict[str, Any] = {}
        self.inherited: HandleWatch | None = None
        self.kept = KeptBatches()
        self.unanalysed: Any = None  # the loader, from the start of its first pass until its first batch
        self.is_analysed = self.gave_last = False


class Audit:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.most_batches = 2 * plan.batches  # a pass that is only a little too long is not cut
        self.is_playing = False  # the probe takes the batches, and not the script
        self._loaders: dict[str, _Audited] = {}
        self._kept_files: dict[int, HandleWatch] = {}
        self._lock = threading.Lock()
        self._fetches: Counter[int] = Counter()
        on_fork(self._unlock)

    def _unlock(self) -> None:
        """Another loader's thread may have held the lock as this worker was forked."""
        self._lock = threading.Lock()

    def pin(self, key: str, shadow: Any) -> None:
        audited = self._loaders.setdefault(key, _Audited())
        audited.passes += 1
        was_seeded, audited.reseeds = randomness.reseeds != audited.reseeds, randomness.reseeds
        audited.seeded = randomness.global_states()["torch"] if was_seeded else None
        if self.plan.stream_seed:
            _advance_generators(graph.roots_of(shadow.dataset, shadow.collate_fn))
        if is_stream(shadow):
            randomness.seed_globals(audited.passes + self.plan.stream_seed)
            return
        order, sampler = audited.order, shadow._index_sampler
        order.turn = audited.passes * self.plan.repeats
        wants_last = not audited.gave_last and audited.passes <= _PASSES_FOR_THE_LAST
        own, seconds = order.sampler if sampler is order else sampler, self.plan.linger_seconds * wants_last
        # A script that failed on an early last batch may count what its iterator gave out, as for resuming.
        may_come_early = self.plan.hands_last or self.is_playing
        order.draw(own, audited.passes, self.most_batches, seconds, may_come_early)
        # A private generator: each new iterator draws from the loader's, which the sampler shares.
        generator = sys.modules["torch"].Generator().manual_seed(audited.passes + self.plan.stream_seed)
        name = "batch_sampler" if shadow._auto_collation else "sampler"
        vars(shadow).update({name: order, "generator": generator})

    @_AUDITING.observer
    def begin_pass(self, current: Pass, loader: Any) -> None:
        audited = self._loaders.setdefault(current.loop.loader.key, _Audited())
        audited.roots = graph.roots_of(loader.dataset, loader.collate_fn)
        audited.inherited, audited.states_at_iter = HandleWatch(), randomness.global_states()
        audited.unanalysed = None if audited.is_analysed else loader
        recorder.emit(
            events.AuditedPass(
                id=current.id,
                summary=state.summarise_all(audited.roots),
                is_stream=is_stream(loader),
                samples=None if is_stream(loader) else length(loader.dataset),
                shuffles=audited.order.is_random,
                seeded=audited.seeded,
                is_played=self.is_playing,
                misses_last=audited.order.misses_last,
            )
        )

    @_AUDITING.observer
    def after_batch(self, current: Pass, batch: Any, steps: int) -> None:
        audited, number = self._loaders[current.loop.loader.key], current.batches - 1
        if number >= self.most_batches:
            return
        head = audited.order.head
        indices = _key_of(head[number]) if number < len(head) else None
        delivered = events.Delivered(id=current.id, indices=indices, fields=fields_of(batch))
        if number == 0 and audited.order.is_random:
            script_has_drawn = randomness.global_states() != audited.states_at_iter
            delivered.draws_interleave = script_has_drawn or audited.order.draws_as_it_goes
        recorder.emit(delivered)
        if current.in_processes and audited.inherited and (files := audited.inherited.moved()):
            recorder.emit(events.Handles(pass_id=current.id, inherited=True, files=files))
        if audited.unanalysed is not None:
            self._analyse(audited, current)
        if not self.is_playing:
            self._watch_the_loop(audited, current, batch, steps)

    def _analyse(self, audited: _Audited, current: Pass) -> None:
        from ..effects import analyse  # It takes a while to import.

        loader, audited.unanalysed, audited.is_analysed = audited.unanalysed, None, not self.is_playing
        found = analyse(
            loader, current.loop.loader.created, audited.order.sampler, is_in_a_pass=not self.is_playing
        )
        recorder.emit(
            events.OutsideUses(id=current.id, uses=found.uses, unread=found.unread, doubt=found.doubt)
        )

    def owes_last(self, key: str) -> bool:
        """Whether the loader's last batch was kept out of the script's passes, for one of the probe's own."""
        audited = self._loaders.get(key)
        return bool(audited and audited.order.misses_last and not self.plan.hands_last)

    def is_last_next(self, current: Pass) -> bool:
        """Whether the iterator's next batch is the last one of the pass, ahead of its turn."""
        return current.batches == self.plan.batches and bool(
            self._loaders[current.loop.loader.key].order.last
        )

    @_AUDITING.observer
    def note_last(self, current: Pass, batch: Any) -> None:
        audited = self._loaders[current.loop.loader.key]
        audited.gave_last, indices = True, next(map(_key_of, audited.order.last), None)
        recorder.emit(events.Delivered(id=current.id, indices=indices, fields=fields_of(batch), is_last=True))

    @_AUDITING.observer
    def _watch_the_loop(self, audited: _Audited, current: Pass, batch: Any, steps: int) -> None:
        audited.first_step = steps if current.batches == 1 else audited.first_step
        is_last = current.batches == min(self.plan.batches, current.length or self.plan.batches)
        if is_last and (kept := audited.kept.count(current.id)):
            kept.site = keeping.keeping_line(scopes.loops_in_progress())
            # Batches that are only gathered for the next step will be let go after it.
            is_past_use = steps - audited.first_step > 2 or not sys.modules["torch"].is_grad_enabled()
            if kept.site or is_past_use or kept.outlives_pass:
                recorder.emit(kept)
        audited.kept.add(current.id, batch)

    @_AUDITING.observer
    def end_pass(self, current: Pass, is_whole: bool) -> None:
        summary = state.summarise_all(self._loaders[current.loop.loader.key].roots)
        recorder.emit(
            events.AuditedEnd(
                id=current.id,
                summary=summary,
                is_whole=is_whole,
                batches=current.batches,
                is_cut=current.is_cut,
            )
        )

    def fetch(self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        pass_id = getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER if worker_info() else None)
        indices, turn = indices if type(indices) is Again else (indices, 0)
        if pass_id is None:
            return original(fetcher, indices)
        stream = hasattr(fetcher, "dataset_iter")
        counter = vars(fetcher) if pass_id == IN_WORKER else self._fetches
        with self._lock:
            number = counter[pass_id] = counter.get(pass_id, 0) + 1
            if number == 1:
                self._look(fetcher, pass_id, 0)
        if not stream and number > _PINNED_BATCHES:
            return original(fetcher, indices)
        if stream and self.plan.shortens and number == 2 and fetcher.auto_collation and not fetcher.drop_last:
            indices = indices[1:] or indices
        pins: contextlib.AbstractContextManager[None]
        is_serial = self.plan.serial_threads and threading.current_thread() is not threading.main_thread()
        pins = contextlib.nullcontext() if stream else self._pinned(fetcher, _key_of(indices) + turn)
        with self._lock if is_serial else contextlib.nullcontext(), pins:
            batch = self._watched_fetch(original, fetcher, indices, pass_id, number)
        if number in _STATE_LOOKS:
            with self._lock:
                self._look(fetcher, pass_id, number)
        return batch

    @contextlib.contextmanager
    def _pinned(self, fetcher: Any, seed: int) -> Iterator[None]:
        """An edit may change how a library's generators are seeded, so there they are left as they are."""
        if _OF_LIBRARIES not in vars(fetcher):
            roots = {} if self.plan.is_of_an_edit else graph.roots_of(fetcher.dataset, fetcher.collate_fn)
            vars(fetcher)[_OF_LIBRARIES] = LibraryGenerators(roots)
        of_libraries, shift = vars(fetcher)[_OF_LIBRARIES], self.plan.stream_seed
        with randomness.pinned(seed, shift), of_libraries.pinned(seed + shift):
            yield
        if of_libraries.have_drawn:
            recorder.emit(events.LibraryDrew(pass_id=getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER)))

    def _watched_fetch(
        self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any, pass_id: int, number: int
    ) -> Any:
        stream = hasattr(fetcher, "dataset_iter")
        before = randomness.global_states()
        collate, is_batched, reseeds = fetcher.collate_fn, fetcher.auto_collation, randomness.reseeds
        found: list[list[Field]] = []
        alone: list[list[Field]] = []

        def look_then_collate(samples: Any) -> Any:
            are_several = is_batched and isinstance(samples, (list, tuple))
            _add_fields(found, samples if are_several else _rows_of(samples))
            if are_several and self.plan.is_of_an_edit and number <= self.most_batches:
                alone.extend(_collated_alone(collate, samples))
            return collate(samples)

        fetcher.collate_fn = look_then_collate if stream else collate
        try:
            batch = original(fetcher, indices)
        finally:
            fetcher.collate_fn = collate
        info = worker_info()
        recorder.emit(
            events.AuditedFetch(
                pass_id=pass_id,
                worker=info.id if info else 0,
                samples=found,
                collated=alone,
                reseeded=randomness.reseeds != reseeds,
                drew=[name for name, now in randomness.global_states().items() if before.get(name) != now],
            )
        )
        return batch

    @_AUDITING.observer
    def _look(self, fetcher: Any, pass_id: int, fetches: int) -> None:
        summary = state.summarise(fetcher.dataset, fetcher.collate_fn)
        unpinned = {} if fetches else randomness.global_states()
        recorder.emit(events.FetchState(pass_id=pass_id, summary=summary, global_generators=unpinned))
        if fetches == 0:
            self._kept_files[pass_id] = HandleWatch()
        elif files := self._kept_files[pass_id].moved():
            recorder.emit(events.Handles(pass_id=pass_id, inherited=False, files=files))


@_AUDITING.observer
def _advance_generators(roots: dict[str, Any]) -> None:
    """So that a control run shows which fields depend on the dataset's own generators."""
    for _, value in graph.walk(roots):
        if randomness.generator_state(value) is not None:
            is_torchs = isinstance(value, sys.modules["torch"].Generator)
            _ = sys.modules["torch"].rand(1, generator=value) if is_torchs else value.random()


def _rows_of(item: Any) -> list[Any]:
    """A stream may make its own batches. Other workers then put the same samples into other batches."""
    columns = list(item.values()) if type(item) is dict else item if type(item) in (list, tuple) else []
    shapes = [(len(one),) if type(one) is list else getattr(one, "shape", ()) for one in columns]
    if len(shapes) < 2 or max(map(len, shapes)) < 2 or len({tuple(shape[:1]) for shape in shapes}) > 1:
        return [item]
    return [dict(zip(item, row)) if type(item) is dict else row for row in zip(*columns)]


def _collated_alone(collate: Callable[[Any], Any], samples: Any) -> list[list[Field]]:
    """Another split of a stream gives other batches, and an edit may have changed the collating too."""
    try:
        with randomness.pinned(0):
            return [fields_of(collate([copy.deepcopy(sample)])) for sample in samples[:_COLLATED]]
    except Exception:
        return []  # it may need whole batches


@_AUDITING.observer
def _add_fields(found: list[list[Field]], samples: Any) -> None:
    found += [fields_of(sample, "sample") for sample in samples]
