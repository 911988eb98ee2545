"""Plain timers and digests inside a job's own process. They owe nothing to loaderdoctor.

FIELD_RECORD names the file that gets the record. FIELD_UNCHECKED leaves out the digests and the waits for
the device, which would slow a run on a GPU. With no GPU, the digests are made during the step's wait.
"""

import atexit
import functools
import json
import os
import pkgutil
import time
from collections.abc import Callable
from pathlib import Path

import torch
import xxhash
from torch.utils.data import DataLoader, dataloader

IS_CHECKED = "FIELD_UNCHECKED" not in os.environ


def digest(tensor: torch.Tensor) -> int:
    values = tensor.detach().cpu().contiguous()
    state = xxhash.xxh3_64(f"{values.dtype} {tuple(values.shape)}".encode())
    state.update(values.reshape(-1).view(torch.uint8).numpy())
    return state.intdigest()


class Stopwatch:
    def __init__(self) -> None:
        self.began = time.perf_counter()
        self.waited = 0.0
        self.is_waiting = False
        self.steps: list[tuple[bool, float, float]] = []  # Whether it trains, the time, and the wait so far.
        self.cpu_before_steps = 0.0
        self.bits = xxhash.xxh3_64()
        self.samples = 0  # It is a sum, so that the order of the samples does not count.

    def count_as_waiting(self, owner: type, name: str) -> None:
        method = getattr(owner, name)

        @functools.wraps(method)
        def timed(*args: object, **kwargs: object) -> object:
            if self.is_waiting:
                return method(*args, **kwargs)
            if IS_CHECKED and torch.cuda.is_initialized():
                torch.cuda.synchronize()
            self.is_waiting, began = True, time.perf_counter()
            try:
                return method(*args, **kwargs)
            finally:
                self.is_waiting = False
                self.waited += time.perf_counter() - began

        setattr(owner, name, timed)

    def observe(self, training: bool, drawn: tuple, fixed: tuple) -> None:
        self.cpu_before_steps = self.cpu_before_steps or sum(os.times()[:4])
        self.steps.append((training, time.perf_counter() - self.began, self.waited))
        if not IS_CHECKED:
            return
        for tensor in (*drawn, *fixed):
            self.bits.update(digest(tensor).to_bytes(8, "little"))
        for rows in zip(*fixed, strict=True):
            self.samples += xxhash.xxh3_64_intdigest(str([digest(row) for row in rows]).encode())

    def save(self) -> None:
        # A spawned worker imports the job too, and takes no step.
        if self.steps:
            record = {
                "steps": self.steps,
                "cpu_before_steps": self.cpu_before_steps,
                "bits": self.bits.hexdigest(),
                "samples": f"{self.samples:x}",
            }
            Path(os.environ["FIELD_RECORD"]).write_text(json.dumps(record))


def start() -> Callable[..., None]:
    watch = Stopwatch()
    watch.count_as_waiting(DataLoader, "__iter__")
    watch.count_as_waiting(dataloader._BaseDataLoaderIter, "__next__")
    # A job with no DataLoader names the method in which it waits, as module:Class.method.
    if place := os.environ.get("FIELD_WAITS_IN"):
        owner, _, method = place.rpartition(".")
        watch.count_as_waiting(pkgutil.resolve_name(owner), method)
    atexit.register(watch.save)
    return watch.observe
