"""Where this process stands: under the trial's overlays, or outside them, as when `srun` started it."""

from __future__ import annotations

import os
import sys

from ..protocol.folder import EVENTS_FOLDER, OUT_OF_REACH, TEMPORARY_FOLDER, door_to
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
    if not plan.overlays:
        return plan
    # No overlay would catch this process's writes, so all of them must be diverted.
    os.environ["TMPDIR"] = f"{plan.folder}/{TEMPORARY_FOLDER}"
    return plan._replace(overlays=None)
