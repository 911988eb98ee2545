"""What the kernel tells any process of the same user about another: reading it disturbs nothing."""

import contextlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

_NOT_COMPUTING = ("gloo", "pt_gloo", "pt_nccl", "NCCL", "pt_tcpstore", "pt_autograd", "cuda", "pt_data_pin")
PIN_THREAD = "pt_data_pin"


@dataclass
class Followed:
    """One process. Each pair is the first reading and the last."""

    process: psutil.Process
    threads: dict[int, list[tuple[float, float]]] = field(
        default_factory=dict
    )  # seconds on a CPU, and queueing
    names: dict[int, str] = field(default_factory=dict)
    states: Counter[str] = field(default_factory=Counter)  # of its main thread: poll, futex, running or other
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

    def glance(self) -> None:
        with contextlib.suppress(OSError):
            where = self._text("wchan")
            self.states[
                next(
                    (one for one in ("poll", "futex") if one in where), "running" if where == "0" else "other"
                )
            ] += 1

    def count(self, now: float) -> None:
        with contextlib.suppress(OSError, psutil.Error):
            is_first = not self.threads
            for task in Path(f"/proc/{self.process.pid}/task").iterdir():
                with contextlib.suppress(OSError):
                    cpu, queued, _ = (int(one) / 1e9 for one in (task / "schedstat").read_text().split())
                    first = (cpu, queued) if is_first and not self._counts_from_birth else (0, 0)
                    self.threads.setdefault(int(task.name), [first, first])[1] = cpu, queued
                    self.names.setdefault(int(task.name), (task / "comm").read_text(errors="replace").strip())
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
