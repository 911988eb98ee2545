"""Finds out what each part of a dataset's code does, in a run that is thrown away."""

from __future__ import annotations

import itertools
import sys
import time
from collections import deque
from typing import Any

from .. import effects
from ..inspect import randomness
from ..inspect.loaders import length
from ..protocol import events
from ..protocol.parts import Site
from ..values import graph
from ..values.fields import fields_of
from . import collating, later, pipeline, timing
from .doubts import Doubts
from .instrument import functions_run_by, instrumented
from .observer import Judges, Observer
from .signs import Signs
from .threads import EarlyDoubts, ThreadDoubts

_MOST = 32
_TO_FIND_THE_CODE = 3
_MANY, _FURTHEST, _SECONDS_TO_SKIP = 1000, 100_000, 0.2


def survey(loader: Any, created: Site | None) -> events.Surveyed:
    """`created` is the line that built the loader. The dataset's own errors are raised."""
    dataset, (indices, unread) = loader.dataset, _some_indices(loader)
    roots = graph.roots_of(dataset, loader.collate_fn)
    if loader.num_workers:
        sys.modules["torch"].set_num_threads(1)
    collated = None if _collates_plainly(loader) else collating.if_it_matters(loader, indices)
    followed, together = (dataset, 1) if collated is None else (collated, collating.TOGETHER)
    functions = functions_run_by(lambda: [followed[index] for index in indices[:_TO_FIND_THE_CODE]])
    indices, nanoseconds = _time(followed, indices)
    signs = Signs(roots)
    observer = Observer(signs)
    with instrumented(functions, observer) as code:
        observer.follow(followed, unread[: len(indices)])
    doubts = Doubts(observer, roots)
    judges = doubts, EarlyDoubts(observer, roots), ThreadDoubts(observer, roots)
    batch_size = len(next(iter(loader._index_sampler))) if _collates_plainly(loader) else 0
    described = pipeline.describe(dataset, indices, doubts, signs, batch_size)
    stages = pipeline.stages_of(dataset, described) if described else None
    found = effects.analyse(loader, created, seen=functions, stages=stages, reads_the_past=True)
    for step, change in zip(described["steps"] if described else (), found.changed_stages):
        step["change"] = later.late_change(change) if change else None
    return events.Surveyed(
        samples=observer.samples,
        together=together,
        nanoseconds=nanoseconds,
        nodes=observer.report(code, Judges(*(one.of_node for one in judges)), nanoseconds),
        pipeline=described,
        folders=signs.folders(),
        later=later.describe(found, signs.paths()),
        collates_plainly=_collates_plainly(loader) and not found.changed_fetch,
        why_not_at_once=_why_not_at_once(loader, indices, signs),
    )


def _some_indices(loader: Any) -> tuple[list[Any], list[Any]]:
    """Returns two stretches from far into a long epoch, since a second read would be a warm one."""
    taken, began = loader._index_sampler, time.monotonic()
    order = itertools.chain.from_iterable(taken) if loader._auto_collation else iter(taken)
    found = list(itertools.islice(order, _MOST))
    samples = length(loader.dataset) or 0
    if samples < _MANY:
        return found, found
    latest = deque(found, 2 * _MOST)
    for index in itertools.islice(order, min(samples // 2, _FURTHEST)):
        latest.append(index)
        if time.monotonic() - began > _SECONDS_TO_SKIP:
            break
    return list(latest)[:_MOST], list(latest)[-_MOST:]


def _time(dataset: Any, indices: list[Any]) -> tuple[list[Any], int]:
    """As many as there is time for, and what one takes."""
    began, times = timing.now(), []
    for index in indices:
        times.append(timing.each(dataset.__getitem__, [index])[1])
        if timing.has_enough(len(times), began):
            break
    return indices[: len(times)], timing.usual(times)


def _collates_plainly(loader: Any) -> bool:
    """Then the loop gets copies of the samples."""
    return loader._auto_collation and loader.collate_fn is sys.modules["torch"].utils.data.default_collate


def _why_not_at_once(loader: Any, indices: list[Any], signs: Signs) -> str:
    data, dataset = sys.modules["torch"].utils.data, loader.dataset
    if not _collates_plainly(loader) or type(loader.batch_sampler) is not data.BatchSampler:
        return "The loader has a collate_fn or a batch sampler of its own."
    with randomness.pinned(0):
        before = signs.generators()
        one_by_one = data.default_collate([dataset[index] for index in indices])
        if signs.generators() != before:
            return "Its random draws would no longer be one for each row."
        try:
            at_once = data.default_convert(dataset[indices])
        except Exception:
            return "Its __getitem__ does not take a list of indices."
    is_same = type(at_once) is type(one_by_one) and fields_of(at_once) == fields_of(one_by_one)
    return "" if is_same else "Given a list of indices, its __getitem__ gives other data."
