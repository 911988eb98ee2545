"""All that a kind of loop needs if it makes its batches in the loop's own thread, and has no settings."""

from __future__ import annotations

from typing import Any, Callable

from ..core import clocks
from ..core.recorder import recorder
from ..core.sites import definition_site, site_key, user_site
from ..protocol.marks import READING, marked
from ..protocol.rows import FetchRow
from .loops import KnownLoader, Pass
from .watcher import Watcher

NO_SETTINGS = {"executor": "inline", "num_workers": 0}


class PlainSource:
    """It is known by the user's line that is running as it is built."""

    def __init__(self, watcher: Watcher, kind: str, name: str, call: str, fetch: Any = None) -> None:
        site = user_site()
        self._watcher, self._fetch = watcher, fetch
        self._known = KnownLoader(f"{site_key(site)}:{name}", site, name, None, kind)
        self._known.call = call

    def begin_pass(self, length: int | None) -> Pass:
        loop = self._watcher.loop_for(self._known, self._known.created)
        if loop.current is None:
            seen = self._known.seen(NO_SETTINGS)
            seen.fetch = definition_site(self._fetch)
            recorder.emit(seen)
        current = self._watcher.begin_pass(loop, length)
        current.may_hang = False  # it may be waiting for a simulator or a person
        return current

    @marked(READING)
    def start(self, current: Pass, function: Callable[..., Any], /, *args: Any) -> Any:
        """Times the call that opens a pass, as `iter` does."""
        self._watcher.enter(current)
        try:
            value = function(*args)
        finally:
            self._watcher.leave()
        self._watcher.started(current, NO_SETTINGS, [])
        return value

    @marked(READING)
    def take(self, current: Pass, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Times a call that gives a batch. StopIteration ends the pass."""
        self._watcher.enter(current)
        try:
            began = clocks.stamp()
            batch = function(*args, **kwargs)
        except StopIteration:
            self._watcher.after_end(current)
            raise
        finally:
            self._watcher.leave()
        recorder.queue_of(FetchRow).append(FetchRow(current.id, began.wall, *clocks.stamp().since(began)))
        self._watcher.after_batch(current, batch)
        return batch
