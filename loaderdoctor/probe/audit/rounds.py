"""Leads a rehearsal through two short rounds of every loader, and then stops it.

Passes end after a fixed number of batches, so that two runs, and all their ranks, take the same steps.
"""

from __future__ import annotations

import math
import time
import traceback
import weakref
from collections import Counter, deque
from typing import Any, Callable

from ..core.recorder import is_touched, observer, recorder
from ..inspect.loaders import behind_helpers, dataset_name
from ..protocol import events
from ..protocol.folder import RANKS_FILE
from ..protocol.parts import Site
from ..script import later_loaders, schedule, scopes
from ..values.sizes import byte_size
from ..watch.loops import KnownLoader, Pass
from ..watch.settling import expects_later_loop
from ..watch.watcher import Watcher
from .batches import Audit

_ROUNDS = 2
_MOST_PASSES = 12
_MOST_PLAYED = 4


class Rounds:
    def __init__(self, watcher: Watcher, audit: Audit) -> None:
        self._watcher = watcher
        self.audit = audit
        self._plan = watcher.plan
        self._loaders: dict[str, weakref.ref[Any]] = {}
        self._passes: Counter[str] = Counter()
        self._batches: Counter[str] = Counter()
        self._awaited = set(self._plan.awaited or ())
        self._endless: set[str] = set()  # streams whose end was not in reach
        self._only_passes: set[int] = set()
        self._last: dict[int, Any] = {}  # the last batch of a pass, until the loop is handed it
        self._stops_at: dict[int, int] = {}  # by pass: the batch after which the run ends
        self._played = 0
        self._owes_a_round = False
        self._began = self._hurries_until = 0.0
        self._built: set[tuple[str, int]] = set()
        self._later: list[tuple[Site, int]] | None = None  # loaders that are still to be built

    def note_loader(self, known: KnownLoader, loader: Any) -> None:
        """Not the probe's own copy of it, which comes later."""
        earlier = self._loaders.get(known.key)
        if earlier is None or earlier() is None:
            self._loaders[known.key] = weakref.ref(loader)
        if known.created:
            self._built.add((known.created["file"], known.created["line"]))
        if self._later:
            self._note_later(self._later)

    def _note_later(self, calls: list[tuple[Site, int]]) -> None:
        self._later = [
            (site, end)
            for site, end in calls
            if not any(file == site["file"] and site["line"] <= line <= end for file, line in self._built)
        ]
        recorder.emit(events.LaterLoaders(sites=[site for site, _ in self._later]))

    def _hurries_on(self) -> bool:
        """To a loader that is built after the last epoch, in passes of one batch."""
        if self._later and self._watcher.tour.may_cut() and not is_touched(RANKS_FILE):
            self._hurries_until = self._hurries_until or time.monotonic() + self._plan.linger_seconds
        return time.monotonic() < self._hurries_until

    def before_pass(self, known: KnownLoader, shadow: Any) -> None:
        self._began = self._began or time.monotonic()
        if not self.audit.is_playing and self._is_over(known.key):
            self._play_unreached()
            if not self._owes_a_round and not self._hurries_on():
                self._watcher.stop(None, None)
            self._owes_a_round = False
        self._passes[known.key] += 1
        self._awaited -= {known.dataset, dataset_name(behind_helpers(shadow.dataset))}
        self.audit.pin(known.key, shadow)

    def _is_over(self, key: str) -> bool:
        passes = self._passes[key]
        if passes < _ROUNDS or (self._batches[key] < self._plan.batches and passes < _MOST_PASSES):
            return False
        if time.monotonic() - self._began > 2 * self._plan.linger_seconds:
            return True
        training = [loop for loop in self._watcher.loops.values() if loop.trains]
        if self._awaited or (not training and expects_later_loop(False) and passes < _MOST_PASSES):
            return False
        others = [loop for loop in training if loop.loader.key != key]
        is_behind = any(loop.is_under_way and self._passes[loop.loader.key] <= _ROUNDS for loop in others)
        return not is_behind and (len(others) < len(training) or not training)

    def after_batch(self, current: Pass, iterator: Any, batch: Any, take: Callable[[Any], object]) -> Any:
        """Returns the batch for the loop. `take` gets one from the iterator without the script's asking."""
        self.audit.after_batch(current, batch, self._watcher.steps)
        key, plan = current.loop.loader.key, self._plan
        self._batches[key] += 1
        if self.audit.is_last_next(current):
            self._take_last(current, lambda: take(iterator))
        if current.batches == 1 and not self._hurries_until:
            self._look_around(current)
        if self._hurries_until and self._passes[key] > _ROUNDS and (current.length or iterator._dataset_kind):
            self._watcher.cut(current)
            return batch
        if current.batches < plan.batches or (current.length or 1e9) <= self.audit.most_batches:
            return batch
        is_stream = bool(iterator._dataset_kind)
        can_end = (is_stream or current.length is not None) and self._watcher.tour.may_cut()
        if can_end or self.audit.is_playing:
            current.is_drained = is_stream and self._drain(current, iterator, take)
            self._watcher.cut(current)
            return self._last_or(batch, current)
        if current.id not in self._stops_at and not self._ends_in_time(current):
            # A loop that reads ahead steps on the last batch only after it has taken some more.
            self._stops_at[current.id] = current.batches + (current.id in self._last) * plan.batches // 2
            batch = self._last_or(batch, current)
        if current.batches >= self._stops_at.get(current.id, math.inf):
            self._play_the_rest(current)
            self._watcher.stop(current, iterator)
        return batch

    def _last_or(self, batch: Any, current: Pass) -> Any:
        """The last batch is often shorter, and the loop's own step must be seen to bear that."""
        last = self._last.pop(current.id, None)
        if last is None or self.audit.is_playing:
            return batch
        recorder.emit(events.HandedLast(id=current.id))
        recorder.flush()
        return last

    @observer
    def _look_around(self, current: Pass) -> None:
        places = scopes.loops_in_progress()
        if sum(map(_loop_count, places)) == 1 or schedule.is_the_last_epoch():
            self._only_passes.add(current.id)
        if self._later is None:
            self._note_later(later_loaders.find(places, only_sharers=not self._plan.is_of_an_edit))

    def _take_last(self, current: Pass, take: Callable[[], object]) -> None:
        try:
            last = take()
        except Exception:  # the script's own error, which it would have met later
            recorder.emit(events.PlayFailed(key=current.loop.loader.key, error=traceback.format_exc()))
        else:
            self._hold(current, last)

    def _hold(self, current: Pass, last: Any) -> None:
        self.audit.note_last(current, last)
        if self._plan.hands_last:
            self._last[current.id] = last

    def _drain(self, current: Pass, iterator: Any, take: Callable[[Any], object]) -> bool:
        """Workers share a stream out in another order, so only its whole can be compared."""
        key, deadline = current.loop.loader.key, time.monotonic() + self._plan.stream_seconds
        latest: deque[object] = deque(maxlen=max(1, iterator._num_workers))  # each worker has its own last
        try:
            while key not in self._endless and time.monotonic() < deadline:
                latest.append(take(iterator))
        except StopIteration:
            if latest:
                self._hold(current, min(reversed(latest), key=byte_size))
            return True
        except Exception:
            recorder.emit(events.PlayFailed(key=key, error=traceback.format_exc()))
        self._endless.add(key)
        return False

    def _ends_in_time(self, current: Pass) -> bool:
        window, plan = current.loop.window, self._plan
        if window is None or current.length is None:
            return window is not None and window.now - current.began / 1e9 < plan.stream_seconds
        is_last = self._passes[current.loop.loader.key] >= _ROUNDS
        to_go = window.time_for(current.length - current.batches)
        return to_go < (plan.window_seconds if is_last else plan.linger_seconds)

    def after_pass(self, current: Pass) -> None:
        self._last.pop(current.id, None)
        self.audit.end_pass(current, is_whole=current.is_drained or not current.is_cut)
        is_last = self._passes[current.loop.loader.key] == _ROUNDS or current.id in self._only_passes
        if is_last and current.loop.trains and current.is_cut and not self.audit.is_playing:
            self._play_unreached()
        key = current.loop.loader.key
        owes_a_pass = (self._plan.repeats and self._passes[key] < _ROUNDS) or self.audit.owes_last(key)
        if is_last and owes_a_pass and not self.audit.is_playing:
            self._play(key)

    def _play_the_rest(self, current: Pass) -> None:
        """Where the script cannot be led to its next round, the probe takes that round itself."""
        self._play_unreached()
        key = current.loop.loader.key
        is_again = self._passes[key] < _ROUNDS and (self._plan.repeats or current.id not in self._only_passes)
        if (is_again or self.audit.owes_last(key)) and current.length is not None:
            self._play(key)

    def _play_unreached(self) -> None:
        """A shared flag reaches them too, and the next round must show what they leave behind."""
        for key in [key for key in self._loaders if not self._passes[key] or self._was_only_tried(key)]:
            self._owes_a_round |= self._play(key)

    def _was_only_tried(self, key: str) -> bool:
        """A framework may try a few validation batches first, and skip validation after a cut epoch."""
        loops = [loop for loop in self._watcher.loops.values() if loop.loader.key == key]
        is_left = all(loop.is_under_way and not (loop.trains or loop.takes_with_gradients) for loop in loops)
        return is_left and self._passes[key] == 1 and self._batches[key] < self._plan.batches // 2

    def _play(self, key: str) -> bool:
        loader = self._loaders[key]() if key in self._loaders else None
        if loader is None or self._played >= _MOST_PLAYED or is_touched(RANKS_FILE):
            return False
        self._played += 1
        self.audit.is_playing = True
        try:
            for _ in loader:
                pass
        except Exception:
            recorder.emit(events.PlayFailed(key=key, error=traceback.format_exc()))
        finally:
            self.audit.is_playing = False
        return True


def _loop_count(place: scopes.Around) -> int:
    """A framework's own loops are not seen, and count as several."""
    return len(place.of_a_pass) + 2 * len(place.of_the_run)
