"""A key for all that some code reads beside its arguments, which changes when any of that does."""

import operator
import os
from collections.abc import Callable, Hashable
from time import perf_counter

from loaderdoctor.cache.snapshots import Snapshot

_SHARE_OF_THE_TIME = 0.002  # that looking may take
_FREE_SECONDS = 0.02  # of looking, so that a short script is looked at whenever it may have changed
_MOST_REMEMBERED = 1 << 14  # samples, one of which soon comes again in the next pass
_MOST_STEPS = 256


class Inputs:
    """Variables, attributes and short lists are compared for each sample, which takes about a microsecond.

    Arrays and long lists are looked at in each new worker, at each pass, and now and then within one.
    """

    def __init__(self, fill: Callable[[Snapshot], None], tells_twins_apart: bool = False) -> None:
        """`tells_twins_apart` is for code of which several may exist, which differ where nobody looks."""
        self._fill, self._tells_twins_apart = fill, tells_twins_apart
        self._own: set[tuple[int, object]] = set()  # the places that the cached code itself changes
        self._served: set[Hashable] = set()
        self._snapshot = Snapshot(self._own, tells_twins_apart)
        self._key = b""
        self._process = 0
        self._began = self._looked = self._spent = self._cost = 0.0
        self._is_new_pass = False

    @property
    def generators(self) -> list[object]:
        return self._snapshot.generators

    def key(self, sample: Hashable) -> bytes:
        self._is_new_pass |= sample in self._served
        if self._process != os.getpid() or not self._snapshot.is_current() or self._is_due():
            earlier = self._snapshot.digest
            self._look()
            if self._snapshot.digest != earlier:
                self._key = self._snapshot.digest
        if len(self._served) < _MOST_REMEMBERED:
            self._served.add(sample)
        return self._key

    def accept_its_own_changes(self) -> None:
        """The code has just run. What it changed, such as a lazily opened file, is none of its inputs."""
        if not self._snapshot.is_current():
            self._own.update(self._snapshot.changed_places())
            self._look()

    def _is_due(self) -> bool:
        now = perf_counter()
        has_time = self._spent < _FREE_SECONDS + _SHARE_OF_THE_TIME * (now - self._began)
        return has_time and (self._is_new_pass or _SHARE_OF_THE_TIME * (now - self._looked) > self._cost)

    def _look(self) -> None:
        began, snapshot = perf_counter(), Snapshot(self._own, self._tells_twins_apart, self._snapshot)
        if self._process != os.getpid():
            self._process, self._began, self._spent = os.getpid(), began, 0
        self._fill(snapshot)
        self._snapshot, self._looked = snapshot.finished(), perf_counter()
        self._cost = self._looked - began
        self._spent += self._cost
        if self._is_new_pass:
            self._served, self._is_new_pass = set(), False


_steps: dict[int, tuple[object, Inputs]] = {}


def inputs_of_step(step: object) -> Inputs:
    """A step is something that is called, such as a transform."""
    if id(step) not in _steps:
        if len(_steps) >= _MOST_STEPS:
            _steps.clear()
        _steps[id(step)] = step, Inputs(operator.methodcaller("add", step), tells_twins_apart=True)
    return _steps[id(step)][1]
