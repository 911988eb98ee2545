"""What else bears on a loop's time while it runs: a quota, the hypervisor and other programs."""

import contextlib
import os
import time
from typing import NamedTuple

import psutil

from loaderdoctor.measure.recording import Recording
from loaderdoctor.system import machine, tree
from loaderdoctor.system.cgroups import Cgroups

_SHORTEST_SECONDS = 0.3  # the kernel counts in hundredths


class _Totals(NamedTuple):
    time: float
    stolen: float
    busy: float
    idle: float
    ours: float


class Surroundings:
    def __init__(self, trial: tree.Tree, cgroups: Cgroups) -> None:
        self._trial = trial
        self._cgroups = cgroups
        self._mask = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        self._throttling = cgroups.throttling()
        self._before = self._totals()

    def _totals(self) -> _Totals:
        cpus = [t for n, t in enumerate(psutil.cpu_times(percpu=True)) if not self._mask or n in self._mask]
        ours = sum(psutil.Process().cpu_times()[:4])
        for process in (self._trial.warden, *self._trial.members()):
            with contextlib.suppress(psutil.Error):
                ours += sum(process.cpu_times()[:4])  # with the children that it has reaped
        busy = sum(cpu.user + cpu.nice + cpu.system for cpu in cpus)
        idle = sum(cpu.idle + getattr(cpu, "iowait", 0) for cpu in cpus)
        return _Totals(time.monotonic(), machine.stolen_seconds(), busy, idle, ours)

    def record(self, recording: Recording) -> None:
        before, after = self._throttling, self._cgroups.throttling()
        if after.periods > before.periods:
            throttled = after.throttled_periods - before.throttled_periods
            recording.throttled_share = throttled / (after.periods - before.periods)
            recording.throttled_seconds = after.seconds - before.seconds
        spent = _Totals(*(now - then for now, then in zip(self._totals(), self._before, strict=True)))
        recording.stolen_share = spent.stolen / max(1, spent.time)
        if recording.ending != "done" or spent.time < _SHORTEST_SECONDS:
            return  # a script that has ended took its counters with it
        cpus = len(self._mask or ()) or psutil.cpu_count() or 1
        # Other programs do little harm while CPUs stand idle.
        if spent.idle / spent.time < max(1, cpus / 4):
            recording.busy_share = min(1, max(0, spent.busy - spent.ours) / spent.time / cpus)
