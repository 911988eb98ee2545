"""The files that a user names one by one: --markdown, --junit and a baseline."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from loaderdoctor.errors import UsageError
from loaderdoctor.record.own_files import CHECK_FILE, JUNIT_FILE, RESULT_FILE
from loaderdoctor.record.store import is_foreign, write_whole

_LIKE = {"markdown": CHECK_FILE, "junit": JUNIT_FILE, "baseline": RESULT_FILE}


def check_named_files(flags: dict[str, Any]) -> None:
    """These flags are easily taken for switches, and would then swallow the script's name."""
    paths = {flag: Path(flags[flag]) for flag in ("markdown", "junit") if flags[flag]}
    for flag, path in paths.items():
        _refuse_foreign(flag, path)
    files = [os.path.realpath(path) for path in paths.values() if not _is_stream(path)]
    if len(set(files)) < len(files):
        raise UsageError(f"--markdown and --junit both name {flags['junit']}. Give each its own file.")


def write_named_file(flag: str, path: Path, text: str) -> None:
    _refuse_foreign(flag, path)  # it may have appeared during the run
    try:
        if (descriptor := _standard_descriptor(path)) is not None:
            (sys.stdout if descriptor == 1 else sys.stderr).write(text)
        elif _is_stream(path):
            with contextlib.suppress(BrokenPipeError):
                path.write_text(text, encoding="utf-8")
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(Path(os.path.realpath(path)), text)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file.") from None


def _refuse_foreign(flag: str, path: Path) -> None:
    real = Path(os.path.realpath(path))
    is_placeholder = os.path.isfile(real) and os.path.getsize(real) == 0  # as mktemp makes
    if not (_is_stream(path) or is_placeholder) and is_foreign(real, _LIKE[flag]):
        raise UsageError(f"--{flag} would replace {path}, which loaderdoctor did not write. Name a new file.")


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a pipe, which is written to and never replaced."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or _standard_descriptor(path) is not None


def _standard_descriptor(path: Path) -> int | None:
    """With stdout sent to a log, /dev/stdout is a plain file like any other."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
