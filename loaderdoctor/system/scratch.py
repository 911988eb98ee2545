"""A temporary folder that goes away even if loaderdoctor is killed outright."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Its input ends when loaderdoctor does. A job scheduler signals every process at once.
_REMOVER = """
import shutil, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def new_path() -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"ld-{os.urandom(4).hex()}"


@contextlib.contextmanager
def folder_at(path: Path) -> Iterator[Path]:
    path.mkdir(0o700)
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REMOVER, path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as remover:
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            remover.kill()
