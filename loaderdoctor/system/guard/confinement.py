"""What the kernel is to do about a trial's writes and connections. It is set up before the script's exec."""

import ctypes
import json
import os
import socket
import sys
from pathlib import Path
from typing import NamedTuple

from loaderdoctor.probe.protocol import gate
from loaderdoctor.probe.protocol.folder import CONFINEMENT_FILE, OWN_FAULT
from loaderdoctor.system import trial_folder
from loaderdoctor.system.guard import calls, landlock, overlay

_PR_SET_PTRACER = 0x59616D61


class Confinement(NamedTuple):
    writable: list[str] | None  # the kernel refuses writes elsewhere, unless this is None
    overlays: list[str]
    showing_through: list[str]
    has_landlock: bool
    holds_calls: bool  # for the warden to answer
    allowed_hosts: list[str]

    def open_paths(self, folder: str) -> list[str] | None:
        return None if self.writable is None else [folder, *self.overlays, *self.writable]

    def enter(self, folder: str) -> None:
        try:
            if self.overlays:
                overlay.leave_the_hosts_mounts()
                overlay.lay_over(folder, self.overlays, self.showing_through)
            # Only now do these names lead to the overlays. The disk beneath them stays closed.
            if (paths := self.open_paths(folder)) and self.has_landlock:
                landlock.confine(paths)
            elif paths:
                overlay.close_all_but(folder, self.overlays, self.writable or [])
            if self.holds_calls:
                _hand_calls_to_the_warden(folder)
        except OSError as error:
            advice = " Try --no-overlay." if self.overlays else ""
            os.write(2, os.fsencode(f"{OWN_FAULT} the write guard could not start ({error}).{advice}\n"))
            os._exit(1)


def _hand_calls_to_the_warden(folder: str) -> None:
    with socket.socket(socket.AF_UNIX) as warden:
        warden.connect(gate.address_of(folder))
        listener = calls.hold()
        socket.send_fds(warden, [json.dumps([gate.CONFINED]).encode()], [listener])
        os.close(listener)


def command_to_confine(folder: str) -> list[str]:
    """Confines its own process, which then becomes the program that follows. -E keeps the probe out of it."""
    python, *arguments = trial_folder.helper_command(__name__, folder)
    return [python, "-E", *arguments]


def main() -> None:
    folder, _, *program = sys.argv[1:]
    warden, fields = json.loads(Path(folder, CONFINEMENT_FILE).read_text())
    confinement = Confinement(*fields)._replace(overlays=[])
    if not confinement.has_landlock:
        sys.exit(f"{OWN_FAULT} without Landlock, a task that a daemon starts cannot be guarded.")
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (warden, 0, 0, 0)))  # it is no parent here
    confinement.enter(folder)
    os.execv(program[0], program)
