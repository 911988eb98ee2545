"""Finds and ends a trial's processes, and only those. psutil checks each start time before it signals."""

import contextlib
import time
from collections.abc import Iterable

import psutil

from loaderdoctor.probe.protocol.plan import PLAN_VARIABLE, Plan

_REAP_SECONDS = 20
_SRUN_SECONDS = 10


def descendants(root: psutil.Process) -> list[psutil.Process]:
    try:
        return root.children(recursive=True)
    except psutil.Error:
        return []


class Tree:
    """The warden's descendants, and the outsiders that a daemon has started for them, as Slurm's does."""

    def __init__(self, warden: psutil.Process, folder: str) -> None:
        self.warden = warden
        self._folder = folder
        self.outsiders: set[psutil.Process] = set()

    def members(self) -> list[psutil.Process]:
        outside = [
            process for top in self.outsiders if top.is_running() for process in (top, *descendants(top))
        ]
        return list(dict.fromkeys(descendants(self.warden) + outside))

    def adopt(self, pid: int) -> None:
        """An outsider is known by this very trial's plan in its environment."""
        with contextlib.suppress(psutil.Error, KeyError, ValueError, TypeError):
            process = psutil.Process(pid)
            if process.create_time() < self.warden.create_time() or self.warden in process.parents():
                return
            if Plan.decode(process.environ()[PLAN_VARIABLE]).folder == self._folder and _is_running(process):
                self.outsiders.add(process)

    def freeze(self) -> set[psutil.Process]:
        """A frozen process cannot fork, nor see a sibling die and run its own clean-up code."""
        frozen = self._freeze_known(set())
        for pid in set(psutil.pids()) - {process.pid for process in frozen}:
            self.adopt(pid)
        return self._freeze_known(frozen)

    def _freeze_known(self, frozen: set[psutil.Process]) -> set[psutil.Process]:
        while fresh := [process for process in self.members() if process not in frozen]:
            for process in fresh:
                with contextlib.suppress(psutil.Error):
                    process.suspend()
            frozen.update(fresh)
        return frozen


def end(frozen: set[psutil.Process]) -> None:
    """srun is asked to go, since only then does it end its step on other machines and free its CPUs."""
    clients = set(filter(_is_srun, frozen))
    kill(frozen - clients)
    for client in clients:
        with contextlib.suppress(psutil.Error):
            client.terminate()
            client.resume()
    _wait_for(list(clients), _SRUN_SECONDS)
    kill(clients)


def _is_srun(process: psutil.Process) -> bool:
    try:
        return process.name() == "srun"
    except psutil.Error:
        return False


def kill(processes: Iterable[psutil.Process]) -> None:
    processes = list(processes)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    _wait_for(processes, _REAP_SECONDS)


def _wait_for(processes: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(map(_is_running, processes)):
        time.sleep(0.005)


def _is_running(process: psutil.Process) -> bool:
    try:
        # A zombie with threads is still giving back its memory, and its GPU.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False
