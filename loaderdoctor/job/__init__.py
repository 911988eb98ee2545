"""One sweep or profile in progress: its result so far, its budget, and its way to run the script."""

import contextlib
import copy
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from loaderdoctor import rules
from loaderdoctor.config.options import Config
from loaderdoctor.measure import clusters
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import SURVEY, CacheState, Plan
from loaderdoctor.record.base import locations_in
from loaderdoctor.record.result import GuardReport, Result, Trial
from loaderdoctor.record.secrets.results import mask_result
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.version import Version

OUT_OF_BUDGET = "The budget ran out first. Raise --budget, and add --resume to go on from here."
_LINGER_WINDOWS = 10


class NoMoreRuns(Exception):
    """The script has joined a running Ray cluster."""


class Runner(Protocol):
    def run(
        self, plan: Plan, seconds: float, alive: Callable[[str], None], version: Version | None = None
    ) -> Recording: ...

    def would_start(self, plan: Plan, version: Version | None = None) -> bool: ...

    def close(self) -> None: ...

    def guard_report(self) -> GuardReport: ...


class Progress(Protocol):
    def begin(self, what: str) -> None: ...

    def alive(self, phase: str) -> None: ...

    def end(self, outcome: str) -> None: ...


class Job:
    def __init__(
        self,
        result: Result,
        config: Config,
        runner: Runner,
        progress: Progress,
        store: Callable[[Result], None],
        clock: Callable[[], float] = time.monotonic,
        *,
        budget: float | None = None,
        pick: str | None = None,
        typed: list[str] | None = None,
        sees_the_epochs: bool = True,
    ) -> None:
        """`budget` and `pick` are this job's own, where one command runs several.

        `typed` is the user's own command. Without one there is nothing to patch.
        `sees_the_epochs` is False where a loop of ours stands in for the user's loop over epochs.
        """
        self.typed, self.sees_the_epochs = typed, sees_the_epochs
        self.version: Version | None = None  # that every run is of
        self.cache: CacheState = ""  # of a cure's cache, in timed runs
        self.goes_on = False  # whether further runs may follow the first in the same start
        self.budget = config.budget if budget is None else budget
        self.pick = pick or config.loader
        self.result = result
        self.config = config
        self.progress = progress
        self.runner = runner
        self.once_because: str | None = None
        self.advised: dict[str, Settings] = {}  # the advice so far, for other loaders and pools
        self.as_it_is: list[Trial] = []  # of the tuned loop, timed between the first run and the search
        self._whole = self
        self._keeps_notes = True
        self._kept_back, self._runs = 0.0, 0
        self._store = store
        self._clock = clock
        self._began = clock()
        self._earlier_seconds = result.seconds

    @property
    def seconds_left(self) -> float:
        return self.budget - self._whole._kept_back - (self._clock() - self._began)

    @property
    def runs(self) -> int:
        """How many plans have been carried out."""
        return self._whole._runs

    @contextlib.contextmanager
    def keeping_back(self, seconds: float) -> Iterator[None]:
        """Meanwhile, the budget ends that much earlier."""
        self._whole._kept_back = seconds
        try:
            yield
        finally:
            self.keep_nothing_back()

    def keep_nothing_back(self) -> None:
        self._whole._kept_back = 0

    @property
    def linger_seconds(self) -> float:
        """How long a run may stay for the end of an epoch. Most of a sweep's budget is the search's."""
        share = 1 if self.result.kind == "profile" else 5
        return min(_LINGER_WINDOWS * self.config.window, self.budget / share)

    @property
    def may_cut_passes(self) -> bool:
        """A script that believes an epoch is over saves its model, so nothing that it does may be real."""
        guard = self.runner.guard_report()
        is_open = self.config.allow_write or self.config.allow_network
        return not is_open and guard.level == "kernel" and guard.network != "python"

    @property
    def wants_cures(self) -> bool:
        config = self.config
        return self.whole_result.kind == "sweep" and config.cures and not config.has_axes and bool(self.typed)

    @property
    def others(self) -> dict[str, Settings]:
        """The part of that advice which a trial can apply."""
        loaders = {loader.key for loader in self.whole_result.loaders if loader.traits.has_dataset}
        return {key: settings for key, settings in self.advised.items() if key in loaders}

    @property
    def whole_result(self) -> Result:
        return self._whole.result

    def beside(self, result: Result, keeps_notes: bool = True) -> "Job":
        """For another loop of the same script. It shares this job's budget, runner and stored result."""
        job = copy.copy(self)
        job.result, job._keeps_notes = result, keeps_notes
        return job

    def of_a_fix(self, version: Version, cache: CacheState) -> "Job":
        """For runs of the patched script, which holds the advice for all its loaders."""
        job = copy.copy(self)
        job.version, job.cache, job.advised = version, cache, {}
        return job

    def would_start(self, plan: Plan) -> bool:
        return self.runner.would_start(plan, self.version)

    def run(
        self, what: str, plan: Plan, seconds: float = math.inf, version: Version | None = None
    ) -> Recording:
        if self.once_because:
            raise NoMoreRuns
        result, version = self._whole.result, version or self.version
        self.progress.begin(what)
        self._whole._runs += 1
        plan = plan._replace(stops_short=result.kind == "sweep")
        starts = self.runner.would_start(plan, version)
        result.script_starts += starts
        recording = self.runner.run(plan, min(seconds, self.seconds_left), self.progress.alive, version)
        if not starts and self.seconds_left > 0 and _came_to_nothing(plan, recording, result):
            self.runner.close()
            result.script_starts += 1
            recording = self.runner.run(plan, min(seconds, self.seconds_left), self.progress.alive, version)
        result.script_starts += recording.restarts
        self.result.script_starts = result.script_starts
        for fault in recording.of(events.Fault):
            self.note(
                f"A measurement is missing, because of a fault in loaderdoctor's probe: {fault.message}"
            )
        if reason := clusters.why_run_once(recording):
            self.once_because = self._whole.once_because = reason
            self.note(reason)
        return recording

    def note(self, text: str) -> None:
        if self._keeps_notes and text not in self._whole.result.notes:
            self._whole.result.notes.append(text)

    def save(self) -> None:
        result = self._whole.result
        result.seconds = self._earlier_seconds + self._clock() - self._began
        result.guard = self.runner.guard_report()
        rules.add_findings(result)
        for place in locations_in(result):
            place.file = place.file.removeprefix(os.getcwd() + os.sep)
        mask_result(result)  # so that it compares with a stored one
        self._store(result)


def _came_to_nothing(plan: Plan, recording: Recording, result: Result) -> bool:
    """What goes wrong in a script that earlier plans have used may be their doing. A new start will tell."""
    if plan.mode == SURVEY:
        return not recording.of(events.Surveyed)
    if plan.live:  # Whoever times a candidate knows what to make of a script that ends.
        is_judged = bool(recording.of(events.Warmed)) or bool(recording.of(events.Fault))
        return not plan.holds and (
            recording.ending == "hang" or (recording.ending == "done" and not is_judged)
        )
    if recording.ending == "exited" or recording.has_run_through:
        has_two_passes = len(recording.of(events.PassBegan, loop=plan.loop)) > 1
        is_timed = (
            has_two_passes or recording.of(events.Settled) or _holds_the_whole_run(plan, recording, result)
        )
        return bool(recording.exit_status) or not is_timed
    return recording.ending != "done" or not recording.of(events.Settled)


def _holds_the_whole_run(plan: Plan, recording: Recording, result: Result) -> bool:
    """A new start of a script with one pass could show no more than that pass."""
    if result.baseline is None or result.baseline.horizon.epochs > 1:
        return False
    passes = (trip for loop in read_loops(recording) if loop.key == plan.loop for trip in loop.passes)
    return any(len(trip.batches) == trip.length for trip in passes)
