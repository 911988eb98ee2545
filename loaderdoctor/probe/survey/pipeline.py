"""Takes a dataset's composed transform apart, to find the step at which randomness begins."""

from __future__ import annotations

import copy
import functools
import sys
from typing import Any, Callable

from ..effects import Stages
from ..inspect import randomness
from ..inspect.composed import holders_of, name_of_step, run_through, steps_of, stretch_of, twin_of
from ..libraries import monai
from ..libraries.torchvision import is_a_picture, start_of_the_tail
from ..protocol.survey import Pipeline, Step, Tail
from ..values import graph
from ..values.kinds import is_tensor
from ..watch.dissection.tracer import bytes_read
from . import libraries, timing, values
from .doubts import Doubts, Verdict
from .instrument import functions_run_by
from .signs import Signs

_MOST_SAMPLES = 12
_ATTRIBUTES = ("transform", "transforms", "tf", "tfm", "tfms", "trans", "aug", "augment", "preprocess")
_PLAIN_READERS = (monai.READER, "timm.data.dataset")
_NOWHERE = object()


def describe(
    dataset: Any, indices: list[Any], doubts: Doubts, signs: Signs, batch_size: int
) -> Pipeline | None:
    """Of the datasets behind Subset and ConcatDataset, which must all be alike.

    `batch_size` is 0 unless torch's own function collates the samples.
    """
    holders = holders_of(dataset)
    if len({type(one) for one in holders}) != 1 or not hasattr(holders[0], "__dict__"):
        return None
    holder = holders[0]
    names = sorted(vars(holder), key=lambda name: name not in _ATTRIBUTES)
    for name in (name for name in names if name in _ATTRIBUTES or steps_of(vars(holder)[name])[1:]):
        transform = vars(holder)[name]
        if callable(transform) and all(vars(one).get(name) is transform for one in holders):
            own = list(range(0, len(holder), len(holder) // min(_MOST_SAMPLES, len(indices)) + 1))
            if found := _Taken(holder, name, own, doubts, signs).apart(batch_size):
                found["samples"] = min(len(dataset), sum(map(len, holders)))
                return found
    return None


def stages_of(dataset: Any, pipeline: Pipeline) -> Stages:
    holders, attribute = holders_of(dataset), pipeline["attribute"]
    return Stages(holders, attribute, steps_of(vars(holders[0])[attribute])[: len(pipeline["steps"]) - 1])


class _Taken:
    def __init__(self, holder: Any, attribute: str, indices: list[int], doubts: Doubts, signs: Signs) -> None:
        self._holder, self._attribute, self._indices = holder, attribute, indices
        self._doubts, self._signs = doubts, signs
        self._transform = vars(holder)[attribute]

    def _twin(self, transform: Callable[..., Any]) -> Any:
        return twin_of(self._holder, self._attribute, transform)

    def apart(self, batch_size: int) -> Pipeline | None:
        field = self._field()
        if field is _NOWHERE:
            return None
        twin, signs = self._twin(lambda value: value), self._signs
        verdict = self._of_the_reading(twin)
        opens, read = len(signs.opened), bytes_read()
        with signs.listening():
            step, samples = self._step("reading", verdict, twin.__getitem__, self._indices, 0)
        is_unseen = len(signs.opened) == opens and bytes_read() - read > 100 * len(samples)
        taken = [sample if field is None else sample[field] for sample in samples]
        rest, steps = step["size"] - values.size_of(taken) // len(taken), [step]
        tail = self._tail(taken, batch_size, verdict.change)
        for place, one in enumerate(steps_of(self._transform)):
            if steps[-1]["doubt"]:
                break
            doubt = monai.doubt_about(one)
            verdict = self._doubts.of_callee(one, True) if doubt is None else Verdict(doubt)
            work = functools.partial(run_through, stretch_of(self._transform, place, place + 1))
            step, taken = self._step(name_of_step(one), verdict, work, taken, steps[-1]["nanoseconds"])
            step["size"] += rest
            steps.append(step)
        return Pipeline(
            dataset=type(self._holder).__name__,
            attribute=self._attribute,
            field=field,
            steps=steps,
            tail=tail,
            samples=0,
            reads_unseen=is_unseen,
        )

    def _tail(self, read: list[Any], batch_size: int, doubt: str) -> Tail | None:
        steps = steps_of(self._transform)
        start = start_of_the_tail(steps)
        if not batch_size or start == len(steps) or hasattr(self._holder, "__getitems__"):
            return None
        pictures = [run_through(steps[:start], one) for one in copy.deepcopy(read)]
        sizes = {str(getattr(one, "shape", None) or getattr(one, "size", None)) for one in pictures}
        if not all(map(is_a_picture, pictures)) or len(sizes) > 1:
            return None
        results, spent = timing.each(functools.partial(run_through, steps[start:]), pictures)
        if not is_tensor(results[0]):
            return None
        return Tail(
            start=start,
            names=list(map(name_of_step, steps[start:])),
            nanoseconds=spent,
            values=results[0].numel(),
            size=values.size_of(results[0]),
            batch_size=batch_size,
            doubt=doubt,
        )

    def _field(self) -> Any:
        """Where the sample holds the transform's one result, which must be left alone."""
        results = []

        def noted(value: Any) -> Any:
            results.append(self._transform(value))
            results.append(values.digest(results[0]))
            return results[0]

        try:
            sample = self._twin(noted)[self._indices[0]]
            places = list(sample) if type(sample) is dict else range(len(sample)) if _is_row(sample) else []
            fields: list[Any] = [None] if results and sample is results[0] else []
            fields += [place for place in places if results and sample[place] is results[0]]
            if len(results) != 2 or len(fields) != 1 or values.digest(results[0]) != results[1]:
                return _NOWHERE
            marker = _Untouchable()
            sample = self._twin(lambda _: marker)[self._indices[0]]
            is_passed_on = (sample if fields[0] is None else sample[fields[0]]) is marker
        except Exception:  # it passes other arguments, or uses the result
            return _NOWHERE
        return fields[0] if is_passed_on and isinstance(fields[0], (int, str, type(None))) else _NOWHERE

    def _of_the_reading(self, twin: Any) -> Verdict:
        fetch, verdict = type(twin).__getitem__, Verdict()
        if not graph.is_users(sys.modules[fetch.__module__]) and fetch.__module__ not in _PLAIN_READERS:
            verdict.doubt = libraries.doubt_about(fetch.__module__, "__getitem__", has_run=True)
        with self._doubts.apart_from(self._transform):
            for function in functions_run_by(lambda: [twin[index] for index in self._indices[:3]]):
                verdict.add(self._doubts.of_function(function))
        return verdict

    def _step(
        self, name: str, verdict: Verdict, work: Callable[[Any], Any], inputs: list[Any], earlier: int
    ) -> tuple[Step, list[Any]]:
        spare, doubt = copy.deepcopy(inputs), verdict.doubt  # a step may work in place
        with randomness.pinned(0):
            before = self._signs.generators()
            results, spent = timing.each(work, inputs)
            if self._signs.generators() != before:
                doubt = f"{name} draws at random"
        if not doubt and list(map(values.digest, results)) != [values.digest(work(one)) for one in spare]:
            doubt = f"{name} gave another result the second time"
        if not doubt and any(values.kind_of(one) not in ("plain", "data") for one in results):
            doubt = f"what {name} gives cannot be stored"
        size = sum(map(values.size_of, results)) // len(results)
        return Step(name=name, doubt=doubt, change=None, nanoseconds=earlier + spent, size=size), results


def _is_row(sample: Any) -> bool:
    return type(sample) is list or isinstance(sample, tuple)


class _Untouchable:
    """Any use of it raises an error."""

    __slots__ = ()
