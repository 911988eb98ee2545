"""Tells a script that is stuck from one that is slow."""

import contextlib
import os
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

import psutil

from loaderdoctor.measure.failures import how_it_ended
from loaderdoctor.measure.recording import Position, Recording
from loaderdoctor.record.base import Location
from loaderdoctor.record.hangs import Death, Hang
from loaderdoctor.system import positions, stacks
from loaderdoctor.system.hangs import glances
from loaderdoctor.system.hangs.glances import Glance
from loaderdoctor.system.hangs.threads import COLLECTIVE, MAY_END_BY_ITSELF, Thread, location
from loaderdoctor.system.tree import Tree

_LOOKS = 6
_MAX_TRACED = 12
_MAX_FRAMES = 40
_PATIENCE = 5  # time-outs, for a wait that may well end by itself


@dataclass
class Cast:
    """Who is who, from the trial's events."""

    started: set[int] = field(default_factory=set)  # as a new Python, and so not by a fork
    workers: set[int] = field(default_factory=set)
    ranks: dict[int, int] = field(default_factory=dict)
    spares: set[int] = field(default_factory=set)  # the probe's own copies of the script


class HangWatch:
    """Progress is a batch or a fetch, bytes read or written, memory taken, or the user's loops moving on.

    Outside a loader, so is computing. Inside one it is not: a fetch that spins for ever computes plenty.
    """

    def __init__(self, folder: str, trial: Tree, cast: Cast, timeout: float) -> None:
        self._folder = folder
        self._trial = trial
        self._cast = cast
        self.begin(timeout, timeout)

    def begin(self, seconds: float, timeout: float) -> None:
        """`seconds` is how long the run may take, in which there must be room for a few looks."""
        self._timeout, self._gap = timeout, min(timeout, seconds) / _LOOKS
        self._restart(None, time.monotonic())

    def _restart(self, mark: Hashable, now: float) -> None:
        self._mark = mark
        self._positions: dict[int, Position] = {}
        self._states: dict[tuple[int, str], set[Hashable]] = {}
        self._glances: dict[int, Glance] = {}
        self._progress_at = self._looked_at = now
        self._was_sure = False

    @property
    def still_seconds(self) -> float:
        """As of the last look."""
        return self._looked_at - self._progress_at

    def is_hung(self, event_bytes: int) -> bool:
        now, places = time.monotonic(), positions.read(self._folder)
        if (mark := (event_bytes, tuple(places.items()))) != self._mark:
            self._restart(mark, now)
        self._positions = places
        if now < self._looked_at + self._gap:
            return False
        if self._has_moved(now):
            self._progress_at = now
        self._looked_at = now
        # A script may wake during a look, and be seen passing through a wait. So one look is not enough.
        was_sure, self._was_sure = self._was_sure, self.is_sure
        return self.still_seconds >= self._timeout * (1 if was_sure and self._was_sure else _PATIENCE)

    @property
    def _waiting(self) -> dict[int, Position]:
        return {
            pid: place for pid, place in self._positions.items() if place.since and psutil.pid_exists(pid)
        }

    @property
    def is_sure(self) -> bool:
        """Whether the script stands at a wait that nothing it does will end."""
        if self._waiting or any(
            glance.caught or self._is_in_openmp(glance) for glance in self._glances.values()
        ):
            return True
        threads = [(glance, thread) for glance in self._glances.values() for thread in glance.threads]
        if any(thread.line and thread.waits_for in MAY_END_BY_ITSELF for _, thread in threads):
            return False
        return any(
            thread.number == 0 and thread.line and self._wait_of(one, thread) for one, thread in threads
        )

    def _has_moved(self, now: float) -> bool:
        before, self._glances = self._glances, {p.pid: Glance.at(p) for p in self._processes()}
        if not any(stacks.is_probed(pid, self._folder) for pid in self._glances):
            return True  # such as a launcher that waits for its turn
        for pid in before.keys() & self._glances.keys():
            spent = self._glances[pid].cpu_seconds - before[pid].cpu_seconds
            self._glances[pid].cpu_share = spent / (now - self._looked_at)
            self._glances[pid].has_woken = self._glances[pid].wake_ups > before[pid].wake_ups
        if before:
            for glance in list(self._glances.values())[:_MAX_TRACED]:
                glance.read_stacks(self._folder, may_disturb=False)
        counts = {
            (place.pass_id, place.batches)
            for pid, place in self._positions.items()
            if pid in self._cast.ranks
        }
        moved = not self._waiting and any(
            glance.computes(len(counts) > 1) for glance in self._glances.values()
        )
        for pid, glance in self._glances.items():
            moved |= glance.steps_through_waits
            for name, state in glance.states().items():
                seen = self._states.setdefault((pid, name), {state})
                moved |= state not in seen
                seen.add(state)
        return moved

    def _processes(self) -> list[psutil.Process]:
        """Those that most likely hold the cause come first."""
        waiting = self._waiting

        def distance(process: psutil.Process) -> bool:
            if process.pid not in self._cast.workers:
                return False
            with contextlib.suppress(psutil.Error):
                return process.ppid() not in waiting
            return True

        members = (one for one in self._trial.members() if one.pid not in self._cast.spares)
        return sorted((one for one in members if not glances.is_daemon(one)), key=distance)

    def _is_in_openmp(self, glance: Glance) -> bool:
        return glance.process.pid not in self._cast.started and glances.is_stuck_in_openmp(glance)

    def _wait_of(self, glance: Glance, thread: Thread) -> str | None:
        is_rank = glance.process.pid in self._cast.ranks
        return thread.waits_for or (COLLECTIVE if is_rank and thread.may_wait_for_the_device else None)

    def describe(self, recording: Recording) -> None:
        """Where every process stands now, and what is known of why."""
        in_loader = any(place.in_loader for place in self._waiting.values())
        hang = recording.hang = Hang(seconds=self.still_seconds, in_loader=in_loader)
        telling = []
        for process in self._processes():
            glance = self._glances.get(process.pid) or Glance.at(process)
            glance.read_stacks(self._folder, may_disturb=True)
            hang.deaths += _unreaped(process)
            in_openmp = self._is_in_openmp(glance)
            hang.forked_after_openmp |= in_openmp
            for thread in (one for one in glance.threads if one.number == 0 or one.line):
                name = self._name(process) + (f", thread {thread.number}" if thread.number else "")
                recording.stacks[name] = [location(frame) for frame in thread.frames[:_MAX_FRAMES]]
                retries = thread.retries and (bool(glance.caught) or thread.loops[0].polls)
                if retries:
                    hang.retries_after = hang.retries_after or glance.caught or ""
                hang.redraws |= glance.is_busy and any(loops.redraws for loops in thread.loops)
                if thread.line and not _is_a_launchers(thread.line):
                    wait, is_fetching = self._wait_of(glance, thread), process.pid in self._cast.workers
                    rank = (
                        not (in_openmp or retries),
                        not is_fetching,
                        wait == "a child process",
                        thread.number,
                    )
                    telling.append((rank, name, thread.line, wait))
        telling.sort(key=lambda entry: entry[0])
        hang.stands_at = {name: line for _, name, line, _ in telling}
        hang.waits_for = next((wait for *_, wait in telling if wait), None)

    def _name(self, process: psutil.Process) -> str:
        pid, cast = process.pid, self._cast
        if pid in cast.ranks:
            return f"rank {cast.ranks[pid]}, process {pid}"
        if pid in cast.workers:
            return f"worker {pid}"
        is_main = pid in self._positions or (pid in cast.started and len(cast.started) == 1)
        return f"main process {pid}" if is_main else f"process {pid}"


def _is_a_launchers(line: Location) -> bool:
    """Such as torchrun's own few lines, which lie outside any package."""
    return os.path.basename(os.path.dirname(line.file)) == "bin" and not line.file.endswith(".py")


def _unreaped(process: psutil.Process) -> list[Death]:
    """A child that was killed, and that its parent has not even asked about."""
    with contextlib.suppress(psutil.Error, OSError), open(f"/proc/{process.pid}/stat") as stat:
        status = int(stat.read().split()[-1])
        if process.status() == psutil.STATUS_ZOMBIE and os.WIFSIGNALED(status):
            return [Death(who=f"Process {process.pid}", error=how_it_ended(-os.WTERMSIG(status)))]
    return []
