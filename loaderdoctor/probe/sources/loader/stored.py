"""Sees whether a loader's batches are stored as they come, as by itertools.cycle or list()."""

from __future__ import annotations

import weakref
from typing import Any

from ...core.recorder import observer, recorder
from ...inspect import randomness, state
from ...inspect.holders import content_size
from ...protocol import events
from ...script import scopes, storing
from ...values.fingerprint import leaves
from ...watch.loops import Pass

_MOST_PASSES = 8
_JUDGED_AT = 4  # batches. The second is then in none of the loop's own variables.


class _FirstPass:
    def __init__(self, loader: Any) -> None:
        self.loader = weakref.ref(loader)
        self.parts: list[weakref.ref[Any]] = []
        self.size = 0
        self.generators: dict[str, int] = {}  # just before the second fetch
        self.drew: list[str] = []
        self.collected = storing.collecting_line()


class StoredBatches:
    """It looks only at the first few batches of each loop."""

    def __init__(self) -> None:
        self.watched: dict[int, _FirstPass] = {}  # by pass
        self._loops: set[str] = set()

    @observer
    def begin_pass(self, current: Pass, loader: Any) -> None:
        if current.loop.key not in self._loops and len(self._loops) < _MOST_PASSES:
            self._loops.add(current.loop.key)
            self.watched[current.id] = _FirstPass(loader)

    @observer
    def before_batch(self, current: Pass) -> None:
        """Around the second fetch, since the sampler draws in the first. Workers report their own draws."""
        if current.batches == 1 and not current.in_processes:
            self.watched[current.id].generators = _generators(self.watched[current.id])

    @observer
    def after_batch(self, current: Pass, batch: Any) -> None:
        seen = self.watched[current.id]
        if current.batches == 2:  # a script may keep the first, to show it
            arrays = (
                leaf for leaf in leaves(batch) if hasattr(leaf, "ndim") and type(leaf).__weakrefoffset__
            )
            largest = max(arrays, key=content_size, default=None)
            seen.parts, seen.size = [] if largest is None else [weakref.ref(largest)], content_size(batch)
        if current.batches == 2 and seen.generators:
            seen.drew = [
                path for path, now in _generators(seen).items() if seen.generators.get(path, now) != now
            ]
        if current.batches >= min(_JUDGED_AT, max(2, current.length or _JUDGED_AT)):
            del self.watched[current.id]
            _judge(current, seen)


def _generators(seen: _FirstPass) -> dict[str, int]:
    loader = seen.loader()
    own = {}
    if loader is not None and (seen.collected or storing.may_cycle()):
        own = state.summarise(loader.dataset, loader.collate_fn)["generators"]
    return {**own, **randomness.global_states()}


def _judge(current: Pass, seen: _FirstPass) -> None:
    part = seen.parts[0]() if seen.parts else None
    found = events.Stored(loop=current.loop.key, size=seen.size, drew=seen.drew)
    if part is not None and storing.may_cycle() and storing.is_in_a_cycle(part):
        found.by_cycle, found.site = True, storing.cycling_line(current.loop.site)
    else:
        store = seen.collected or storing.appending_line(scopes.loops_in_progress())
        if store is None or (part is None and not store.moves):
            return
        found.site, found.name = store.site, store.name
        found.is_gone_through_again = storing.is_gone_through_again(store)
        found.is_reshuffled = storing.is_reshuffled(store)
    recorder.emit(found)
