"""Looks at what a few fetches deliver, at what they do to the dataset, and at any that fails."""

from __future__ import annotations

import contextlib
import itertools
from time import perf_counter_ns
from typing import Any, Callable

from ...core.recorder import observer, on_fork, recorder
from ...core.sharding import worker_info
from ...inspect import padding, widths
from ...inspect.loaders import length
from ...libraries import geometric
from ...protocol import events
from ...protocol.rows import IN_WORKER
from ...values import cells
from ...values.fingerprint import named_leaves
from ...values.sizes import data_bytes
from ...watch.loops import PASS_ATTRIBUTE
from .fetch_errors import record_error
from .mutation_watch import MutationWatch

_MOST_DATASETS, _MOST_ERRORS, _MOST_LEAVES, _MOST_ARRAYS = 24, 8, 256, 12
_MOST_FIELDS = 64
_SEEN = "_loaderdoctor_samples_seen"
_FIRST_BATCHES = 4  # are looked at, and then ever fewer
_ALLOWED_NS, _ALLOWED_SHARE = 10_000_000, 0.003  # for those looks: at once, and of the time since


class _Looks:
    """At the fetches of one dataset."""

    def __init__(self) -> None:
        self.fetches = self.spent = 0
        self.batch_due = 1
        self.began = perf_counter_ns()
        self.mutations = MutationWatch()


class SampleWatch:
    """Stands around the timer's hook, so that its looks are no part of a fetch's time."""

    def __init__(self, timed: Callable[[Any, Any, Any], Any]) -> None:
        self._timed = timed
        self._reset()
        on_fork(self._reset)

    def _reset(self) -> None:
        self._looks: dict[int, _Looks] = {}  # by id, so that no dataset is kept alive
        self._errors = 0

    def fetch(self, original: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        looks = self._looks.get(id(fetcher.dataset))
        if looks is None and len(self._looks) < _MOST_DATASETS:
            looks = self._looks[id(fetcher.dataset)] = _Looks()
        try:
            if looks is not None:
                looks.fetches += 1
                if _SEEN not in vars(fetcher):  # each pass has a new one
                    vars(fetcher)[_SEEN] = True
                    looks.mutations.begin_pass()
                if looks.fetches >= looks.batch_due or looks.mutations.looks_left > 0:
                    return self._fetch_and_look(original, fetcher, indices, looks)
            return self._timed(original, fetcher, indices)
        except StopIteration:
            raise
        except Exception as error:
            self._errors += 1
            if self._errors <= _MOST_ERRORS and (pass_id := _pass_of(fetcher)) is not None:
                record_error(fetcher, pass_id, indices, error)
            raise

    def _fetch_and_look(self, original: Any, fetcher: Any, indices: Any, looks: _Looks) -> Any:
        pass_id, mutations = _pass_of(fetcher), looks.mutations
        if pass_id is None:
            return self._timed(original, fetcher, indices)
        try:
            context = mutations.before(fetcher, indices) if mutations.looks_left > 0 else None
            with context or contextlib.nullcontext():
                batch = self._timed(original, fetcher, indices)
            mutations.after(pass_id)
        finally:
            mutations.let_go()
        if looks.fetches >= looks.batch_due:
            looks.batch_due = looks.fetches + max(1, looks.fetches // 2 * (looks.fetches >= _FIRST_BATCHES))
            now = perf_counter_ns()
            if looks.spent <= _ALLOWED_NS + _ALLOWED_SHARE * (now - looks.began):
                _record_batch(pass_id, batch, length(indices) if fetcher.auto_collation else None)
                _record_shifts(pass_id, batch)
                looks.spent += perf_counter_ns() - now
        return batch


def _pass_of(fetcher: Any) -> int | None:
    pass_id: int | None = getattr(fetcher, PASS_ATTRIBUTE, IN_WORKER if worker_info() else None)
    return pass_id


def _fields_of(batch: Any) -> list[tuple[str | int, int]]:
    fields = batch if type(batch) is dict else dict(enumerate(batch)) if type(batch) in (list, tuple) else {}
    is_plain = len(fields) <= _MOST_FIELDS and all(type(key) in (str, int) for key in fields)
    return [(key, data_bytes(value)) for key, value in fields.items()] if is_plain else []


@observer
def _record_batch(pass_id: int, batch: Any, samples: int | None) -> None:
    leaves = {
        id(leaf): (path[:200], leaf) for path, leaf in itertools.islice(named_leaves(batch), _MOST_LEAVES)
    }
    arrays = [one for one in leaves.values() if cells.is_readable(one[1]) and cells.count(one[1])]
    largest = sorted(arrays, key=lambda one: -cells.count(one[1]))[:_MOST_ARRAYS]
    padded, count = padding.padded(largest, samples)
    recorder.emit(
        events.BatchMakeUp(
            pass_id=pass_id,
            size=sum(cells.count(array) * cells.item_size(array) for _, array in arrays),
            value_size=cells.item_size(largest[0][1]) if largest else 0,
            fields=_fields_of(batch),
            widths=widths.too_wide(largest) + (widths.dragged(arrays) if pass_id == IN_WORKER else []),
            cells=count,
            padded=padded,
        )
    )


@observer
def _record_shifts(pass_id: int, batch: Any) -> None:
    for name, value, became, nodes in itertools.islice(geometric.wrongly_shifted(batch), 1):
        recorder.emit(events.Shifted(pass_id=pass_id, name=name, value=value, became=became, nodes=nodes))


@observer
def record_shape_needs() -> None:
    """In the loop's process, once its model has run."""
    fixed_for, skipped_by = padding.why_it_may_be_meant()
    recorder.emit(events.ShapeNeeds(fixed_for=fixed_for, skipped_by=skipped_by))
