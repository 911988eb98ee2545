"""What the kernel is to do about a trial's writes. It is set up between the script's fork and its exec."""

import os
from typing import NamedTuple

from loaderdoctor.probe.protocol.folder import OWN_FAULT
from loaderdoctor.system.guard import landlock, overlay


class Confinement(NamedTuple):
    writable: list[str] | None  # the kernel refuses writes elsewhere, unless this is None
    overlays: list[str]
    showing_through: list[str]

    def enter(self, folder: str) -> None:
        try:
            if self.overlays:
                overlay.leave_the_hosts_mounts()
                overlay.lay_over(folder, self.overlays, self.showing_through)
            if self.writable is not None:
                # Only now do these names lead to the overlays. The disk beneath them stays closed.
                landlock.confine([folder, *self.overlays, *self.writable])
        except OSError as error:
            advice = " Try --no-overlay." if self.overlays else ""
            os.write(2, os.fsencode(f"{OWN_FAULT} the write guard could not start ({error}).{advice}\n"))
            os._exit(1)
