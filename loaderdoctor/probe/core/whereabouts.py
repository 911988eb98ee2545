"""Where this process stands: under the trial's overlays, or outside them, as when `srun` started it."""

from __future__ import annotations

import os
import sys

from ..protocol.folder import EVENTS_FOLDER, OUT_OF_REACH, TEMPORARY_FOLDER, door_to
from ..protocol.gate import CONFINEMENT_TEST
from ..protocol.plan import Plan

_ELSEWHERE = (
    "It was started on another machine, or with a temporary folder of its own, and was stopped at once. "
    "Put loaderdoctor inside the launcher: srun --ntasks=1 loaderdoctor sweep train.py"
)


def as_seen_from_here(plan: Plan) -> Plan:
    if not plan.folder:
        return plan
    if plan.overlays and os.path.isdir(f"{door_to(plan.folder)}/{EVENTS_FOLDER}"):
        return plan._replace(folder=door_to(plan.folder))
    if plan.host not in ("", os.uname().nodename) or not os.path.isdir(f"{plan.folder}/{EVENTS_FOLDER}"):
        print(f"{OUT_OF_REACH} {_ELSEWHERE}", file=sys.stderr, flush=True)
        os._exit(1)  # or it would train for real, with no one to stop it
    if plan.confiner and not _is_confined():
        _start_again_confined(plan.confiner)
    if not plan.overlays:
        return plan
    # No overlay would catch this process's writes, so all of them must be diverted.
    os.environ["TMPDIR"] = f"{plan.folder}/{TEMPORARY_FOLDER}"
    return plan._replace(overlays=None)


def _is_confined() -> bool:
    try:
        os.chmod(CONFINEMENT_TEST, 0)
    except FileNotFoundError:
        return False
    except OSError:  # the warden has refused the call, and so has got it
        pass
    return True


def _start_again_confined(confiner: list[str]) -> None:
    """A daemon has started this process, so it has inherited nothing of the kernel's guard."""
    with open("/proc/self/cmdline", "rb") as line:
        arguments = map(os.fsdecode, line.read().split(b"\0")[1:-1])
    try:
        os.execv(confiner[0], [*confiner, sys.executable, *arguments])
    except OSError as error:
        print(f"{OUT_OF_REACH} It was started where the guard is out of reach ({error}).", file=sys.stderr)
        os._exit(1)
