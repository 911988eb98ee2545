"""Whose code a frame of a stack is in."""

from __future__ import annotations

import functools
import os
import re

PROBE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
BOOT_FOLDER = os.path.join(PROBE_FOLDER, "boot")


def is_machinery(file: str) -> bool:
    """Python itself, torch or the probe."""
    if file.startswith(("<frozen", PROBE_FOLDER)):
        return True
    if "-packages" in file:
        return f"{os.sep}torch{os.sep}" in file
    return f"{os.sep}python3." in file and re.search(r"/lib(64)?/python3\.\d+t?/", file) is not None


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return not (installed or file.startswith("<") or is_machinery(file))
