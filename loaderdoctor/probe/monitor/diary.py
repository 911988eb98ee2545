"""Adds up one training process's time, and writes its record now and then from the loop's own thread."""

from __future__ import annotations

import contextlib
import json
import math
import mmap
import os
import resource
import sys
import time
from _thread import allocate_lock, get_ident
from time import perf_counter, process_time
from typing import Any, NamedTuple

from ..core import clocks
from ..protocol import history
from ..protocol.history import RECORD_SUFFIX, REPORTED, Counts, RankRecord, Stretch
from .device import Call, DeviceWaits
from .inbox import Letter, collect
from .loops import Loops, describe, name_of
from .stretches import Stretches, new_stretch

_LONGEST_GAP_SECONDS = 10
_OF_THE_TIME = 1000  # a write may take one part in this many, on a slow file system too
_PATIENCE_SECONDS = 5


class Began(NamedTuple):
    on_device: Any
    time: float


class Diary:
    def __init__(self, folder: str, faults: list[str]) -> None:
        self._folder, self._faults = folder, faults
        self._loops = Loops()
        self._stretches, self._piece = Stretches(), new_stretch(0)
        self._began = self._returned = perf_counter()
        self._due, self._write_due, self._cpu = self._began + self._stretches.length, 0.0, process_time()
        self._stepping: str | None = None  # the loop whose batch the script is working on
        self._unasked: dict[str, Counts] = {}
        self._thread, self._lock, self._is_closed = get_ident(), allocate_lock(), False
        self._queued = {self._thread: clocks.stamp().queued}
        self._fetched_ahead: str | None = None  # the loop whose batches another thread last took
        self._sees_hand_overs = False
        self._device = DeviceWaits(self._count_call)
        self._ranks = int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)

    def before_call(self) -> Began:
        return Began(self._device.mark() if get_ident() == self._thread else None, perf_counter())

    def begin_pass(self, loader: Any, iterator: Any, began: Began) -> str:
        """Returns the loop's name."""
        name = name_of(loader.dataset)
        if name not in self._loops.all:
            name = self._loops.add(name, describe(loader, iterator))
        history.add_to(self._piece["passes"], {name: 1})
        self._loops.note_pass(name)
        self.after_call(name, "startup", began, 0)
        self._stepping = name
        return name

    def _counts(self, name: str) -> Counts:
        loops = self._piece["loops"]
        return loops.get(name) or loops.setdefault(name, dict.fromkeys(history.COUNTS, 0.0))

    def _count_call(self, call: Call, idle: float) -> None:
        counts = self._counts(call.loop)
        counts[call.part] += idle
        counts["step"] += call.seconds - idle

    def note_workers_started(self, name: str) -> None:
        self._counts(name)["starts"] += 1

    def after_call(self, name: str, part: str, began: Began, batches: int) -> None:
        self._counts(name)["batches"] += batches
        if batches:
            self._loops.note_batch(name)
        else:
            self._loops.note_no_batch(name)
        is_ahead = get_ident() != self._thread
        self._loops.all[name]["is_wait_hidden"] = is_ahead and not self._sees_hand_overs
        if is_ahead:
            self._fetched_ahead = name
            if self._sees_hand_overs:
                return
        self._pass_time(name, part, began, goes_on=bool(batches))

    def awaited_loop(self) -> str | None:
        """The one for which this thread waits, if it now waits for a queue or a future."""
        return self._fetched_ahead if get_ident() == self._thread else None

    def after_hand_over(self, name: str, began: Began) -> None:
        self._sees_hand_overs, self._loops.all[name]["is_wait_hidden"] = True, False
        self._pass_time(name, "wait", began, goes_on=True)

    def _pass_time(self, name: str, part: str, began: Began, goes_on: bool) -> None:
        now = perf_counter()
        if self._stepping is not None:
            self._counts(self._stepping)["step"] += max(0, began.time - self._returned)
        call = Call(name, part, now - max(began.time, self._returned))
        if get_ident() == self._thread:
            self._device.after_call(call, began.on_device)
        else:  # the loop does not stand still for another thread's call
            self._count_call(call, 0)
        self._stepping, self._returned = name if goes_on else None, now
        if now >= self._due and self._lock.acquire(blocking=False):
            try:
                self._turn_the_page(now)
            finally:
                self._lock.release()

    def note_backward(self) -> None:
        self._thread = get_ident()
        self.note_compute()
        self._loops.note_backward()

    def note_compute(self) -> None:
        self._device.note_compute()

    def note_saving(self, seconds: float) -> None:
        self._piece["saving"] += seconds

    def add_fetches(self, letter: Letter) -> None:
        if (name := self._loops.served_by(letter["loop"])) is not None:
            history.add_to(self._counts(name), letter["counts"])
            for frames, seconds in letter["stacks"]:
                history.add_to(
                    self._piece["stacks"], {f"{name} {self._stretches.number_of(frames)}": seconds}
                )

    def figures(self) -> dict[str, float]:
        counts: dict[str, Counts] = self._unasked
        history.add_to(counts, self._piece["loops"])
        self._unasked = history.negated(self._piece["loops"])
        training = history.training_loops(self._loops.all, counts)
        figures = history.figures(counts, training)
        if figures and self._loops.all[training.stages[0]]["is_wait_hidden"]:
            figures.update(dict.fromkeys(history.OF_THE_WAIT, math.nan))  # a missing key could end the run
        return figures

    def _turn_the_page(self, now: float) -> None:
        for letter in collect(self._folder):
            self.add_fetches(letter)
        piece, self._piece, cpu = self._piece, new_stretch(now - self._began), process_time()
        piece["seconds"], piece["cpu"], self._cpu = now - self._began - piece["start"], cpu - self._cpu, cpu
        if get_ident() == self._thread:
            queued = clocks.stamp().queued
            piece["queued"] = (queued - self._queued.get(self._thread, queued)) / 1e9
            self._queued = {self._thread: queued}
        self._read_the_levels(piece)
        history.add_to(self._unasked, piece["loops"])
        self._stretches.add(piece)
        self._due = now + min(self._stretches.length, _LONGEST_GAP_SECONDS)
        if now >= self._write_due or self._is_closed:
            self._write()
            self._write_due = now + _OF_THE_TIME * (perf_counter() - now)

    def _read_the_levels(self, piece: Stretch) -> None:
        if self._is_closed and self._stretches.all:  # the script has let go of what it kept
            last = self._stretches.all[-1]
            piece["memory"], piece["descriptors"] = last["memory"], last["descriptors"]
            return
        with contextlib.suppress(OSError), open("/proc/self/statm") as file:
            _, resident, shared, *_ = map(int, file.read().split())
            piece["memory"] = (resident - shared) * mmap.PAGESIZE
            piece["descriptors"] = len(os.listdir("/proc/self/fd"))

    def _write(self) -> None:
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            self._ranks = distributed.get_rank(), distributed.get_world_size()
        record = RankRecord(
            pid=os.getpid(),
            rank=self._ranks[0],
            world_size=self._ranks[1],
            has_ended=self._is_closed,
            is_on_cuda=self._device.has_timed,
            open_files_limit=resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            faults=self._faults,
            loops=self._loops.all,
            stacks=self._stretches.stacks,
            stretches=self._stretches.all,
        )
        path = f"{self._folder}/{os.getpid()}"
        with contextlib.suppress(OSError):  # a full disk may have room again later
            with open(f"{path}.partial", "w") as file:
                file.write(json.dumps(record))
            os.replace(f"{path}.partial", path + RECORD_SUFFIX)

    def close(self) -> None:
        """Waits a moment for the reports, so that they are there when the command ends."""
        if self._is_closed:
            return
        self._is_closed, ended = True, perf_counter()
        self._device.close()
        self._turn_the_page(ended)
        deadline = perf_counter() + _PATIENCE_SECONDS
        while perf_counter() < deadline and not os.path.exists(f"{self._folder}/{os.getpid()}.{REPORTED}"):
            if not os.path.isdir(self._folder):
                return
            time.sleep(0.02)
