"""What the helpers that wrap a dataset have in common: they pass for it, and run a part of its transform."""

import bisect
import copy
import operator
import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from loaderdoctor.cache.arena import KEY_BYTES
from loaderdoctor.probe.inspect.composed import holders_of, run_through, twin_of

Step = Callable[[Any], Any]


class OtherForm(Exception):
    """The sample's field is not simply the transform's one result."""


class Form(NamedTuple):
    """`attribute` holds a dataset's transform, whose result is a sample's `field`."""

    attribute: str
    field: Any

    def transform_of(self, dataset: Any) -> Any:
        return getattr(dataset, "__dict__", {}).get(self.attribute)

    def value_in(self, sample: Any) -> Any:
        return sample if self.field is None else sample[self.field]

    def holding(self, sample: Any, value: Any) -> Any:
        """Returns a copy of the sample, with that value in its field."""
        if self.field is None:
            return value
        parts = list(sample) if isinstance(sample, tuple) else copy.copy(sample)
        parts[self.field] = value
        if type(sample) is tuple:
            return tuple(parts)
        return getattr(type(sample), "_make", tuple)(parts) if isinstance(sample, tuple) else parts


class Reader:
    """Reads a dataset's samples with other steps in the place of its transform."""

    def __init__(self, dataset: Any, form: Form, steps: Sequence[Step]) -> None:
        self.transforms = steps  # A dataset may look at its Compose by this name.
        self.results: list[Any] = []
        self._dataset, self._form = dataset, form
        self._twin = twin_of(dataset, form.attribute, self)
        self._before = dict(vars(self._twin))

    def __call__(self, value: Any) -> Any:
        self.results.append(run_through(self.transforms, value))
        return self.results[-1]

    def sample(self, index: int) -> Any:
        self.results = []
        sample = self._twin[index]
        if len(self.results) != 1 or self._form.value_in(sample) is not self.results[0]:
            raise OtherForm(sample)
        return sample

    def close(self) -> None:
        """What a fetch has set, such as a file that it opens at first use, belongs to the dataset."""
        now = vars(self._twin)
        vars(self._dataset).update(
            {name: value for name, value in now.items() if self._before.get(name, self) is not value}
        )
        now[self._form.attribute] = None  # A cycle would hold the last picture until a collection.


class Wrapper(Dataset):  # type: ignore[misc]
    """Every name is the dataset's, so that the script cannot tell the two apart."""

    _dataset: Any
    _arguments: tuple[Any, ...]
    _token: bytes  # It tells this wrapper from all others, in every process.

    def _set_up(self, *arguments: Any) -> dict[str, Any]:
        """Returns the wrapper's further attributes."""
        raise NotImplementedError

    def _samples(self, indices: Sequence[Any], fetcher: Any) -> list[Any]:
        raise NotImplementedError

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        fetcher = fetcher_in(sys._getframe(1))
        if fetcher is not None and fetcher.dataset is not self:
            # A wrapper of the user's has handed on this name, and its own `__getitem__` must still run.
            return [fetcher.dataset[index] for index in indices]
        return self._samples(indices, fetcher)

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return wrapped, (type(self), self._dataset, self._arguments, self._token)

    def __copy__(self) -> Any:
        """What is set on the copy must not reach this one's dataset."""
        return wrapped(type(self), copy.copy(self._dataset), self._arguments)

    def __deepcopy__(self, copies: dict[int, Any]) -> Any:
        return wrapped(type(self), copy.deepcopy(self._dataset, copies), self._arguments)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The script's `isinstance(loader.dataset, Subset)` keeps its answer."""
        return self._dataset.__class__  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        if name == "_dataset" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dataset, name, value)
        object.__setattr__(self, "_token", os.urandom(KEY_BYTES))


def wrapped(kind: type[Wrapper], dataset: Any, arguments: tuple[Any, ...], token: bytes = b"") -> Any:
    wrapper: Any = object.__new__(kind)
    vars(wrapper).update(_dataset=dataset, _arguments=arguments, _token=token or os.urandom(KEY_BYTES))
    vars(wrapper).update(wrapper._set_up(*arguments))
    return wrapper


def fetcher_in(caller: FrameType) -> Any:
    """Returns torch's fetcher, if that is who asks for a batch. It knows the loader's dataset and collate."""
    fetcher = caller.f_locals.get("self") if caller.f_code.co_name == "fetch" else None
    return fetcher if type(fetcher) is _MapDatasetFetcher else None


def is_left_alone(dataset: Any, only: str | None) -> bool:
    is_another = only is not None and any(type(one).__name__ != only for one in holders_of(dataset))
    return is_another or isinstance(dataset, IterableDataset)


def reads_whole_batches(dataset: Any) -> bool:
    return hasattr(dataset, "__getitems__") and any(
        hasattr(one, "__getitems__") for one in holders_of(dataset)
    )


def is_one_index(index: Any) -> bool:
    return type(index) is int or (hasattr(index, "__index__") and not getattr(index, "shape", None))


def innermost(dataset: Any, index: int) -> tuple[Any, list[int]]:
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
