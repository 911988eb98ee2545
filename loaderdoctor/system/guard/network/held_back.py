"""The requests that trials were kept from sending, as the report gives them."""

import contextlib
import json
import os
import re

from loaderdoctor.measure.recording import Obstruction
from loaderdoctor.probe.protocol.folder import HELD_BACK_FILE
from loaderdoctor.probe.protocol.wire.messages import ENCRYPTED, UNKNOWN
from loaderdoctor.system.guard.network.gate import HeldBack
from loaderdoctor.system.guard.network.servers import name_of

# A webhook's path is its secret, and has no name by which that could be known.
_MAY_BE_A_KEY = re.compile(r"[\w+=%:~-]{16,}")
_IS_WORDS = re.compile(r"([A-Z]?[a-z]{1,15}\d{0,8}|\d{1,8})([_=-]([A-Z]?[a-z]{1,15}\d{0,8}|\d{1,8}))*")
_WHY_UNKNOWN = {
    ENCRYPTED: "a connection to {} that compiled code or another program encrypts",
    UNKNOWN: "data for {}, in a protocol that loaderdoctor cannot read",
}
_LINES_TO_AN_ERROR = 5


def read(folder: str) -> list[HeldBack]:
    requests = []
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, HELD_BACK_FILE)) as lines:
        for line in lines:
            with contextlib.suppress(ValueError):
                requests.append(HeldBack(*json.loads(line)))
    return requests


def shown(request: HeldBack) -> str:
    path = re.sub(r";[^/]*", "", request.path)
    path = re.sub(r"(?i)(hooks?|token|key|secret)/(?!$).*", r"\1/***", path)
    path = _MAY_BE_A_KEY.sub(lambda part: part[0] if _IS_WORDS.fullmatch(part[0]) else "***", path)
    return f"{request.verb} {request.host}{path}"[:200]


def obstruction(requests: list[HeldBack], output: str) -> Obstruction | None:
    """Returns the guard's part in a trial's failure. A script may also fail on a made-up reply."""
    if not requests:
        return None
    if request := next((one for one in requests if one.stops), None):
        what = shown(request)
        if request.verb in _WHY_UNKNOWN:
            what = _WHY_UNKNOWN[request.verb].format(request.host)
        doubt = "" if request.is_a_change else ", and could not tell whether that would change something"
        return Obstruction(f"held back {what}{doubt}", name_of(request.host), is_network=True)
    failed_at = [
        (os.path.basename(file), int(line)) for file, line in re.findall(r'File "(.+)", line (\d+)', output)
    ]
    culprits = [
        one
        for one in requests
        if one.line
        and any(
            file == one.line[0] and 0 <= line - one.line[1] <= _LINES_TO_AN_ERROR for file, line in failed_at
        )
    ]
    request = (culprits or requests)[-1]
    deed = f"held back {shown(request)}, and made up a reply"
    return Obstruction(deed, name_of(request.host), is_certain=bool(culprits), is_network=True)
