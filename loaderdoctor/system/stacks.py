"""Reads another process's Python stack."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

import psutil

from loaderdoctor.probe.protocol.folder import CAUGHT_SIGNAL, CAUGHT_SUFFIX, STACK_SIGNAL, STACKS_FOLDER

Frame = dict[str, Any]  # filename, line, name, and from py-spy, locals
_ANSWER_SECONDS = 0.15


def program() -> str | None:
    return shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")


def why_no_tracing(pid: int) -> str | None:
    found = program()
    if found is None:
        return "py-spy is not installed"
    try:
        done = subprocess.run(
            [found, "dump", "--pid", str(pid)], capture_output=True, timeout=10, text=True, errors="replace"
        )
    except (OSError, subprocess.SubprocessError) as error:
        return f"py-spy could not run ({type(error).__name__})"
    if done.returncode == 0:
        return None
    if "ermission" in done.stderr or "not permitted" in done.stderr:
        return "this system refuses tracing (in Docker, add --cap-add SYS_PTRACE)"
    return f"py-spy failed ({done.stderr.strip().partition(chr(10))[0][:120]})"


def spy(pid: int) -> list[list[Frame]] | None:
    """Each thread's frames, innermost first. None where tracing is refused."""
    found = program()
    if found is None:
        return None
    command = [found, "dump", "--json", "--locals", "--nonblocking", "--pid", str(pid)]
    try:
        threads = json.loads(subprocess.run(command, capture_output=True, timeout=10, check=True).stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
    threads.sort(key=lambda thread: thread.get("os_thread_id") != pid)
    return [thread["frames"] for thread in threads]


def is_probed(pid: int, folder: str) -> bool:
    return os.path.exists(os.path.join(folder, STACKS_FOLDER, str(pid)))


def _signal(process: psutil.Process, number: int) -> None:
    """A process that has become another program no longer handles it, and would die."""
    with contextlib.suppress(psutil.Error, OSError):
        if sys.platform == "linux":
            handled = Path(f"/proc/{process.pid}/status").read_text().partition("SigCgt:")[2].split()[0]
            if not int(handled, 16) >> (number - 1) & 1:
                return
        process.send_signal(number)
        time.sleep(_ANSWER_SECONDS)


def caught_error(process: psutil.Process, folder: str) -> str | None:
    """One that the process has swallowed just now, or just after it was last asked."""
    path = Path(folder, STACKS_FOLDER, f"{process.pid}{CAUGHT_SUFFIX}")
    _signal(process, CAUGHT_SIGNAL)
    if not path.exists():
        return None
    error = path.read_text(errors="replace")
    path.unlink()
    return error or None


def ask(process: psutil.Process, folder: str) -> list[list[Frame]]:
    """Has the probe's faulthandler write the stack, which needs neither tracing nor the interpreter lock."""
    if not is_probed(process.pid, folder):
        return []
    with open(os.path.join(folder, STACKS_FOLDER, str(process.pid)), errors="replace") as stream:
        stream.seek(0, os.SEEK_END)
        _signal(process, STACK_SIGNAL)
        blocks = stream.read().split("(most recent call first):")[1:]
    return [[_frame(line) for line in block.splitlines() if _is_frame(line)] for block in reversed(blocks)]


def _is_frame(line: str) -> bool:
    return line.startswith('  File "') and '", line ' in line


def _frame(line: str) -> Frame:
    file, _, rest = line.removeprefix('  File "').rpartition('", line ')
    number, _, name = rest.partition(" in ")
    return {"filename": file, "line": int(number) if number.isdigit() else 0, "name": name}
