"""Times each step of a composed transform, by putting stand-ins in its list for the length of one fetch."""

from __future__ import annotations

import contextlib
import copy
import operator
from collections.abc import Iterator
from time import perf_counter_ns
from typing import Any

from ..core.recorder import observer, recorder
from ..core.sites import definition_site
from ..protocol import events
from ..protocol.parts import TransformStep
from ..values import graph
from ..values.fingerprint import leaves
from . import randomness
from .pairing import Pairing

_MAX_STEPS = 64


def _shape(value: Any) -> list[int] | None:
    if graph.package_of(value) == "PIL":
        return list(value.size[::-1])
    if isinstance(value, (tuple, list, dict)):
        return next(
            filter(None, map(_shape, list(value.values() if isinstance(value, dict) else value)[:4])), None
        )
    shaped = next((leaf for leaf in leaves(value) if getattr(leaf, "ndim", 0)), None)
    return None if shaped is None else list(shaped.shape)


_generators = observer(randomness.global_states)


@observer
def _states_if_unused(step: Any) -> list[tuple[Any, set[int | None]]]:
    """Returns the step's own generators, each with the states that it may be left in if nothing is random."""
    found: list[tuple[Any, set[int | None]]] = []
    for value in getattr(step, "__dict__", {}).values():
        if (state := randomness.generator_state(value)) is not None:
            found.append((value, {state}))
            if getattr(step, "p", 0) == 1 and hasattr(
                value, "random"
            ):  # albumentations still tosses its coin
                (twin := copy.deepcopy(value)).random()
                found[-1][1].add(randomness.generator_state(twin))
    return found


class _Timed:
    _facts: TransformStep

    def __init__(self, path: str, step: Any, pairing: Pairing) -> None:
        name = getattr(step, "__name__", None) or getattr(
            getattr(step, "func", None), "__name__", type(step).__name__
        )
        site = definition_site(step) or definition_site(getattr(step, "forward", None) or type(step).__call__)
        facts = TransformStep(
            path=path, name=str(name), site=site, nanoseconds=0, takes=None, gives=None, draws=False
        )
        vars(self).update(_step=step, _facts=facts, _pairing=pairing)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._step)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._step, name)

    def __eq__(self, other: object) -> bool:
        return bool(self._step == other)

    def __hash__(self) -> int:
        return hash(self._step)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([self._step], 0)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._step, name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._pairing.before(self._step, args)
        is_first = not self._facts["nanoseconds"]
        before = _generators() if is_first else None
        unused = _states_if_unused(self._step) if is_first else None
        began = perf_counter_ns()
        result = self._step(*args, **kwargs)
        self._facts["nanoseconds"] += perf_counter_ns() - began
        if is_first:
            self._facts["draws"] = before != _generators() or any(
                randomness.generator_state(generator) not in states for generator, states in unused or ()
            )
            with contextlib.suppress(Exception):
                self._facts.update({"takes": _shape([*args, *kwargs.values()]), "gives": _shape(result)})
        return result


def _steps_in(value: Any) -> dict[str, Any]:
    """The object's own lists of callables, by attribute name."""
    found = {}
    for name, member in list(getattr(value, "__dict__", {}).items()):
        is_sequence = name == "_modules" and type(value).__name__ == "Sequential"
        items = list(member.values()) if is_sequence else member if type(member) in (list, tuple) else ()
        if 0 < len(items) <= _MAX_STEPS and all(
            callable(item) and not isinstance(item, type) for item in items
        ):
            found[name] = member
    return found


def _stand_ins(path: str, steps: Any, timed: list[_Timed], pairing: Pairing) -> Any:
    def stand_in(key: Any, step: Any) -> Any:
        if _steps_in(step) or hasattr(type(step), "__len__"):
            return step  # its own steps are timed, or it is more than a step
        timed.append(_Timed(f"{path}[{key}]", step, pairing))
        return timed[-1]

    if isinstance(steps, dict):
        return type(steps)((key, stand_in(key, step)) for key, step in steps.items())
    return type(steps)(stand_in(key, step) for key, step in enumerate(steps))


@observer
def _swap_in(dataset: Any, timed: list[_Timed], swapped: list[Any], pairing: Pairing) -> None:
    for path, value in list(graph.walk({type(dataset).__name__: dataset})):
        for name, steps in ({} if isinstance(value, graph.SCALARS) else _steps_in(value)).items():
            vars(value)[name] = replacement = _stand_ins(f"{path}.{name}", steps, timed, pairing)
            swapped.append((vars(value), name, steps, replacement))


@contextlib.contextmanager
def timed_steps(dataset: Any, pass_id: int) -> Iterator[None]:
    timed: list[_Timed] = []
    swapped: list[tuple[Any, ...]] = []
    pairing = Pairing()
    _swap_in(dataset, timed, swapped, pairing)
    began = perf_counter_ns()
    try:
        yield
    finally:
        spent = perf_counter_ns() - began
        for attributes, name, steps, replacement in swapped:
            if attributes.get(name) is replacement:
                attributes[name] = steps
        steps = [step._facts for step in timed if step._facts["nanoseconds"]]
        recorder.emit(
            events.Transforms(pass_id=pass_id, nanoseconds=spent, steps=steps, unpaired=pairing.unpaired)
        )
