"""Watches a job from outside. Nothing is injected and nothing is paused, so a kill of ours cannot harm it."""

import contextlib
import random
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from loaderdoctor.measure.recording import Stack
from loaderdoctor.real_job.glimpses import Followed
from loaderdoctor.real_job.processes import (
    Candidate,
    age_of,
    connections_of,
    has_training_threads,
    start_method_of,
    workers_of,
)
from loaderdoctor.system import stacks
from loaderdoctor.system.sampler import output_of, parse_line

SAMPLES_A_SECOND, _COUNT_EVERY = 40, 0.5
_MOST_TRACED, _MOST_GLANCED, _MOST_WEIGHED = 8, 4, 2  # ranks, and workers of each
_THREAD = re.compile(r"thread \((\w+)\)[^;]*;")


@dataclass
class WatchedRank:
    trainer: Followed
    workers: dict[int, Followed] = field(default_factory=dict)
    alive: list[list[int]] = field(default_factory=list)  # its workers, at each count
    stacks: list[tuple[int | None, Stack]] = field(default_factory=list)  # each with its thread
    ancestors: tuple[int, ...] = ()
    has_training_threads: bool = False


@dataclass
class Watched:
    ranks: list[WatchedRank]  # and the processes that may turn out to be none
    seconds: float = 0
    has_ended: bool = False
    was_interrupted: bool = False
    refusal: str | None = None  # of tracing


def how_to_allow_tracing() -> str:
    with contextlib.suppress(OSError):
        if (scope := Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip()) in ("1", "2"):
            return (
                "Run this command with sudo, or allow it until the next boot: "
                f"sudo sysctl kernel.yama.ptrace_scope=0 (it is {scope})."
            )
    return "Run this command with sudo. In a container, start it with --cap-add SYS_PTRACE."


def _why_no_stacks(pid: int) -> str | None:
    program = stacks.program()
    if program is None:
        return "py-spy is not installed. Install it: pip install py-spy"
    words = [program, "dump", "--nonblocking", "--pid", str(pid)]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    is_refused = "ermission" in done.stderr or "not permitted" in done.stderr
    # A stack that changes as it is read spoils only that one sample.
    if not is_refused and (done.returncode == 0 or "stack traces" in done.stderr):
        return None
    if is_refused:
        return f"this system refuses tracing. {how_to_allow_tracing()}"
    return f"py-spy could not read it ({done.stderr.strip().partition(chr(10))[0][:120]})."


def _trace(pid: int, seconds: float, output: IO[bytes]) -> subprocess.Popen[bytes]:
    """It ends by itself, should we be killed."""
    options = [
        "--nonblocking",
        "--idle",
        "--subprocesses",
        "--threads",
        "--full-filenames",
        "--format",
        "raw",
    ]
    limits = [
        "--rate",
        str(SAMPLES_A_SECOND),
        "--duration",
        str(int(seconds) + 2),
        "--output",
        f"/dev/fd/{output.fileno()}",
    ]
    quiet = subprocess.DEVNULL
    words = [str(stacks.program()), "record", *options, *limits, "--pid", str(pid)]
    return subprocess.Popen(
        words, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[output.fileno()], start_new_session=True
    )


def _read_stacks(tracer: subprocess.Popen[bytes], output: IO[bytes]) -> list[tuple[int | None, Stack]]:
    tracer.send_signal(signal.SIGINT)
    found = []
    for line in output_of(tracer, output):
        thread = _THREAD.search(line)
        if stack := parse_line(_THREAD.sub("", line, count=1)):
            found.append((int(thread[1], 0) if thread else None, stack))
    return found


def _to_trace(candidates: list[Candidate]) -> list[Candidate]:
    """A tracer follows a process's descendants too. A launcher's would have to sample all ranks alone."""
    launchers = {pid for one in candidates if one.shows_training for pid in one.ancestors}
    others = {
        one.process.pid: one for one in candidates if one.shows_training or one.process.pid not in launchers
    }
    topmost = [one for one in others.values() if not others.keys() & one.ancestors]
    return [one for one in topmost if one.shows_training] + [one for one in topmost if not one.shows_training]


def watch(candidates: list[Candidate], seconds: float) -> Watched:
    ranks = {one: WatchedRank(Followed(one.process), ancestors=one.ancestors) for one in candidates}
    traced, sampled = _to_trace(candidates), []
    vital = [one for one in traced if one.shows_training] or traced  # the job ends with any of them
    watched = Watched(list(ranks.values()), refusal=_why_no_stacks(traced[0].process.pid))
    with contextlib.ExitStack() as files:
        tracers = []
        for candidate in traced[: 0 if watched.refusal else _MOST_TRACED]:
            output = files.enter_context(tempfile.TemporaryFile())
            tracers.append((_trace(candidate.process.pid, seconds, output), output))
        try:
            _follow(watched, [ranks[one] for one in vital], seconds)
        except KeyboardInterrupt:
            watched.was_interrupted = True
        finally:
            for tracer, output in tracers:
                sampled += _read_stacks(tracer, output)
    for rank in watched.ranks:
        pids = {rank.trainer.process.pid, *rank.workers}
        rank.stacks = [(thread, stack) for thread, stack in sampled if stack.pid in pids]
    return watched


def _follow(watched: Watched, vital: list[WatchedRank], seconds: float) -> None:
    began, counts, weighings = time.monotonic(), 0, 0
    while not watched.has_ended:
        now = time.monotonic() - began
        if now >= min(seconds, counts * _COUNT_EVERY):
            weighs = now >= weighings * seconds / 3
            for rank in watched.ranks:
                _count(rank, now, is_first=not counts, weighs=weighs)
            counts, weighings, watched.seconds = counts + 1, weighings + weighs, now
            watched.has_ended = not all(
                one.trainer.levels[-1:] and one.trainer.levels[-1][0] == now for one in vital
            )
            if now >= seconds:
                return
        for rank in watched.ranks:
            for one in (rank.trainer, *(rank.workers[pid] for pid in rank.alive[-1][:_MOST_GLANCED])):
                one.glance()
        time.sleep(random.expovariate(SAMPLES_A_SECOND))  # a steady beat could fall in with the loop's own


def _count(rank: WatchedRank, now: float, is_first: bool, weighs: bool) -> None:
    found = workers_of(rank.trainer.process)
    rank.alive.append([one.pid for one in found])
    rank.trainer.count(now)
    rank.has_training_threads = rank.has_training_threads or has_training_threads(rank.trainer.process)
    for number, process in enumerate(found):
        if process.pid not in rank.workers:
            method = start_method_of(process, rank.trainer.process)
            # It was named at some time since the last count.
            starting = 0 if method == "fork" else max(0, min(now, age_of(process)) - _COUNT_EVERY / 2)
            rank.workers[process.pid] = Followed(
                process, is_new=not is_first, start_method=method, starting=starting
            )
        worker = rank.workers[process.pid]
        worker.count(now)
        if weighs and number < _MOST_WEIGHED:
            worker.weigh(now)
            worker.has_connections |= bool(connections_of(process) - connections_of(rank.trainer.process))
