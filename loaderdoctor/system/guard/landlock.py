"""Has the Linux kernel refuse writes outside a list of paths, for a process and all that it starts."""

import ctypes
import os
import struct
import sys

# These system calls have the same numbers on every architecture that torch supports.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in (number, *arguments)]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def _version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def is_available() -> bool:
    return _version() > 0


def confine(writable: list[str]) -> None:
    """Version 1 refuses every rename between folders, as between disks. Most programs then copy."""
    on_files = _WRITE_FILE | (_TRUNCATE if _version() >= 3 else 0)
    on_folders = on_files | _REMOVE_AND_MAKE | (_REFER if _version() >= 2 else 0)
    ruleset = _call(_CREATE_RULESET, struct.pack("Q", on_folders), 8, 0)
    for path in filter(os.path.exists, writable):
        descriptor = os.open(path, os.O_PATH)
        try:
            rights = on_folders if os.path.isdir(path) else on_files
            _call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        finally:
            os.close(descriptor)
    ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
