"""Watches a running trial from outside, and decides when it is over."""

import math
import time
from collections.abc import Callable

import psutil

from loaderdoctor.measure.recording import Ending, Recording
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import AUDIT, DIAGNOSE, SURVEY, Plan
from loaderdoctor.system import positions
from loaderdoctor.system.cgroups import Cgroups
from loaderdoctor.system.event_files import EventReader
from loaderdoctor.system.footprint import Footprint
from loaderdoctor.system.hangs import Cast, HangWatch
from loaderdoctor.system.headroom import Headroom, system_gauges
from loaderdoctor.system.sampler import Sampler
from loaderdoctor.system.surroundings import Surroundings
from loaderdoctor.system.tree import Tree
from loaderdoctor.system.unwatched import UnwatchedPythons
from loaderdoctor.system.warden import Channel

_TICK_SECONDS = 0.05
_OTHER_RANKS_SECONDS = 0.5  # they may be blocked in a collective call with the rank that has stopped
_TOUR_SECONDS = 3  # for the probe to end even a short tour by itself
_STOPPING_SECONDS = 15  # torch gives each stuck worker 5 s to end
_SHORTEST_HANG_SECONDS = 10  # where the budget ends before --hang-timeout does


class Supervisor:
    def __init__(
        self, plan: Plan, channel: Channel, warden: psutil.Process, hang_timeout: float, cgroups: Cgroups
    ) -> None:
        self.started_with = plan
        self._channel = channel
        self.trial = Tree(warden, plan.folder)
        self._cgroups = cgroups
        self._cast = Cast()
        self._hang_timeout = hang_timeout
        self._hangs = HangWatch(plan.folder, self.trial, self._cast, hang_timeout)
        self._unwatched = UnwatchedPythons(plan.folder, self.trial)
        self._headroom = Headroom(system_gauges(cgroups, plan.folder))
        self.reader = EventReader(plan.folder)
        self.seen: set[psutil.Process] = set()
        self.has_exited = False
        self.loop_began = float("inf")  # nanoseconds
        self._phase = "starting the script"
        self._looping: set[int] = set()
        self.can_survey: set[str] = set()  # the keys of the loaders for which a spare waits
        self._lasting: list[events.Event] = []
        self.turn_to(plan)

    def turn_to(self, plan: Plan) -> None:
        self.plan = plan
        self.recording = Recording(list(self._lasting))
        self._sampler = Sampler(plan.folder)
        self._footprint = Footprint(self.recording) if plan.mode == DIAGNOSE else None
        self._done: dict[int, events.Done] = {}
        self._end_at: float | None = None
        self._is_touring = False
        self._surroundings: Surroundings | None = None
        if plan.mode == SURVEY:
            self.can_survey.discard(plan.loader or "")

    @property
    def all_are_done(self) -> bool:
        return bool(self._done) and (self.plan.mode == SURVEY or self._done.keys() >= self._looping)

    @property
    def goes_on(self) -> bool:
        """Whether the script waits for another plan."""
        is_whole = self.recording.ending == "done" and self.all_are_done and not self.has_exited
        return is_whole and all(done.goes_on for done in self._done.values())

    def watch(self, deadline: float, alive: Callable[[str], None]) -> None:
        plan, timeout = self.plan, self._hang_timeout
        if plan is not self.started_with:  # Workers may hang for what an earlier plan left in the process.
            timeout = min(timeout, plan.stall_seconds or timeout)
        # A first run that the budget ends must still say where the script stood.
        self._hangs.begin(deadline - time.monotonic() if plan.mode == DIAGNOSE else math.inf, timeout)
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
                self.has_exited = True
            else:
                ending = self._reason_to_stop(deadline)
                alive(self._phase)
                if self._footprint and ending is None:
                    self._footprint.sample_if_due()
        self.recording.ending, self.recording.unwatched = ending, self._unwatched.reason
        self.recording.positions = positions.read(self.plan.folder)
        if self._surroundings is not None:
            self._surroundings.record(self.recording)

    def _note(self, event: events.Event) -> None:
        now = time.monotonic()
        if self._footprint:
            self._footprint.note(event)
        if isinstance(event, events.Lasting):
            self._lasting.append(event)
        elif isinstance(event, events.Spare):
            self._cast.spares.add(event.pid)
            self.can_survey.add(event.key)
        elif isinstance(event, events.Hello):
            self._cast.started.add(event.pid)
            self.trial.adopt(event.pid)
        elif isinstance(event, events.Rank):
            self._cast.ranks[event.pid] = event.rank
        elif isinstance(event, events.PassBegan):
            if not self.plan.live or event.loop == self.plan.loop:
                self._looping.add(event.pid)
            self.loop_began = min(self.loop_began, event.time)
            self._phase = "loading batches"
            if self._is_touring and self.plan.mode == AUDIT and not self._done:
                self._end_at = None
            self._surroundings = self._surroundings or Surroundings(self.trial, self._cgroups)
        elif isinstance(event, events.PassStarted):
            self._cast.workers.update(event.workers)
        elif isinstance(event, events.Settled):
            if not self._done:
                self._end_at = now + self.plan.linger_seconds + _STOPPING_SECONDS
            self.seen.update(self.trial.members())
            if self._footprint:
                self._footprint.sample()
        elif isinstance(event, events.PassCut) and self.plan.mode == AUDIT and not self._done:
            self._is_touring, self._end_at = True, now + self.plan.linger_seconds + _STOPPING_SECONDS
        elif isinstance(event, events.PassCut) and self._end_at and not self._is_touring:
            self._is_touring, self._end_at = True, now + self.plan.linger_seconds + _TOUR_SECONDS
        elif isinstance(event, events.Look):
            self._sampler.start(event.pid)
        elif isinstance(event, events.Looked):
            self._sampler.stop()
        elif isinstance(event, events.Done) and (
            self.plan.mode == SURVEY or event.pid not in self._cast.spares
        ):
            self._done[event.pid] = event
            patience = _STOPPING_SECONDS if self.plan.live else _OTHER_RANKS_SECONDS
            self._end_at = min(self._end_at or float("inf"), now + patience)

    def _reason_to_stop(self, deadline: float) -> Ending | None:
        now = time.monotonic()
        # A script that has been measured, and then stands still, would hang in a real run too.
        # That does not hold once a pass has been cut short, unless another run can tell.
        is_still = self._hangs.still_seconds > 0 and self._hangs.is_sure
        may_be_stuck = is_still and not self._done and (self.plan.mode == AUDIT or not self._is_touring)
        if self.all_are_done or (self._end_at and now >= self._end_at and not may_be_stuck):
            return "done"
        if shortage := self._headroom.shortage():
            self.recording.shortage = shortage
            return "memory"
        if self.loop_began == math.inf and self._unwatched.is_training_unwatched():
            return "unwatched"
        is_hung = not self._done and self._hangs.is_hung(self.reader.bytes_read)
        if is_hung or (
            now >= deadline and may_be_stuck and self._hangs.still_seconds >= _SHORTEST_HANG_SECONDS
        ):
            self._hangs.describe(self.recording)
            return "hang"
        if now < deadline:
            return None
        if self.plan.mode == DIAGNOSE and not self._end_at:
            self._hangs.describe(self.recording)
        return "done" if self._end_at else "budget"
