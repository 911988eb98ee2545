"""Samples a trial's stacks with py-spy, or has the probe do it where tracing is refused."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from typing import IO

from loaderdoctor.measure.recording import Frame, Recording, Stack
from loaderdoctor.probe.protocol.folder import LOOKING_IN_PROCESS, PHASE_FILE
from loaderdoctor.system import stacks

_RATE = 100
_MAX_TRACERS = 8
_PROCESS = re.compile(r'process (\d+):".*?";')
_FRAME = re.compile(r"([^;]+?) \((.*?)(?::(\d+))?\)(?:;|$)")


class Sampler:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._tracers: list[tuple[subprocess.Popen[bytes], IO[bytes]]] = []
        self._sampled: set[int] = set()
        self._stopped = False
        self.refusal: str | None = None

    def start(self, pid: int) -> None:
        """That process and its descendants."""
        if pid in self._sampled:  # another of its loops has taken over, and the earlier samples are not its
            self.finish(Recording())
            self._tracers, self._sampled, self._stopped = [], set(), False
        self._sampled.add(pid)
        if self._stopped or len(self._tracers) >= _MAX_TRACERS:
            return
        self.refusal = self.refusal or (None if self._tracers else stacks.why_no_tracing(pid))
        if self.refusal is not None:
            with open(os.path.join(self._folder, PHASE_FILE), "r+b") as phase:
                phase.write(LOOKING_IN_PROCESS.to_bytes(8, sys.byteorder))
            return
        # Without --idle, blocked time vanishes. --nonblocking would lose the deepest stacks most often.
        options = ["--idle", "--subprocesses", "--full-filenames", "--format", "raw", "--rate", str(_RATE)]
        output = tempfile.TemporaryFile()  # noqa: SIM115 - has no name, so nothing is left whatever is killed
        command = [str(stacks.program()), "record", *options, "--output", f"/dev/fd/{output.fileno()}"]
        quiet = subprocess.DEVNULL
        tracer = subprocess.Popen(
            [*command, "--pid", str(pid)],
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            pass_fds=[output.fileno()],
            start_new_session=True,  # it ends by itself when that process does
        )
        self._tracers.append((tracer, output))

    def stop(self) -> None:
        if not self._stopped:
            for tracer, _ in self._tracers:
                tracer.send_signal(signal.SIGINT)
        self._stopped = True

    def finish(self, recording: Recording) -> None:
        self.stop()
        recording.tracing_refused = self.refusal
        for tracer, output in self._tracers:
            with output:
                recording.sampled += filter(None, map(parse_line, output_of(tracer, output)))


def output_of(tracer: subprocess.Popen[bytes], output: IO[bytes]) -> list[str]:
    """Of a py-spy that has been told to stop."""
    try:
        tracer.wait(timeout=5)
    except subprocess.TimeoutExpired:
        tracer.kill()
        tracer.wait()
    output.seek(0)
    return list(map(os.fsdecode, output))


def parse_line(line: str) -> Stack | None:
    """`process 1:"python";process 2:"python";main (a.py:3);read (a.py:9) 17`"""
    text, _, count = line.rstrip().rpartition(" ")
    processes = list(_PROCESS.finditer(text))
    if not processes or not count.isdigit():
        return None
    frames = tuple(
        Frame(file, int(number or 0), name.rpartition(".")[2])
        for name, file, number in _FRAME.findall(text[processes[-1].end() :])
    )
    return Stack(int(processes[-1][1]), frames, int(count))
