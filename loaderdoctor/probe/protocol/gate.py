"""How a trial's processes talk to the network gate in their warden. Each question is one line of JSON."""

from __future__ import annotations

import _socket
import json
import os
import sys
from typing import Any

IS_FREE = "is free"  # given an address: whether all may be sent there
OBJECTS = "objects"  # given a request that is not known to read: whether it may be sent all the same
STOP = "stop"  # ends the trial
CONFINED = "confined"  # comes with the descriptor through which a process's system calls are answered
# The kernel asks the gate about no address of this length. The probe uses it for sockets that it watches.
UNASKED_ADDRESS_BYTES = 64
# Where the gate answers a process's system calls, changing the mode of this missing file succeeds.
CONFINEMENT_TEST = "/proc/loaderdoctor"
STOP_EVENT = "loaderdoctor.stop"  # an audit event, raised before the probe has a trial stopped


def address_of(folder: str) -> str:
    """Linux has names without a path, which a long TMPDIR cannot make too long."""
    name = os.path.basename(folder).removesuffix(".trial")
    return f"\0loaderdoctor-gate-of-trial-{name}" if sys.platform == "linux" else f"{folder}/gate"


def ask(folder: str, question: str, *details: Any) -> Any:
    gate = _socket.socket(_socket.AF_UNIX)
    try:
        gate.settimeout(None)  # the script may have set a default
        gate.connect(address_of(folder))
        gate.sendall(json.dumps([question, *details]).encode() + b"\n")
        return json.loads(gate.recv(1 << 10) or b"false")
    finally:
        gate.close()
