"""The caller's side of a pool. Each line of the user's that sends it tasks is a loop of its own."""

from __future__ import annotations

import _thread
import os
import sys
import weakref
from collections.abc import Iterator
from time import perf_counter_ns
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

from ...core.recorder import Fuse, recorder
from ...core.sharding import worker_info
from ...core.sites import site_key, site_of, stack
from ...protocol import events
from ...protocol.marks import OWN_WORK, is_machinery, is_user_file, marked
from ...protocol.parts import Site
from ...protocol.plan import APPLY, Plan
from ...protocol.rows import CALL_ITER, CALL_SEND, CALL_WAIT
from ...watch.loops import KnownLoader
from ...watch.stopping import PhaseOver
from . import phases
from .pool import Pool, Renewal

if TYPE_CHECKING:
    from ...context import Probe
    from .call_site import CallSite

SITE_ATTRIBUTE = "_loaderdoctor_site"
RESULTS_ATTRIBUTE = "_loaderdoctor_results"
_POOL_ATTRIBUTE = "_loaderdoctor_pool"
_RECORDING = Fuse()  # one for both ends of a call: a call that is entered and never left looks like a hang


class Callers:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.watches = probe.plan.mode != APPLY
        self.busy = False  # inside a call that is being recorded, or a pool's constructor
        self._pools: dict[tuple[int, str], Pool] = {}
        self._sites: dict[tuple[Pool, object], CallSite] = {}  # by a line's place, and by its text
        self._last_sites: dict[Pool | None, CallSite] = {}
        self._renewing: Pool | None = None
        self._is_leaving = False

    @property
    def plan(self) -> Plan:
        return self.probe.plan

    def _wind_up(self) -> bool:
        if not (self._is_leaving and phases.can_go_on(self.probe, list(self._pools.values()))):
            return False
        self.probe.tuning.undo()
        return True

    def _enter_next_phase(self) -> None:
        earlier, plan = self.plan, self.probe.plans.take()
        self.probe.enter(plan)
        self._sites.clear()
        self._last_sites.clear()
        for pool in list(self._pools.values()):
            if pool.known.key in (earlier.loader, plan.loader):
                self._renewing = pool
                try:
                    phases.renew(pool)
                finally:
                    self._renewing = None

    def is_the_loop(self) -> bool:
        """A pool inside a fetch or another call is part of that, and a background thread is not the loop."""
        threading = sys.modules["threading"]
        if self.busy or _thread.get_ident() != threading.main_thread().ident or worker_info() is not None:
            return False
        inside = self.probe.watcher.inside if self.watches else None
        return inside is None or inside.loop.loader.kind.wraps_others

    def pool_at(self, site: Site, call: str, kind: str = "pool") -> Pool:

        key = f"{site_key(site)}:{call}"
        if self.plan.stays and not self._pools:
            self.probe.watcher.wind_ups.append(self._wind_up)
        if (os.getpid(), key) not in self._pools:
            known = KnownLoader(key, site, call, None, kind)
            known.call = call
            self._pools[os.getpid(), key] = Pool(known)
        return self._pools[os.getpid(), key]

    @marked(OWN_WORK)
    def build(
        self, instance: Any, construct: Callable[[Pool | None, bool], None], renewal: Renewal | None
    ) -> None:
        """`construct` is given the user's pool, or None for a library's, and whether it is the tuned one."""
        frame = next((frame for frame in stack() if not is_machinery(frame.f_code.co_filename)), None)
        if self._renewing is not None and not self.busy:
            pool = self._renewing
        elif frame is not None and is_user_file(frame.f_code.co_filename) and self.is_the_loop():
            pool = self.pool_at(site_of(frame), type(instance).__name__)
        else:
            construct(None, False)
            return
        pool.latest = renewal and (weakref.ref(instance), type(instance), renewal)
        tuned, began = self.probe.tuning.claims(pool.known.key), perf_counter_ns()
        pool.plan = self.plan if tuned else self.plan._replace(settings={})
        tuned |= bool(self.plan.tasks)  # its initializer is audited
        vars(instance)[_POOL_ATTRIBUTE] = pool
        self.call(self._last_sites.get(pool), CALL_ITER, construct, pool, tuned)
        pool.took = perf_counter_ns() - began

    @marked(OWN_WORK)
    def site_for(self, instance: Any, function: Any, frame: FrameType) -> CallSite | None:
        """`frame` made the call. A library that is handed a pool, or has its own, is not the user's loop."""
        pool = instance if isinstance(instance, Pool) else getattr(instance, _POOL_ATTRIBUTE, None)
        if pool is None or not self.watches or not is_user_file(frame.f_code.co_filename):
            return None
        if not self.is_the_loop():
            return None
        place = pool, (frame.f_code, frame.f_lineno)
        if place not in self._sites:
            self._sites[place] = self._site_at(pool, site_of(frame), function)
        site = self._last_sites[pool] = self._sites[place]
        return site

    def _site_at(self, pool: Pool, line: Site, function: Any) -> CallSite:
        """Lines that read alike are one loop, as when the first task is sent ahead of it."""

        from .call_site import CallSite

        key = pool, site_key(line)
        if key in self._sites:
            recorder.emit(events.GoesOnAt(loop=self._sites[key].current.loop.key, site=line))
        else:
            self._sites[key] = CallSite(self.probe, pool, line, function)
        return self._sites[key]

    def call(self, site: CallSite | None, kind: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Time in the pool that yields no result."""
        return self.take(site, lambda _: None, function, *args, _kind=kind, **kwargs)

    def send(self, site: CallSite, count: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.take(site, lambda _: None, function, *args, _kind=CALL_SEND, _sent=count, **kwargs)

    @marked(OWN_WORK)
    def take(
        self,
        site: CallSite | None,
        results_in: Callable[[Any], int | None],
        function: Any,
        /,
        *args: Any,
        _kind: int = CALL_WAIT,
        _sent: int = 0,
        **kwargs: Any,
    ) -> Any:
        """Records the call, with the number of results that `results_in` finds in its value.

        It raises only what `function` does, since the script also gets here from outside any hook.
        """
        is_recorded = site is not None and self._enter(site, _kind)
        if not is_recorded and _kind != CALL_ITER:
            return function(*args, **kwargs)
        value, has_returned, self.busy = None, False, True
        try:
            value, has_returned = function(*args, **kwargs), True
            return value
        finally:
            self.busy = False
            if site is not None and is_recorded:
                self._is_leaving = has_returned
                try:
                    self._leave(site, _kind, _sent, results_in if has_returned else None, value)
                except PhaseOver:
                    self._enter_next_phase()
                finally:
                    self._is_leaving = False

    @_RECORDING.observer
    def _enter(self, site: CallSite, kind: int) -> bool:
        if site.pid != os.getpid() or not self.is_the_loop():
            return False
        if kind == CALL_SEND:
            site.sending()
        site.enter()
        return True

    @_RECORDING.observer
    def _leave(
        self, site: CallSite, kind: int, sent: int, results_in: Callable[[Any], int | None] | None, value: Any
    ) -> None:
        self.probe.watcher.leave()
        site.record(kind, sent, results_in(value) if results_in else None, value)

    def close(self, original: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        pool = getattr(instance, _POOL_ATTRIBUTE, None)
        return self.call(self._last_sites.get(pool), CALL_WAIT, original, instance, *args, **kwargs)

    def results(self, site: CallSite, iterator: Iterator[Any]) -> Iterator[Any]:
        return _Results(self, site, iterator)


class _Results:
    def __init__(self, callers: Callers, site: CallSite, iterator: Any) -> None:
        self._callers, self._site, self._iterator = callers, site, iterator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __iter__(self) -> _Results:
        return self

    def __next__(self) -> Any:
        return self._callers.take(self._site, one, next, self._iterator)

    def next(self, timeout: float | None = None) -> Any:
        return self._callers.take(self._site, one, self._iterator.next, timeout)


def one(_: Any) -> int:
    return 1


def claim(promise: Any) -> int:
    """How many results a finished future holds that the loop has not been handed yet."""
    count: int = vars(promise).pop(RESULTS_ATTRIBUTE, 0)
    return count


def tag(promise: Any, site: CallSite, count: int) -> Any:
    vars(promise).update({SITE_ATTRIBUTE: site, RESULTS_ATTRIBUTE: count})
    return promise
