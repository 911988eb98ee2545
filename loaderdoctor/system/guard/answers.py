"""Answers the system calls that the kernel holds for the warden."""

import errno
import os
import select
from pathlib import Path

from loaderdoctor.probe.protocol.gate import CONFINEMENT_TEST
from loaderdoctor.system.guard.calls import MACHINE, Call
from loaderdoctor.system.guard.network.connects import Connects

_MOST_PATH_BYTES = 4096


def answer_calls(connects: Connects, writable: list[str] | None, listener: int) -> None:
    """Returns when the last process behind `listener` has ended."""
    assert MACHINE is not None
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    while poller.poll()[0][1] & select.POLLIN:
        if (call := Call.next_of(listener)) is None:
            continue
        try:
            if call.number == MACHINE.connect:
                connects.connect(call)
            elif call.number == MACHINE.sendto:
                connects.sendto(call)
            else:
                _alter(call, call.number in MACHINE.by_folder_and_path, writable)
        except Exception as error:  # a call that is never answered would hang the script
            call.answer(error=getattr(error, "errno", None) or errno.EACCES)
    os.close(listener)


def _alter(call: Call, has_folder: bool, writable: list[str] | None) -> None:
    """Refuses to change the mode, the owner, the times or the length of a file of the user's."""
    pointer = call.arguments[has_folder]
    typed = os.fsdecode(call.memory(pointer, _MOST_PATH_BYTES).partition(b"\0")[0]) if pointer else ""
    start = f"fd/{call.descriptor}" if has_folder and call.descriptor >= 0 else "cwd"
    folder = "/" if typed.startswith("/") else os.readlink(f"/proc/{call.thread}/{start}")
    whole = os.path.join(folder, typed).replace("/proc/self/", f"/proc/{call.thread}/")
    path = Path(os.path.realpath(whole))
    if typed == CONFINEMENT_TEST:
        call.answer()
    elif (
        writable is None
        or not folder.startswith("/")
        or any(map(path.is_relative_to, writable))
        or (os.path.islink(whole) and _is_the_link_itself(call, whole, writable))
    ):
        call.carry_out()
    else:
        call.answer(error=errno.EACCES if os.path.lexists(path) else errno.ENOENT)


def _is_the_link_itself(call: Call, link: str, writable: list[str]) -> bool:
    """`cp -a` and `tar` set the times of a new link, wherever it leads."""
    does_not_follow = 0x100 in (call.arguments[3], call.arguments[4])
    return does_not_follow and any(
        map(Path(os.path.realpath(os.path.dirname(link))).is_relative_to, writable)
    )
