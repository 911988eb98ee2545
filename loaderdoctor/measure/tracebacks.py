"""Reads the tracebacks in a script's output."""

import re

from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.record.base import Location
from loaderdoctor.record.hangs import Death

_EXCEPTION = re.compile(r"^(?:\[\w+\]:\s*)?([\w.]*(?:Error|Exception|Exit|Interrupt)\b.*)$", re.MULTILINE)
_FRAME = re.compile(r'File "([^"]+)", line (\d+), in .*\n(?: {4}(.*))?')
# As threading and multiprocessing print the end of one of theirs.
_DEATH = re.compile(r"(?:Exception in (thread .*)|(Process \S+)):\nTraceback.*\n((?: .*\n)+)(\S.*)")


def last_error(output: str) -> str:
    errors = _EXCEPTION.findall(output) or output.splitlines()
    return str(errors[-1]).strip()[:200] if errors else ""


def last_user_line(traceback: str) -> Location | None:
    frames = [frame for frame in _FRAME.findall(traceback) if is_user_file(frame[0])]
    return Location(file=frames[-1][0], line=int(frames[-1][1]), source=frames[-1][2]) if frames else None


def deaths(output: str) -> list[Death]:
    return [
        Death(who=process or f"The {thread}", error=f"died of {error[:200]}", location=last_user_line(frames))
        for thread, process, frames, error in _DEATH.findall(output)
    ]
