"""A key for all that some code reads beside its arguments, which changes when any of that does."""

import operator
import os
import weakref
from collections.abc import Callable, Collection, Hashable
from time import perf_counter

from loaderdoctor.cache.snapshots import Snapshot

_SHARE_OF_THE_TIME = 0.001  # that looking may take
_FREE_SECONDS = 0.005  # of looking, so that a short script is looked at whenever it may have changed
_MOST_REMEMBERED = 1 << 14  # samples, one of which soon comes again in the next pass
_CALLS_BETWEEN_CLOCKS = 64
_MOST_STEPS = 256


class Inputs:
    """Variables, attributes and short lists are compared at each call.

    Arrays and long lists are looked at in each new worker, at each pass, and now and then within one.
    """

    def __init__(self, fill: Callable[[Snapshot], None], tells_twins_apart: bool = False) -> None:
        """`tells_twins_apart` is for code of which several may exist, which differ where nobody looks."""
        self._fill, self._tells_twins_apart = fill, tells_twins_apart
        self._own: set[tuple[int, object]] = set()  # the places that the cached code itself changes
        self._served: set[Hashable] = set()
        self._snapshot = Snapshot(self._own, tells_twins_apart)
        self._key = b""
        self._looked = self._cost = 0.0
        self.forget()
        _all.add(self)

    @property
    def generators(self) -> list[object]:
        return self._snapshot.generators

    def key(self, samples: Collection[Hashable]) -> bytes:
        """`samples` are about to be served. One that was served before shows that a new pass has begun."""
        if self._snapshot.is_all_watched and self._snapshot.is_current():
            return self._key
        served = self._served
        is_new_pass = not served.isdisjoint(samples)
        self._calls_left -= len(samples)
        if is_new_pass or self._calls_left < 0 or not self._snapshot.is_current():
            self._look_if_due(is_new_pass)
        if len(served) < _MOST_REMEMBERED:
            served.update(samples)
        return self._key

    def accept_its_own_changes(self) -> None:
        """The code has just run. What it changed, such as a lazily opened file, is none of its inputs."""
        if not self._snapshot.is_current():
            self._own.update(self._snapshot.changed_places())
            self._look()

    def forget(self) -> None:
        """A new worker may have been forked long after the last look."""
        self._calls_left, self._began, self._spent, self._is_new_pass = 0, perf_counter(), 0.0, True

    def _look_if_due(self, is_new_pass: bool) -> None:
        now, earlier = perf_counter(), self._snapshot.digest
        self._calls_left = _CALLS_BETWEEN_CLOCKS
        self._is_new_pass |= is_new_pass
        if is_new_pass:
            self._served.clear()
        has_time = self._spent < _FREE_SECONDS + _SHARE_OF_THE_TIME * (now - self._began)
        is_due = self._is_new_pass or _SHARE_OF_THE_TIME * (now - self._looked) > self._cost
        if (has_time and is_due) or not self._snapshot.is_current():
            self._look()
            if self._snapshot.digest != earlier:
                self._key = self._snapshot.digest

    def _look(self) -> None:
        began, snapshot = perf_counter(), Snapshot(self._own, self._tells_twins_apart, self._snapshot)
        self._fill(snapshot)
        self._snapshot, self._looked, self._is_new_pass = snapshot.finished(), perf_counter(), False
        self._cost = self._looked - began
        self._spent += self._cost


def _forget_all() -> None:
    for inputs in _all:
        inputs.forget()


_all: weakref.WeakSet[Inputs] = weakref.WeakSet()
os.register_at_fork(after_in_child=_forget_all)
_steps: dict[int, tuple[object, Inputs]] = {}


def inputs_of_step(step: object) -> Inputs:
    """A step is something that is called, such as a transform."""
    if id(step) not in _steps:
        if len(_steps) >= _MOST_STEPS:
            _steps.clear()
        _steps[id(step)] = step, Inputs(operator.methodcaller("add", step), tells_twins_apart=True)
    return _steps[id(step)][1]
