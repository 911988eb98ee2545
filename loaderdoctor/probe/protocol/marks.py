"""Whose code a frame is in, and the marks by which a sampled stack is charged to a part of the loop."""

from __future__ import annotations

import functools
import os
import re
from typing import Any, Callable, TypeVar

PROBE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
BOOT_FOLDER = os.path.join(PROBE_FOLDER, "boot")
# A patch imports these. They are a library, even where loaderdoctor runs from a checkout.
_HELPERS = tuple(os.path.join(os.path.dirname(PROBE_FOLDER), name) for name in ("cache", "random_state"))

READING, COLLATING = "<loaderdoctor: reading>", "<loaderdoctor: collating>"
STALLING = "<loaderdoctor: neither model nor data>"
CONNECTING = "<loaderdoctor: connecting>"  # the guard stands in for a socket's own connect
OWN_WORK = "<loaderdoctor: waiting or recording>"  # nothing beneath it is charged to the script
WATCHED = "_loaderdoctor_watches"  # On a stand-in for a collate function, it names the script's own.
Function = TypeVar("Function", bound=Callable[..., Any])


def marked(mark: str) -> Callable[[Function], Function]:
    """Gives a function's frames the mark as their name. A sampler outside the process sees no more."""

    def rename(function: Function) -> Function:
        names = [name for name in ("co_name", "co_qualname") if hasattr(function.__code__, name)]
        function.__code__ = function.__code__.replace(**dict.fromkeys(names, mark))  # type: ignore[arg-type]
        return function

    return rename


def is_machinery(file: str) -> bool:
    """Python itself, torch or the probe."""
    if file.startswith(("<frozen", PROBE_FOLDER)):
        return True
    if "-packages" in file:
        return f"{os.sep}torch{os.sep}" in file
    return f"{os.sep}python3." in file and re.search(r"/lib(64)?/python3\.\d+t?/", file) is not None


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file or file.startswith(_HELPERS)
    return not (installed or file.startswith("<") or is_machinery(file))
