"""What the kernel tells any process of the same user about another: reading it disturbs nothing."""

import contextlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

_NOT_COMPUTING = ("gloo", "pt_gloo", "pt_nccl", "NCCL", "pt_tcpstore", "pt_autograd", "cuda", "pt_data_pin")
PIN_THREAD, _AUTOGRAD_THREAD = "pt_data_pin", "pt_autograd"
_ACTIVE_SECONDS = 0.01  # on a CPU, between two counts


@dataclass
class Followed:
    """One process. Each pair is the first reading and the last."""

    process: psutil.Process
    threads: dict[int, list[tuple[float, float]]] = field(
        default_factory=dict
    )  # seconds on a CPU, and queueing
    names: dict[int, str] = field(default_factory=dict)
    states: Counter[str] = field(default_factory=Counter)  # of its main thread, as `glance` names them
    active: set[int] = field(default_factory=set)  # the threads that have computed lately
    has_connections: bool = False  # of its own, over the network
    read: list[int] = field(default_factory=list)
    levels: list[tuple[float, int, int]] = field(default_factory=list)  # time, own memory and descriptors
    private: list[tuple[float, int]] = field(default_factory=list)
    mask: list[int] | None = None
    is_new: bool = False  # it began while the job was watched
    start_method: str = "fork"
    starting: float = 0  # seconds of the watch between its birth and its first sight as a worker

    @property
    def _counts_from_birth(self) -> bool:
        """Before a spawned worker gets its name it imports the script, which is no fetch."""
        return self.is_new and self.start_method == "fork"

    def _text(self, name: str) -> str:
        with open(f"/proc/{self.process.pid}/{name}", errors="replace") as file:
            return file.read()

    def _state_of(self, thread: int) -> str | None:
        try:
            where = self._text(f"task/{thread}/wchan")
        except OSError:
            return None
        return next(
            (one for one in ("poll", "futex") if one in where), "running" if where == "0" else "other"
        )

    def glance(self) -> None:
        """Notes where the main thread is: poll, futex, running, other, backward or overlapped."""
        state = self._state_of(self.process.pid)
        if state == "futex":
            state = self._behind_the_futex()
        if state is not None:
            self.states[state] += 1

    def _behind_the_futex(self) -> str:
        """It sleeps there for a batch from another thread, but also while one works in its place."""
        engines = (thread for thread, name in self.names.items() if name.startswith(_AUTOGRAD_THREAD))
        if any(self._state_of(thread) not in ("futex", None) for thread in engines):
            return "backward"
        others = (one for one in self.active - {self.process.pid} if self.names.get(one) != PIN_THREAD)
        return "overlapped" if any(self._state_of(thread) == "running" for thread in others) else "futex"

    def count(self, now: float) -> None:
        with contextlib.suppress(OSError, psutil.Error):
            is_first, self.active = not self.threads, set()
            for task in Path(f"/proc/{self.process.pid}/task").iterdir():
                with contextlib.suppress(OSError):
                    cpu, queued, _ = (int(one) / 1e9 for one in (task / "schedstat").read_text().split())
                    first = (cpu, queued) if is_first and not self._counts_from_birth else (0, 0)
                    readings = self.threads.setdefault(thread := int(task.name), [first, first])
                    self.active |= {thread} if cpu - readings[1][0] > _ACTIVE_SECONDS else set()
                    readings[1] = cpu, queued
                    self.names[thread] = (task / "comm").read_text(errors="replace").strip()
            self.mask = self.process.cpu_affinity()
            memory = self.process.memory_info()
            if memory.rss:
                self.levels.append(
                    (now, memory.rss - memory.shared, len(os.listdir(f"/proc/{self.process.pid}/fd")))
                )
            read = self.process.io_counters().read_chars
            self.read = [self.read[0] if self.read else read * (not self._counts_from_birth), read]

    def weigh(self, now: float) -> None:
        """Seldom: the kernel walks its page tables for this."""
        with contextlib.suppress(OSError):
            if sizes := re.findall(r"Private_Dirty: +(\d+)", self._text("smaps_rollup")):
                self.private.append((now, 1024 * int(sizes[0])))

    def spent(self, thread: int) -> tuple[float, float]:
        first, last = self.threads.get(thread, [(0, 0), (0, 0)])
        return last[0] - first[0], last[1] - first[1]

    def native_threads(self, in_python: set[int]) -> list[int]:
        own = (one for one in self.threads if one != self.process.pid and one not in in_python)
        return [one for one in own if not self.names.get(one, "").startswith(_NOT_COMPUTING)]
