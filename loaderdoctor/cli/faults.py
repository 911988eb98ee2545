"""What a result says of a fault of loaderdoctor's own that cut its run short."""

import os

from loaderdoctor.errors import OwnFault
from loaderdoctor.run import secrets

FAULT_OPENING = "A fault in loaderdoctor stopped this run"


def describe_fault(fault: Exception, typed: list[str]) -> str:
    cause = str(fault) if isinstance(fault, OwnFault) else f"{type(fault).__name__}: {fault}"
    masked = secrets.mask_text(cause, secrets.known_secrets(typed, os.environ))
    return f"{FAULT_OPENING}: {masked[:1000]}"
