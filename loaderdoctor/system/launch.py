"""One start of the user's command, under a warden, from its launch to its clean-up."""

import socket
import subprocess
import threading
from pathlib import Path

import psutil

from loaderdoctor.errors import UsageError
from loaderdoctor.probe.protocol.folder import PLANS_FOLDER
from loaderdoctor.probe.protocol.plan import Plan
from loaderdoctor.system import tree, trial_folder
from loaderdoctor.system.streams import ReplayedInput, Tail
from loaderdoctor.system.warden import Channel

_WARDEN_SECONDS = 60


class Launch:
    def __init__(self, stdin: ReplayedInput, working_folder: Path | None) -> None:
        self._over = threading.Event()
        self._plans = 0
        self.folder = ""
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs:
            self._warden = warden = subprocess.Popen(
                trial_folder.helper_command(Channel.__module__, str(theirs.fileno())),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=working_folder,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not reach the script's own handlers
            )
        assert warden.stdin and warden.stdout and warden.stderr
        stdin.feed(warden.stdin, self._over)
        self.stdout, self.stderr = Tail(warden.stdout), Tail(warden.stderr)

    def wait_until_ready(self) -> psutil.Process:
        ready = self.channel.receive(_WARDEN_SECONDS)
        if ready is None:
            raise UsageError(f"Cannot set up a trial. Check that TMPDIR is writable.\n{self.stderr.text()}")
        self.folder = ready["folder"]
        return psutil.Process(self._warden.pid)

    def send_plan(self, plan: Plan) -> None:
        self._plans += 1
        partial = Path(self.folder, PLANS_FOLDER, "partial")
        partial.write_text(plan.encode())
        partial.replace(partial.with_name(str(self._plans)))

    def stop(self, seen: set[psutil.Process]) -> None:
        """Ends the script. Its folder stays until `close`."""
        self.channel.send(stop=True)
        while (message := self.channel.receive(_WARDEN_SECONDS)) is not None and "stopped" not in message:
            pass
        if message is None:  # someone killed the warden
            tree.kill(seen)

    def close(self) -> None:
        self._over.set()
        self.channel.close()
        self._warden.wait()
