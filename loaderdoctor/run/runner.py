"""Runs the user's command once, under a plan, and hands back what was recorded."""

import linecache
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import psutil

import loaderdoctor
from loaderdoctor.analysis.recording import Recording, Stack
from loaderdoctor.config import Config
from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol import Plan, is_user_file
from loaderdoctor.result import GuardReport
from loaderdoctor.run import secrets, tree
from loaderdoctor.run.cgroups import Cgroups
from loaderdoctor.run.command import Command
from loaderdoctor.run.environment import trial_environment
from loaderdoctor.run.guard import Guard
from loaderdoctor.run.streams import ReplayedInput, Tail
from loaderdoctor.run.supervisor import Supervisor
from loaderdoctor.run.warden import Channel

# The working folder comes off the path: a user's random.py must not stand in for the library's.
_START_WARDEN = (
    "import sys; sys.path[:] = [p for p in sys.path if p] + [sys.argv[2]]; "
    "from loaderdoctor.run.warden import main; main()"
)
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(loaderdoctor.__file__))
_WARDEN_SECONDS = 60


class ScriptRunner:
    def __init__(self, command: Command, config: Config, stdin: int | None = None) -> None:
        if sys.platform == "win32":
            raise UsageError("Trials need Linux or macOS. On Windows, run loaderdoctor inside WSL.")
        self._command = command
        self._config = config
        self._input = ReplayedInput(stdin)
        self._cgroups = Cgroups()
        self.guard = Guard(config, command.typed)
        self._secrets = secrets.known_secrets(command.typed, os.environ)

    def run(self, plan: Plan, seconds: float, alive: Callable[[str], None]) -> Recording:
        began, over = time.monotonic(), threading.Event()
        ours, theirs = socket.socketpair()
        channel = Channel(ours)
        with theirs:
            warden = subprocess.Popen(
                [sys.executable, "-c", _START_WARDEN, str(theirs.fileno()), _PACKAGE_PARENT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not reach the script's own handlers
            )
        assert warden.stdin and warden.stdout and warden.stderr
        self._input.feed(warden.stdin, over)
        stdout, stderr = Tail(warden.stdout), Tail(warden.stderr)
        try:
            recording = self._supervise(plan, channel, warden.pid, began + seconds, alive)
        finally:
            over.set()
            channel.close()
            warden.wait()
        if recording is None:
            raise UsageError(f"Cannot set up a trial. Check that TMPDIR is writable.\n{stderr.text()}")
        recording.stdout, recording.stderr = (self._mask(tail.text()) for tail in (stdout, stderr))
        recording.refused += self.guard.collect_refusals(recording.stderr)
        recording.seconds = time.monotonic() - began
        return recording

    def guard_report(self) -> GuardReport:
        return self.guard.report()

    def _supervise(
        self, plan: Plan, channel: Channel, warden: int, deadline: float, alive: Callable[[str], None]
    ) -> Recording | None:
        ready = channel.receive(_WARDEN_SECONDS)
        if ready is None:
            return None
        plan = plan._replace(
            folder=ready["folder"], warden=warden, tracer=os.getpid(), writable=self.guard.writable()
        )
        supervisor = Supervisor(
            plan, channel, psutil.Process(warden), self._config.hang_timeout, self._cgroups
        )
        channel.send(argv=self._command.argv, env=trial_environment(plan), writable=self.guard.kernel_rules())
        supervisor.watch(deadline, alive)
        channel.send(stop=True)
        while (message := channel.receive(_WARDEN_SECONDS)) is not None and "stopped" not in message:
            pass
        if message is None:  # someone killed the warden
            tree.kill(supervisor.seen)
        recording = supervisor.recording
        recording.events = supervisor.reader.all()
        self._add_sampled_lines(recording)
        self._mask_sources(recording)
        self.guard.collect(plan.folder, recording)
        return recording

    def _mask(self, text: str) -> str:
        return secrets.mask_text(text, self._secrets)

    def _add_sampled_lines(self, recording: Recording) -> None:
        recording.sampled += [
            Stack(event["pid"], tuple(map(tuple, frames)), weight)
            for event in recording.of("stacks")
            for frames, weight in event["stacks"]
        ]
        for file, line, _ in {frame for stack in recording.sampled for frame in stack.frames}:
            if is_user_file(file):
                recording.source_lines[file, line] = self._mask(linecache.getline(file, line).strip()[:200])

    def _mask_sources(self, recording: Recording) -> None:
        for event in recording.events:
            named = [event.get(name) for name in ("site", "created", "fetch", "collate_site", "sampler_site")]
            for site in (*named, *(step["site"] for step in event.get("steps", []))):
                if site:
                    site["source"] = self._mask(site["source"])
        for frames in recording.stacks.values():
            for frame in frames:
                frame.source = self._mask(frame.source)
