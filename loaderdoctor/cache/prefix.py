"""A dataset that keeps each sample as it is after the first steps of its transform."""

import contextlib
import hashlib
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from loaderdoctor.cache.arena import KEY_BYTES
from loaderdoctor.cache.entries import Keeper, written_together
from loaderdoctor.cache.inputs import Inputs, inputs_of_step
from loaderdoctor.cache.pictures import flattened, through
from loaderdoctor.cache.snapshots import Snapshot
from loaderdoctor.cache.wrappers import (
    Form,
    OtherForm,
    Reader,
    Step,
    Wrapper,
    innermost,
    is_left_alone,
    is_one_index,
    reads_whole_batches,
    wrapped,
)
from loaderdoctor.probe.inspect.composed import holders_of, name_of_step, steps_of, stretch_of


class Plan(NamedTuple):
    first: list[Step]  # the steps whose result is kept
    rest: list[Step]
    inputs: list[Inputs]
    key: bytes


class CachedPrefix(Wrapper):
    """Gives the samples of `dataset`. Reading one, and the steps named in `steps`, happen only once.

    `attribute` holds the transform, whose result is a sample's `field`. A stream is handed back as it is,
    and so is a dataset of another class than `only` names.
    """

    _prefix: "Prefix"

    def __new__(
        cls,
        dataset: Any,
        steps: Sequence[str] = (),
        attribute: str = "transform",
        field: object = 0,
        only: str | None = None,
    ) -> Any:
        if issubclass(type(dataset), Wrapper) or is_left_alone(dataset, only):
            return dataset
        return wrapped(cls, dataset, (Form(attribute, field), list(steps)))

    def _set_up(self, *arguments: Any) -> dict[str, Any]:
        keeper = Keeper(type(holders_of(self._dataset)[0]).__name__, self._token)
        return {"_prefix": Prefix(keeper, *arguments)}

    def _samples(self, indices: Sequence[Any], fetcher: Any) -> list[Any]:
        if reads_whole_batches(self._dataset):
            return self._dataset.__getitems__(indices)  # type: ignore[no-any-return]
        plans: dict[int, Plan] = {}  # Nothing but the fetch runs between the samples of one batch.
        with written_together():
            return [self._sample(index, indices, plans) for index in indices]

    def __getitem__(self, index: Any) -> Any:
        return self._sample(index, [index], {})

    def _sample(self, index: Any, batch: Sequence[Any], plans: dict[int, Plan]) -> Any:
        prefix, form = self._prefix, self._prefix.form
        if not is_one_index(index) or prefix.keeper.switch.is_off:
            return self._dataset[index]
        dataset, way = innermost(self._dataset, operator.index(index))
        if form.transform_of(dataset) is None:
            return dataset[way[-1]]
        plan = plans.get(id(dataset)) or plans.setdefault(
            id(dataset), prefix.plan(dataset, batch, self._token)
        )
        try:
            sample = prefix.kept(plan, dataset, way)
        except OtherForm as other:
            prefix.keeper.switch.turn_off(
                f"Its samples do not simply hold the result of its {form.attribute}."
            )
            return other.args[0]
        with contextlib.suppress(Exception):
            return form.holding(sample, through(plan.rest, form.value_in(sample)))
        return dataset[way[-1]]  # The dataset may catch its transform's error, and skip the sample.


class Prefix:
    """The cache of one `CachedPrefix`, which `Batched` reads too."""

    def __init__(self, keeper: Keeper, form: Form, names: list[str]) -> None:
        self.keeper, self.form, self._names = keeper, form, names
        self._inputs: dict[int, Inputs] = {}

    def plan(self, dataset: Any, batch: Sequence[Any], token: bytes) -> Plan:
        transform = self.form.transform_of(dataset)
        steps, names, count = steps_of(transform), self._names, 0
        while count < min(len(steps), len(names)) and name_of_step(steps[count]) == names[count]:
            count += 1
        inputs = [self._inputs_of(dataset), *map(inputs_of_step, steps[:count])]
        key = b"".join([token, *(one.key(batch) for one in inputs)])
        return Plan(stretch_of(transform, 0, count), stretch_of(transform, count, len(steps)), inputs, key)

    def kept(self, plan: Plan, dataset: Any, way: list[int]) -> Any:
        """Returns the sample after the plan's first steps. Its `OtherForm` carries the true sample."""
        key = hashlib.sha256(plan.key + repr(way).encode()).digest()[:KEY_BYTES]
        return self.keeper.kept(key, lambda: self._with_only(plan.first, dataset, way[-1]), plan.inputs)

    def _inputs_of(self, dataset: Any) -> Inputs:
        def fill(snapshot: Snapshot) -> None:
            transform = self.form.transform_of(dataset)
            for later in (transform, *steps_of(transform)):
                snapshot.leave_out(later)
            snapshot.add(dataset)

        if id(dataset) not in self._inputs:
            self._inputs[id(dataset)] = Inputs(fill)
        return self._inputs[id(dataset)]

    def _with_only(self, steps: list[Step], dataset: Any, index: int) -> Any:
        reader = Reader(dataset, self.form, steps)
        try:
            with contextlib.closing(reader):
                sample = reader.sample(index)
        except OtherForm as other:  # If no step ran, the dataset has made its whole sample by other ways.
            raise OtherForm(dataset[index] if reader.results else other.args[0]) from None
        except Exception:  # It may need the whole transform. A sample's own error is raised again here.
            raise OtherForm(dataset[index]) from None
        return self.form.holding(sample, flattened(reader.results[0]))
