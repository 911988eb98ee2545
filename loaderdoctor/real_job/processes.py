"""Finds a running job's trainers and their workers, from any one of its processes."""

import contextlib
import os
import re
import time
from pathlib import Path

import psutil

from loaderdoctor.errors import UsageError

WORKER_NAME = "pt_data_worker"
_HELPS = re.compile(r"resource_tracker|compile_worker|torch_shm_manager|multiprocessing\.forkserver")
_LAUNCHES = re.compile(r"torchrun|torch\.distributed\.(run|launch)|accelerate\S* launch|deepspeed")


def words_of(process: psutil.Process) -> list[str]:
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []


def variables_of(process: psutil.Process) -> dict[str, str]:
    """As it was started."""
    with contextlib.suppress(psutil.Error):
        return process.environ()
    return {}


def _read(process: psutil.Process, name: str) -> bytes:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process.pid}/{name}").read_bytes()
    return b""


def has_torch(process: psutil.Process) -> bool:
    return b"libtorch" in _read(process, "maps")


def is_worker(process: psutil.Process) -> bool:
    return _read(process, "comm").strip() == WORKER_NAME.encode()


def start_method_of(worker: psutil.Process, trainer: psutil.Process) -> str:
    """A forked worker has its trainer's command line, unless it has given itself a title."""
    command = " ".join(words_of(worker))
    if command == " ".join(words_of(trainer)):
        return "fork"
    return next((one for one in ("forkserver", "spawn") if f"multiprocessing.{one}" in command), "fork")


def age_of(process: psutil.Process) -> float:
    """By the clock since boot, as the time of boot itself is known only to a second."""
    fields = _read(process, "stat").rpartition(b")")[2].split()
    born = int(fields[19]) / os.sysconf("SC_CLK_TCK") if fields else None
    return 0 if born is None else time.clock_gettime(time.CLOCK_BOOTTIME) - born


def _is_a_rank(process: psutil.Process) -> bool:
    return "LOCAL_RANK" in variables_of(process) or "multiprocessing" in " ".join(words_of(process))


def _belongs_to_its_parent(process: psutil.Process, parent: psutil.Process) -> bool:
    is_a_copy = words_of(process) == words_of(parent)
    return has_torch(parent) and (is_worker(process) or is_a_copy or _is_a_rank(process))


def top_of(process: psutil.Process) -> psutil.Process:
    """Never further up than the job: a notebook server's other kernels are other jobs."""
    while (parent := process.parent()) and (
        _belongs_to_its_parent(process, parent) or _HELPS.search(" ".join(words_of(parent)))
    ):
        process = parent
    return process


def open_process(pid: int) -> psutil.Process:
    try:
        process = psutil.Process(pid)
        if os.geteuid() not in (0, process.uids().effective):
            raise UsageError(f"Process {pid} belongs to {process.username()}. Run loaderdoctor as that user.")
        if process.status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(pid)
    except (psutil.NoSuchProcess, ValueError, OverflowError):
        raise UsageError(
            f"No process {pid} is running. `loaderdoctor attach` lists your likely jobs."
        ) from None
    return process


def workers_of(trainer: psutil.Process) -> list[psutil.Process]:
    """From the kernel's lists of children: a look through all processes would cost too much each time."""
    found = []
    for task in Path(f"/proc/{trainer.pid}/task").glob("*"):
        for pid in _read(trainer, f"task/{task.name}/children").split():
            with contextlib.suppress(psutil.Error):
                child = psutil.Process(int(pid))
                is_a_server = not is_worker(child) and "forkserver" in " ".join(words_of(child))
                found += workers_of(child) if is_a_server else [child] * is_worker(child)
    return found


def trainers_under(top: psutil.Process) -> list[psutil.Process]:
    """One for each rank."""
    with contextlib.suppress(psutil.Error):
        family = [
            one for one in (top, *top.children(recursive=True)) if has_torch(one) and not is_worker(one)
        ]
        own = [
            one
            for one in family
            if not _HELPS.search(" ".join(words_of(one)))
            and not _LAUNCHES.search(" ".join(words_of(one)[:3]))
        ]
        if loading := [one for one in own if workers_of(one)]:
            return [one for one in own if one in loading or "LOCAL_RANK" in variables_of(one)]
        ranks = [one for one in own if "LOCAL_RANK" in variables_of(one)]
        return ranks or own[:1]
    return []


def likely_jobs() -> list[psutil.Process]:
    found: dict[psutil.Process, None] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().effective == os.geteuid() and process.pid != os.getpid() and has_torch(process):
                found[top_of(process)] = None
    return list(found)
