"""A dataset that makes a batch of pictures without running torchvision's last steps on each."""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch.utils.data import default_collate, get_worker_info

from loaderdoctor.cache.delivery import for_the_default_collate
from loaderdoctor.cache.draws import drawn, drawn_at_once, torchs_position
from loaderdoctor.cache.entries import written_together
from loaderdoctor.cache.pictures import bytes_of, layout_of, through
from loaderdoctor.cache.prefix import CachedPrefix, Plan, Prefix
from loaderdoctor.cache.switch import Switch
from loaderdoctor.cache.tail import Draws, Tail, Unfit
from loaderdoctor.cache.wrappers import (
    Form,
    Reader,
    Step,
    Wrapper,
    innermost,
    is_left_alone,
    is_one_index,
    reads_whole_batches,
    wrapped,
)
from loaderdoctor.probe.inspect.composed import holders_of, steps_of
from loaderdoctor.probe.inspect.randomness import rewinder
from loaderdoctor.probe.libraries.torchvision import start_of_the_tail
from loaderdoctor.probe.protocol.marks import WATCHED


class Batched(Wrapper):
    """Gives the samples of `dataset`, and the same batches with less work.

    The arguments are those of `CachedPrefix`. Around one of those, it reads that one's cache.
    """

    _switch: Switch
    _reading_draws: bool

    def __new__(
        cls, dataset: Any, attribute: str = "transform", field: object = 0, only: str | None = None
    ) -> Any:
        if type(dataset) is CachedPrefix:
            return wrapped(cls, dataset, (dataset._prefix.form,))
        if type(dataset) is cls or is_left_alone(dataset, only):
            return dataset
        return wrapped(cls, dataset, (Form(attribute, field),))

    def _set_up(self, *arguments: Any) -> dict[str, Any]:
        name = holders_of(self._dataset)[0].__class__.__name__
        return {"_switch": Switch("its batched transform", name, self._token), "_reading_draws": False}

    def __getitem__(self, index: Any) -> Any:
        return self._dataset[index]

    def _samples(self, indices: Sequence[Any], fetcher: Any) -> list[Any]:
        is_wanted = _collates_by_default(fetcher) and not self._switch.is_off
        batch = _Batch.of(self._dataset, self._arguments[0], indices) if is_wanted else None
        if batch is None:
            return _as_they_are(self._dataset, indices)
        rewind = rewinder()
        try:
            with written_together():
                return self._made(batch, rewind)
        except Unfit as unfit:
            reason = str(unfit)
        except Exception:  # A sample's own error is raised again below.
            reason = f"Its samples do not simply hold the result of its {batch.form.attribute}."
        rewind()
        samples = _as_they_are(self._dataset, indices)
        self._switch.turn_off(reason)
        return samples

    def _made(self, batch: "_Batch", rewind: Callable[[], None]) -> list[Any]:
        """Draws are far cheaper in one block, which keeps their order only if nothing else takes any."""
        if not batch.middle and not self._reading_draws:
            position, samples = torchs_position(), batch.read(draws_in_turn=False)
            if torchs_position() == position or not batch.tail.limits:
                return batch.filled(samples, drawn_at_once(batch.tail.limits, len(samples)), _travels(self))
            object.__setattr__(self, "_reading_draws", True)
            rewind()
        samples = batch.read(draws_in_turn=True)
        return batch.filled(samples, np.array(batch.draws, np.float64), _travels(self))


class _Held:
    """Stands for the transform's result inside `__getitem__`, where any use of it raises an error."""

    __slots__ = ("errors",)

    def __init__(self, errors: list[Exception]) -> None:
        self.errors = errors

    def __getattribute__(self, name: str) -> Any:
        object.__getattribute__(self, "errors").append(error := AttributeError(name))
        raise error


class _Batch:
    tail: Tail

    def __init__(self, source: Any, form: Form, indices: Sequence[Any], steps: list[Step]) -> None:
        self.form = form
        self._prefix: Prefix | None = source._prefix if type(source) is CachedPrefix else None
        dataset = source._dataset if self._prefix else source
        self._places = [innermost(dataset, operator.index(index)) for index in indices]
        self._holders = {id(holder): holder for holder, _ in self._places}
        self._plans: dict[int, Plan] = {}
        if self._prefix and not self._prefix.keeper.switch.is_off:
            plan = functools.partial(self._prefix.plan, batch=indices, token=source._token)
            self._plans = {key: plan(holder) for key, holder in self._holders.items()}
            steps = next(iter(self._plans.values())).rest
        start = start_of_the_tail(steps)
        self.middle, self.last = steps[:start], steps[start:]
        self._pictures: list[bytes] = []
        self._errors: list[Exception] = []  # A dataset may catch them, and go on with another sample.
        self.draws: list[list[float]] = []

    @classmethod
    def of(cls, source: Any, form: Form, indices: Sequence[Any]) -> "_Batch | None":
        """Returns None where there is nothing to gain."""
        dataset = source._dataset if type(source) is CachedPrefix else source
        transform, *others = map(form.transform_of, holders_of(dataset))
        is_plain = len(indices) > 0 and all(map(is_one_index, indices)) and not reads_whole_batches(dataset)
        if not is_plain or transform is None or any(other is not transform for other in others):
            return None
        batch = cls(source, form, indices, steps_of(transform))
        return batch if batch.last else None

    def read(self, draws_in_turn: bool) -> list[Any]:
        """Returns the samples, whose pictures are taken aside."""
        self._pictures, take = [], functools.partial(self._take, draws_in_turn)
        if self._prefix and self._plans:
            samples = []
            for holder, way in self._places:
                sample = self._prefix.kept(self._plans[id(holder)], holder, way)
                samples.append(self.form.holding(sample, take(self.form.value_in(sample))))
            return samples
        readers = {key: Reader(holder, self.form, [take]) for key, holder in self._holders.items()}
        try:
            samples = [readers[id(holder)].sample(way[-1]) for holder, way in self._places]
        finally:
            for reader in readers.values():
                reader.close()
        if self._errors:
            raise self._errors[0]
        return samples

    def _take(self, draws_in_turn: bool, value: Any) -> _Held:
        picture = through(self.middle, value) if self.middle else value
        try:
            if not self._pictures:
                self.tail = Tail(self.last, picture)
            elif layout_of(picture) != self.tail.layout:
                raise Unfit("Its pictures differ in size or kind.")
            self._pictures.append(bytes_of(picture))
        except Exception as error:
            self._errors.append(error)
            raise
        if draws_in_turn:
            self.draws.append(drawn(self.tail.limits))
        return _Held(self._errors)

    def filled(self, samples: list[Any], draws: Draws, travels: bool) -> list[Any]:
        pictures = for_the_default_collate(self.tail.moved(self._pictures, draws), self.tail.finish, travels)
        return list(map(self.form.holding, samples, pictures))


def _as_they_are(dataset: Any, indices: Sequence[Any]) -> list[Any]:
    whole = getattr(dataset, "__getitems__", None)
    return whole(indices) if whole else [dataset[index] for index in indices]


def _collates_by_default(fetcher: Any) -> bool:
    """Any other code gets real samples, also a collate function that the script puts in later."""
    return fetcher is not None and getattr(fetcher.collate_fn, WATCHED, fetcher.collate_fn) is default_collate


def _travels(dataset: Batched) -> bool:
    worker = get_worker_info()
    is_in_a_process = threading.current_thread() is threading.main_thread()
    return worker is not None and worker.dataset is dataset and is_in_a_process
