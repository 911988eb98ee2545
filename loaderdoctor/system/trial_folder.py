"""The folder that holds all of one trial, and the way to start the small processes that own one."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator

from loaderdoctor.probe.protocol.folder import TRIAL_FOLDERS, door_to
from loaderdoctor.probe.protocol.marks import PROBE_FOLDER

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(PROBE_FOLDER))


def helper_command(module: str, argument: str) -> list[str]:
    """Runs that module's `main`. The working folder comes off the path: a user's random.py must not load."""
    path = "import sys; sys.path[:] = [p for p in sys.path if p] + [sys.argv[2]]"
    code = f"{path}; import {module}; {module}.main()"
    return [sys.executable, "-c", code, argument, _PACKAGE_PARENT]


@contextlib.contextmanager
def made() -> Iterator[str]:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="ld"))  # short: sockets live under it
    try:
        for name in TRIAL_FOLDERS:
            os.mkdir(os.path.join(folder, name))
        with contextlib.suppress(OSError):  # a host without it gets no overlay
            os.mkdir(door_to(folder), 0o700)
        yield folder
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(door_to(folder))
        _remove(folder)


def _remove(folder: str) -> None:
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)  # the script may have made a folder read-only
    shutil.rmtree(folder, ignore_errors=True)
