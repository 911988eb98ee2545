"""One look at a process, from outside."""

import contextlib
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from loaderdoctor.system import stacks
from loaderdoctor.system.hangs.threads import COLLECTIVE, MAY_END_BY_ITSELF, NETWORK, Thread

_MEMORY_STEP = 8 << 20
_BYTES_STEP = 1 << 20  # a logger or a monitor in the background reads and writes a little for ever
_BUSY = 0.05  # CPUs
_DAEMON = re.compile(r"/ray/(core|dashboard|_private|autoscaler)/|^ray::(IDLE|Dashboard|RuntimeEnv)")
_OPENMP = re.compile(r"lib[gi]?omp")


@dataclass
class Glance:
    process: psutil.Process
    cpu_seconds: float = 0
    cpu_share: float = 0  # since the glance before
    wake_ups: int = 0  # of the main thread, when the glance was over
    has_woken: bool = False  # since the glance before
    counters: dict[str, Hashable] = field(default_factory=dict)
    threads: list[Thread] = field(default_factory=list)
    caught: str | None = None  # the error that a retry loop has just swallowed

    @classmethod
    def at(cls, process: psutil.Process) -> "Glance":
        glance = cls(process)
        with contextlib.suppress(psutil.Error, AttributeError, OSError):
            glance.cpu_seconds = sum(process.cpu_times()[:4])
            glance.wake_ups = process.num_ctx_switches().voluntary
            glance.counters["memory"] = process.memory_info().rss // _MEMORY_STEP
            io = process.io_counters()
            glance.counters["bytes"] = io.read_chars // _BYTES_STEP, io.write_chars // _BYTES_STEP
            glance.counters["read"] = (
                Path(f"/proc/{process.pid}/task/{process.pid}/io").read_text().split()[1]
            )
        return glance

    @property
    def is_busy(self) -> bool:
        return self.cpu_share >= _BUSY

    def read_stacks(self, folder: str, may_disturb: bool) -> None:
        found = stacks.spy(self.process.pid) if stacks.is_probed(self.process.pid, folder) else None
        if found is None and (may_disturb or not self.is_busy):
            found = stacks.ask(self.process, folder)
        self.threads = [Thread(number, frames) for number, frames in enumerate(found or []) if frames]
        if any(thread.retries for thread in self.threads):
            self.caught = stacks.caught_error(self.process, folder)
        with contextlib.suppress(psutil.Error):
            self.wake_ups = self.process.num_ctx_switches().voluntary

    @property
    def steps_through_waits(self) -> bool:
        """As when it fetches page after page. No tracer shows the values at a script's top level."""
        main = self.threads[0] if self.threads else None
        if main is None or not self.has_woken or main.retries or main.waits_for not in MAY_END_BY_ITSELF:
            return False
        return any(loops.goes_through_items for loops in main.loops[:1])

    def states(self) -> dict[str, Hashable]:
        """A failing attempt may read the same damaged file again and again."""
        states = {name: value for name, value in self.counters.items() if name == "memory" or not self.caught}
        if self.threads:
            states["values"] = frozenset(thread.state(bool(self.caught)) for thread in self.threads)
        return states

    def computes(self, ranks_are_uneven: bool) -> bool:
        """A loop that spins, and a rank that waits for the others on its GPU, keep a CPU busy too."""
        if not self.threads:
            return self.is_busy
        main = self.threads[0]
        if self.caught or main.waits_for == COLLECTIVE or any(loops.spins for loops in main.loops[:1]):
            return False
        if ranks_are_uneven and main.may_wait_for_the_device:
            return False
        return self.is_busy or (self.cpu_share > 0 and any(t.waits_for == NETWORK for t in self.threads))


def is_daemon(process: psutil.Process) -> bool:
    """Ray's own processes are never quite still."""
    try:
        return _DAEMON.search(" ".join(process.cmdline()[:3])) is not None
    except psutil.Error:
        return False


def is_stuck_in_openmp(glance: Glance) -> bool:
    """For a forked child, which has lost the threads that its parent's OpenMP still counts on."""
    pid, main = glance.process.pid, glance.threads[0] if glance.threads else None
    if main is None or glance.is_busy or main.waits_for:
        return False
    try:
        mapped = [line for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines() if _is_openmp(line)]
        is_on_futex = "futex" in Path(f"/proc/{pid}/wchan").read_text()
    except OSError:
        return False
    try:
        counter = int(Path(f"/proc/{pid}/syscall").read_text().split()[-1], 16)
    except (OSError, ValueError):  # it takes the right to trace
        return bool(mapped and is_on_futex and main.line and not main.line.source.startswith("with "))
    spans = (line.split()[0].split(b"-") for line in mapped)
    return any(int(start, 16) <= counter < int(end, 16) for start, end in spans)


def _is_openmp(mapping: bytes) -> bool:
    return _OPENMP.search(os.fsdecode(mapping).rpartition("/")[2]) is not None
