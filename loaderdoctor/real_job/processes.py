"""Finds the processes of a running job from any one of them, and tells what the kernel shows them to be."""

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from loaderdoctor.errors import UsageError

# A loader's worker catches these to say how it died. A crash reporter such as faulthandler catches more.
_WORKERS_SIGNALS = {signal.SIGBUS, signal.SIGSEGV, signal.SIGFPE, signal.SIGTERM}
_REPORTERS_SIGNALS = {signal.SIGILL, signal.SIGABRT}
# torch starts these for a process group, and for a backward pass on a GPU. No fork inherits a thread.
_TRAINING_THREADS = (b"pt_nccl", b"pt_gloo", b"gloo", b"pt_autograd")
_FORKED_WITHOUT_EXEC = 0x40  # among the kernel's flags of a process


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


def _stat(process: psutil.Process, field: int) -> int:
    """The fields are numbered as in proc(5). A process that has ended has 0 in each."""
    fields = _read(process, "stat").rpartition(b")")[2].split()
    return int(fields[field - 3]) if fields else 0


def _caught_signals(process: psutil.Process | None) -> set[int]:
    mask = _stat(process, 34) if process else 0
    return {number for number in range(1, 32) if mask >> (number - 1) & 1}


def _is_a_fork(process: psutil.Process) -> bool:
    return bool(_stat(process, 9) & _FORKED_WITHOUT_EXEC)


def _is_a_fork_server(process: psutil.Process) -> bool:
    return not _is_a_fork(process) and "from multiprocessing.forkserver import" in " ".join(words_of(process))


def _runs_its_parents_code(process: psutil.Process) -> bool:
    return _is_a_fork(process) or "from multiprocessing." in " ".join(words_of(process))


def is_worker(process: psutil.Process) -> bool:
    caught = _caught_signals(process)
    if _read(process, "comm").strip() == b"pt_data_worker":  # its own code may have reset a signal
        return True
    if not caught >= _WORKERS_SIGNALS:
        return False
    # A process that has started workers catches SIGCHLD, to learn of their deaths.
    return _runs_its_parents_code(process) and (
        not caught & _REPORTERS_SIGNALS or signal.SIGCHLD in _caught_signals(process.parent())
    )


def _tasks(process: psutil.Process, name: str) -> list[bytes]:
    with contextlib.suppress(OSError):
        return [_read(process, f"task/{task}/{name}") for task in os.listdir(f"/proc/{process.pid}/task")]
    return []


def has_training_threads(process: psutil.Process) -> bool:
    return any(name.startswith(_TRAINING_THREADS) for name in _tasks(process, "comm"))


def start_method_of(worker: psutil.Process, trainer: psutil.Process) -> str:
    """A forked worker has its trainer's command line, unless it has given itself a title."""
    command = " ".join(words_of(worker))
    if command == " ".join(words_of(trainer)):
        return "fork"
    return next((one for one in ("forkserver", "spawn") if f"multiprocessing.{one}" in command), "fork")


def age_of(process: psutil.Process) -> float:
    """By the clock since boot, as the time of boot itself is known only to a second."""
    born = _stat(process, 22) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - born if born else 0


def _belongs_to_its_parent(process: psutil.Process, parent: psutil.Process) -> bool:
    is_launched = "LOCAL_RANK" in variables_of(process)  # a script may also start jobs that are independent
    return _is_a_fork_server(parent) or (
        has_torch(parent) and (is_launched or _runs_its_parents_code(process) or is_worker(process))
    )


def top_of(process: psutil.Process) -> psutil.Process:
    """Never further up than the job: a notebook server's other kernels are other jobs."""
    while (parent := process.parent()) and _belongs_to_its_parent(process, parent):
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


def _children(process: psutil.Process) -> list[psutil.Process]:
    """From the kernel's lists of children: a look through all processes would cost too much each time."""
    found = []
    for pid in b" ".join(_tasks(process, "children")).split():
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(int(pid))
            found += _children(child) if _is_a_fork_server(child) else [child]
    return found


def workers_of(trainer: psutil.Process) -> list[psutil.Process]:
    found = []
    for child in _children(trainer):
        with contextlib.suppress(psutil.Error):
            found += [child] if is_worker(child) else []
    return found


def connections_of(process: psutil.Process) -> set[str]:
    """Its TCP sockets, by their inodes."""
    tables = (_read(process, f"net/{name}").decode().splitlines()[1:] for name in ("tcp", "tcp6"))
    sockets = {f"socket:[{line.split()[9]}]" for table in tables for line in table}
    with contextlib.suppress(OSError):
        return sockets & {os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()}
    return set()


class Candidate(NamedTuple):
    """A process that may turn out to be a rank."""

    process: psutil.Process
    ancestors: tuple[int, ...]
    shows_training: bool  # it has workers, or the threads of a process group or a backward pass


def candidates_under(
    process: psutil.Process, ancestors: tuple[int, ...] = (), is_below_training: bool = False
) -> list[Candidate]:
    """In the order of their starts. Below a process that trains, only those that train too count."""
    workers = workers_of(process)
    shows_training = bool(workers) or has_training_threads(process)
    is_candidate = (shows_training or not is_below_training) and has_torch(process)
    found = [Candidate(process, ancestors, shows_training)] if is_candidate else []
    for child in _children(process):
        if child not in workers:
            found += candidates_under(child, (*ancestors, process.pid), is_below_training or shows_training)
    return found


def cpu_seconds_under(process: psutil.Process) -> dict[psutil.Process, float]:
    """Of each descendant, with that of its own children that have ended."""
    found = {}
    with contextlib.suppress(psutil.Error):
        for descendant in process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found[descendant] = sum(descendant.cpu_times()[:4])
    return found


def likely_jobs() -> list[psutil.Process]:
    found: dict[psutil.Process, None] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().effective == os.geteuid() and process.pid != os.getpid() and has_torch(process):
                found[top_of(process)] = None
    return list(found)
