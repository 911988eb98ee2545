"""A dataset that keeps each sample as it is after the first steps of its transform."""

import bisect
import copy
import hashlib
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from loaderdoctor.cache.arena import KEY_BYTES
from loaderdoctor.cache.entries import Keeper, written_together
from loaderdoctor.cache.inputs import Inputs, inputs_of_step
from loaderdoctor.cache.snapshots import Snapshot
from loaderdoctor.probe.inspect.composed import holders_of, name_of_step, steps_of, twin_of

_OWN = ("_dataset", "_form", "_token", "_keeper", "_inputs")


class _Form(NamedTuple):
    steps: list[str]
    attribute: str
    field: Any


class _Plan(NamedTuple):
    first: list[Any]  # the steps whose result is kept
    rest: list[Any]
    inputs: list[Inputs]
    key: bytes


class _Chain:
    def __init__(self, steps: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = steps
        self.results: list[Any] = []

    def __call__(self, value: Any) -> Any:
        for step in self.transforms:
            value = step(value)
        self.results.append(value)
        return value


class _OtherForm(Exception):
    """The sample's field is not simply the transform's one result. It carries the true sample."""


class CachedPrefix(Dataset):  # type: ignore[misc]
    """Gives the samples of `dataset`. Reading one, and the steps named in `steps`, happen only once.

    `attribute` holds the transform, whose result is a sample's `field`. A stream is handed back as it is,
    and so is a dataset of another class than `only` names.
    """

    def __new__(
        cls,
        dataset: Any,
        steps: Sequence[str] = (),
        attribute: str = "transform",
        field: object = 0,
        only: str | None = None,
    ) -> Any:
        is_another = only is not None and any(type(one).__name__ != only for one in holders_of(dataset))
        if is_another or isinstance(dataset, IterableDataset) or type(dataset) is cls:
            return dataset
        return _wrapped(dataset, _Form(list(steps), attribute, field), os.urandom(KEY_BYTES))

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return _wrapped, (self._dataset, self._form, self._token)

    def __copy__(self) -> Any:
        """What is set on the copy must not reach this one's dataset."""
        return _wrapped(copy.copy(self._dataset), self._form, os.urandom(KEY_BYTES))

    def __deepcopy__(self, copies: dict[int, Any]) -> Any:
        return _wrapped(copy.deepcopy(self._dataset, copies), self._form, os.urandom(KEY_BYTES))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The script's `isinstance(loader.dataset, Subset)` keeps its answer."""
        return self._dataset.__class__  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        if name in _OWN or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dataset, name, value)
        object.__setattr__(self, "_token", os.urandom(KEY_BYTES))

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        if any(hasattr(one, "__getitems__") for one in holders_of(self._dataset)) and hasattr(
            self._dataset, "__getitems__"
        ):
            return self._dataset.__getitems__(indices)  # type: ignore[no-any-return]
        plans: dict[int, _Plan] = {}  # Nothing but the fetch runs between the samples of one batch.
        with written_together():
            return [self._sample(index, indices, plans) for index in indices]

    def __getitem__(self, index: Any) -> Any:
        return self._sample(index, [index], {})

    def _sample(self, index: Any, batch: Sequence[Any], plans: dict[int, _Plan]) -> Any:
        if not hasattr(index, "__index__") or getattr(index, "shape", None) or self._keeper.has_given_up:
            return self._dataset[index]
        dataset, way = _innermost(self._dataset, operator.index(index))
        if getattr(dataset, "__dict__", {}).get(self._form.attribute) is None:
            return dataset[way[-1]]
        place = repr(way).encode()
        plan = plans.get(id(dataset)) or plans.setdefault(id(dataset), self._plan_for(dataset, batch))
        key = hashlib.sha256(plan.key + place).digest()[:KEY_BYTES]
        try:
            sample = self._keeper.kept(
                key, lambda: self._with_only(plan.first, dataset, way[-1]), plan.inputs
            )
        except _OtherForm as other:
            self._keeper.give_up(f"Its samples do not simply hold the result of its {self._form.attribute}.")
            return other.args[0]
        return self._finished(sample, _Chain(plan.rest)) if plan.rest else sample

    def _plan_for(self, dataset: Any, batch: Sequence[Any]) -> _Plan:
        steps, names, count = steps_of(vars(dataset)[self._form.attribute]), self._form.steps, 0
        while count < min(len(steps), len(names)) and name_of_step(steps[count]) == names[count]:
            count += 1
        inputs = [self._inputs_of(dataset), *map(inputs_of_step, steps[:count])]
        key = b"".join([self._token, *(one.key(batch) for one in inputs)])
        return _Plan(steps[:count], steps[count:], inputs, key)

    def _inputs_of(self, dataset: Any) -> Inputs:
        def fill(snapshot: Snapshot) -> None:
            transform = vars(dataset)[self._form.attribute]
            for later in (transform, *steps_of(transform)):
                snapshot.leave_out(later)
            snapshot.add(dataset)

        if id(dataset) not in self._inputs:
            self._inputs[id(dataset)] = Inputs(fill)
        return self._inputs[id(dataset)]  # type: ignore[no-any-return]

    def _with_only(self, steps: list[Any], dataset: Any, index: int) -> Any:
        attribute, field, chain = self._form.attribute, self._form.field, _Chain(steps)
        twin = twin_of(dataset, attribute, chain)
        before = dict(vars(twin))
        try:
            sample = twin[index]
            is_in_its_field = [id(one) for one in chain.results] == [
                id(sample if field is None or not chain.results else sample[field])
            ]
        except Exception:  # It may need the whole transform. A sample's own error is raised again here.
            raise _OtherForm(dataset[index]) from None
        # What the fetch has set, such as a file that it opens at first use, belongs to the dataset.
        vars(dataset).update(
            {name: value for name, value in vars(twin).items() if before.get(name, twin) is not value}
        )
        if (
            not is_in_its_field
        ):  # If the chain never ran, the dataset has made its whole sample by other ways.
            raise _OtherForm(dataset[index] if chain.results else sample)
        return sample

    def _finished(self, sample: Any, rest: _Chain) -> Any:
        field = self._form.field
        if field is None:
            return rest(sample)
        parts = list(sample) if isinstance(sample, tuple) else copy.copy(sample)
        parts[field] = rest(parts[field])
        return getattr(type(sample), "_make", tuple)(parts) if isinstance(sample, tuple) else parts


def _wrapped(dataset: Any, form: _Form, token: bytes) -> Any:
    wrapper: Any = object.__new__(CachedPrefix)
    keeper = Keeper(type(holders_of(dataset)[0]).__name__, token)
    vars(wrapper).update(zip(_OWN, (dataset, form, token, keeper, {}), strict=True))
    return wrapper


def _innermost(dataset: Any, index: int) -> tuple[Any, list[int]]:
    """Returns the dataset that holds the sample, with its place in each ConcatDataset and the index in it."""
    way = []
    while type(dataset) in (Subset, ConcatDataset):
        if type(dataset) is Subset:
            dataset, index = dataset.dataset, operator.index(dataset.indices[index])
            continue
        index = range(len(dataset))[index]
        way.append(bisect.bisect_right(dataset.cumulative_sizes, index))
        index -= dataset.cumulative_sizes[way[-1] - 1] if way[-1] else 0
        dataset = dataset.datasets[way[-1]]
    return dataset, [*way, index]
