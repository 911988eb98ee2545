"""A small process that owns one trial, and cleans up after it even if loaderdoctor is killed outright.

It talks JSON lines over a socket. In: the launch, then "stop". Out: the trial's folder, the script's
exit status, then "stopped". When the socket closes, for whatever reason, it ends the trial, removes the
folder and leaves.
"""

import contextlib
import ctypes
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from loaderdoctor.probe.protocol.folder import CONFINEMENT_FILE, EVENTS_FOLDER, SHM_NAMES_FOLDER
from loaderdoctor.system import shm, tree, trial_folder
from loaderdoctor.system.guard.answers import answer_calls
from loaderdoctor.system.guard.confinement import Confinement
from loaderdoctor.system.guard.network.connects import Connects
from loaderdoctor.system.guard.network.gate import Gate

_PR_SET_CHILD_SUBREAPER = 36
_TRACKER_GRACE_SECONDS = 0.5


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._buffer = b""
        self.closed = False

    def send(self, **message: Any) -> None:
        with contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, timeout: float | None) -> dict[str, Any] | None:
        while b"\n" not in self._buffer:
            if self.closed or not select.select([self._connection], [], [], timeout)[0]:
                return None
            try:
                data = self._connection.recv(1 << 16)
            except OSError:
                data = b""
            self.closed = not data
            self._buffer += data
        line, self._buffer = self._buffer.split(b"\n", 1)
        message: dict[str, Any] = json.loads(line)
        return message

    def close(self) -> None:
        self._connection.close()


def main() -> None:
    channel = Channel(socket.socket(fileno=int(sys.argv[1])))
    # Not ignored, which the script would inherit. A job scheduler signals every process at once.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    if sys.platform == "linux":  # so that a process that detaches itself stays in this tree
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with trial_folder.made() as folder:
        channel.send(folder=folder)
        launch = channel.receive(None)
        if launch is not None and "argv" in launch:
            _run(channel, launch, folder)
        for stream in (1, 2):  # so that the script's output can be read to its end
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        channel.send(stopped=True)
        while not channel.closed:
            channel.receive(None)


def _run(channel: Channel, launch: dict[str, Any], folder: str) -> None:
    myself, names_before = psutil.Process(), shm.names()
    confinement, trial = Confinement(*launch["confinement"]), tree.Tree(myself, folder)
    Path(folder, CONFINEMENT_FILE).write_text(json.dumps([myself.pid, confinement]))
    gate, confine = (
        Gate(folder, trial, confinement.allowed_hosts),
        functools.partial(confinement.enter, folder),
    )
    try:
        script = subprocess.Popen(
            launch["argv"], env=launch["env"], start_new_session=True, preexec_fn=confine
        )
    except (OSError, subprocess.SubprocessError) as error:
        print(f"Cannot start {launch['argv'][0]}: {error}", file=sys.stderr, flush=True)
        channel.send(exit=127)
        return
    try:
        gate.open(functools.partial(answer_calls, Connects(gate, folder), confinement.open_paths(folder)))
        while channel.receive(0.05) is None and not channel.closed:
            if gate.stops_trial.is_set():
                channel.send(exit=1)
                break
            if script.poll() is not None:
                _let_trackers_finish(myself)
                channel.send(exit=script.returncode)
                break
    finally:
        frozen = trial.freeze()
        pids = {process.pid for process in frozen}
        held = shm.held_inodes(pids)
        tree.end(frozen)
        _reap()
        pids |= {int(name.partition(".")[0]) for name in os.listdir(f"{folder}/{EVENTS_FOLDER}")}
        shm.remove_leftovers(names_before, held, pids, set(os.listdir(f"{folder}/{SHM_NAMES_FOLDER}")))


def _let_trackers_finish(myself: psutil.Process) -> None:
    """multiprocessing's tracker removes the names of a script that has ended."""
    deadline = time.monotonic() + _TRACKER_GRACE_SECONDS
    while time.monotonic() < deadline and tree.descendants(myself):
        time.sleep(0.01)
        _reap()


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
