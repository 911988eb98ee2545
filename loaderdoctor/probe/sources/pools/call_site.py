"""One line of the user's that sends tasks to a pool."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ...audit import task_audit
from ...core.recorder import observer, recorder
from ...core.sites import definition_site
from ...inspect import signatures
from ...protocol import events
from ...protocol.parts import Site
from ...protocol.plan import AUDIT, DIAGNOSE, TIME
from ...script import script_text
from . import transfers
from .arguments import Arguments
from .pool import Pool
from .tasks import Task

if TYPE_CHECKING:
    from ...context import Probe


class CallSite:
    """It has one pass, which goes on when the script builds its pool anew."""

    def __init__(self, probe: Probe, pool: Pool, site: Site, function: Any) -> None:
        self.pid = os.getpid()
        self._watcher, self._mode = probe.watcher, probe.plan.mode
        self._sends = 0
        self._took_last = False
        base = signatures.unwrap(function)[0]
        loop = self._watcher.loop_for(pool.known, site)
        seen = pool.known.seen(pool.settings)
        seen.main_guard, seen.has_worker_init = script_text.has_main_guard(), pool.has_initializer
        recorder.emit(seen)
        self.current = self._watcher.begin_pass(loop, None)
        self.tag = self.pid, self.current.id
        name = signatures.name_of(base)
        recorder.emit(events.TaskSeen(id=self.current.id, name=name, fetch=definition_site(base)))
        loop.chosen |= name in (probe.plan.tasks or ())[:1]  # a patch may have changed the line's text
        is_audited = self._mode == AUDIT and bool(probe.plan.tasks)
        self._audit = task_audit.CallerAudit() if is_audited else None
        self.arguments = None
        if self._mode == DIAGNOSE or self._audit:
            self.arguments = Arguments(self.current.id)
            self._watcher.at_finish.append(self.arguments.record)
            if pool.settings["executor"] == "process" and pool.known.kind.name == "pool":
                transfers.watch_pickling(self.tag, self.arguments)
        self.enter()
        self._watcher.leave()
        self.current.entered -= pool.took
        self._watcher.started(self.current, pool.settings, [])

    def task(self, function: Any) -> Any:
        """What to send in place of `function`. A timed trial wraps only its first task, to see a worker."""
        self.note(function)
        if self._mode == DIAGNOSE or self._audit or (self._mode == TIME and not self._sends):
            return Task(function, self.tag)
        return function

    @observer
    def note(self, function: Any, arguments: dict[str, Any] | None = None) -> None:
        if self._audit is not None:
            self._audit.before_send(function, arguments)

    def sending(self) -> None:
        self._sends += 1
        self.current.loop.waves += self._took_last
        self._took_last = False

    def enter(self) -> None:
        # A pool that prepares a dataset may rightly be silent for long.
        self.current.may_hang = self.current.loop.trains or self.current.loop.chosen
        self._watcher.enter(self.current)

    def record(self, kind: int, sent: int, taken: int | None, value: Any) -> None:
        if taken:
            self._took_last = True
            self._watcher.after_batch(self.current, value if self.current.batches == 0 else None, taken)
        else:
            self._watcher.record(self.current, kind, sent)
