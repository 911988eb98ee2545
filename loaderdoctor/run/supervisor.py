"""Watches a running trial from outside, and decides when it is over."""

import time
from collections.abc import Callable
from typing import Any

import psutil

from loaderdoctor.analysis.recording import Ending, Recording
from loaderdoctor.probe.protocol import DIAGNOSE, Plan
from loaderdoctor.run import machine, tree
from loaderdoctor.run.cgroups import Cgroups, Throttling
from loaderdoctor.run.events import EventReader
from loaderdoctor.run.footprint import Footprint
from loaderdoctor.run.hangs import HangWatch
from loaderdoctor.run.headroom import Headroom, system_gauges
from loaderdoctor.run.sampler import Sampler
from loaderdoctor.run.warden import Channel

_TICK_SECONDS = 0.1
_OTHER_RANKS_SECONDS = 0.5  # they may be blocked in a collective call with the rank that has stopped
_STOPPING_SECONDS = 15  # torch gives each stuck worker 5 s to end


class Supervisor:
    def __init__(
        self, plan: Plan, channel: Channel, warden: psutil.Process, hang_timeout: float, cgroups: Cgroups
    ) -> None:
        self._plan = plan
        self._channel = channel
        self._warden = warden
        self._cgroups = cgroups
        self._hangs = HangWatch(plan.folder, warden, hang_timeout)
        self._headroom = Headroom(system_gauges(cgroups, plan.folder))
        self.reader = EventReader(plan.folder)
        self.recording = Recording()
        self._sampler = Sampler(plan.folder)
        self._footprint = Footprint(self.recording) if plan.mode == DIAGNOSE else None
        self.seen: set[psutil.Process] = set()
        self._phase = "starting the script"
        self._looping: set[int] = set()
        self._done: set[int] = set()
        self._workers: set[int] = set()
        self._end_at: float | None = None
        self._throttling_before: Throttling | None = None
        self._stolen_before: tuple[float, float] | None = None

    def watch(self, deadline: float, alive: Callable[[str], None]) -> None:
        try:
            self._follow(deadline, alive)
        finally:
            self._sampler.finish(self.recording)

    def _follow(self, deadline: float, alive: Callable[[str], None]) -> None:
        ending: Ending | None = None
        while ending is None:
            message = self._channel.receive(_TICK_SECONDS)
            for event in self.reader.poll():
                self._note(event)
            if message is not None or self._channel.closed:
                self.recording.exit_status = (message or {}).get("exit", -9)
                ending = "done" if self._done else "exited"
            else:
                ending = self._reason_to_stop(deadline)
                alive(self._phase)
                if self._footprint and ending is None:
                    self._footprint.sample_if_due()
        self.recording.ending = ending
        self._record_throttling()
        if self._stolen_before is not None:
            began, stolen = self._stolen_before
            self.recording.stolen_share = (machine.stolen_seconds() - stolen) / max(
                1, time.monotonic() - began
            )

    def _note(self, event: dict[str, Any]) -> None:
        kind, now = event["kind"], time.monotonic()
        if self._footprint:
            self._footprint.note(event)
        if kind == "pass":
            self._looping.add(event["pid"])
            self._phase = "loading batches"
            self._stolen_before = self._stolen_before or (now, machine.stolen_seconds())
            self._throttling_before = self._throttling_before or self._cgroups.throttling()
        elif kind == "started":
            self._workers.update(event["workers"])
        elif kind == "settled":
            self._end_at = self._end_at or now + self._plan.linger_seconds + _STOPPING_SECONDS
            self.seen.update(tree.descendants(self._warden))
            if self._footprint:
                self._footprint.sample()
        elif kind == "look":
            self._sampler.start(event["pid"])
        elif kind == "looked":
            self._sampler.stop()
        elif kind == "done":
            self._done.add(event["pid"])
            self._end_at = min(self._end_at or float("inf"), now + _OTHER_RANKS_SECONDS)

    def _reason_to_stop(self, deadline: float) -> Ending | None:
        now = time.monotonic()
        if (self._done and self._done >= self._looping) or (self._end_at and now >= self._end_at):
            return "done"
        if shortage := self._headroom.shortage():
            self.recording.shortage = shortage
            return "memory"
        if not self._done and self._hangs.is_hung(self.reader.bytes_read):
            self.recording.stacks = self._hangs.stuck_stacks(self._workers)
            return "hang"
        if now >= deadline:
            return "done" if self._end_at else "budget"
        return None

    def _record_throttling(self) -> None:
        before, after = self._throttling_before, self._cgroups.throttling()
        if before is not None and after.periods > before.periods:
            throttled = after.throttled_periods - before.throttled_periods
            self.recording.throttled_share = throttled / (after.periods - before.periods)
            self.recording.throttled_seconds = after.seconds - before.seconds
