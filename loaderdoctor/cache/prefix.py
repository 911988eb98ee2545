"""A dataset that keeps each sample as it is after the first steps of its transform."""

import bisect
import copy
import hashlib
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

from torch.utils.data import ConcatDataset, Dataset, Subset

from loaderdoctor.cache.arena import KEY_BYTES, arena
from loaderdoctor.cache.entries import kept, key_of_step, written_together

_OWN = ("_dataset", "_steps", "_attribute", "_field", "_token")


class _Chain:
    def __init__(self, steps: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = steps

    def __call__(self, value: Any) -> Any:
        for step in self.transforms:
            value = step(value)
        return value


class CachedPrefix(Dataset):  # type: ignore[misc]
    """Gives the samples of `dataset`. Reading one, and the steps named in `steps`, happen only once.

    Those must draw nothing at random. `attribute` holds the transform, whose result is a sample's `field`.
    """

    def __init__(
        self, dataset: Any, steps: Sequence[str] = (), attribute: str = "transform", field: object = 0
    ) -> None:
        arena()  # before any worker starts
        self.__dict__.update(zip(_OWN, (dataset, list(steps), attribute, field, os.urandom(16)), strict=True))

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        if name in _OWN or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dataset, name, value)
        self.__dict__["_token"] = os.urandom(16)

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        with written_together():
            return [self[index] for index in indices]

    def __getitem__(self, index: Any) -> Any:
        dataset, way = _innermost(self._dataset, operator.index(index))
        transform = getattr(dataset, self._attribute, None)
        if transform is None:
            return dataset[way[-1]]
        steps = list(transform.transforms) if type(transform).__name__ == "Compose" else [transform]
        count = 0
        while count < min(len(steps), len(self._steps)) and name_of(steps[count]) == self._steps[count]:
            count += 1
        parts = (self._token, repr(way).encode(), *map(key_of_step, steps[:count]))
        key = hashlib.sha256(b"".join(parts)).digest()[:KEY_BYTES]
        sample = kept(key, lambda: self._with_only(steps[:count], dataset, way[-1]))
        return self._finished(sample, _Chain(steps[count:])) if steps[count:] else sample

    def _with_only(self, steps: list[Any], dataset: Any, index: int) -> Any:
        twin = object.__new__(type(dataset))
        vars(twin).update(vars(dataset), **{self._attribute: _Chain(steps)})
        sample = twin[index]
        for name, value in vars(twin).items():  # such as a cached_property
            vars(dataset).setdefault(name, value)
        return sample

    def _finished(self, sample: Any, rest: _Chain) -> Any:
        if self._field is None:
            return rest(sample)
        parts = list(sample) if isinstance(sample, tuple) else copy.copy(sample)
        parts[self._field] = rest(parts[self._field])
        return getattr(type(sample), "_make", tuple)(parts) if isinstance(sample, tuple) else parts


def name_of(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def _innermost(dataset: Any, index: int) -> tuple[Any, list[int]]:
    """The dataset that holds the sample, its place in each ConcatDataset, and the index in it."""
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
