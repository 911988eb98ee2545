"""What this host allows, and ways to stand in for one that allows less."""

import ctypes
import os
import struct
import subprocess

import pytest

from loaderdoctor.system.guard import landlock

NOBODY = 65534
_UNSHARE = {"x86_64": 272, "aarch64": 97}


def _has_namespaces():
    try:
        return subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode == 0
    except FileNotFoundError:
        return False


needs_landlock = pytest.mark.skipif(not landlock.is_available(), reason="this kernel has no Landlock")
needs_overlay = pytest.mark.skipif(not _has_namespaces(), reason="this host allows no user namespace")


def refuse_namespaces():
    """As Docker's default seccomp profile does. For a child process, before its exec."""
    load, jump_if_equal, give, allow, deny = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50001
    steps = [(load, 0, 0, 0), (jump_if_equal, 0, 1, _UNSHARE[os.uname().machine])]
    steps += [(give, 0, 0, deny), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def as_ordinary_user(command, owned, needed):
    """Root becomes nobody, who `owned` is given to, and who finds the way to each `needed` path open."""
    if os.geteuid():
        return command
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", owned], check=True)
    closed = {
        top for path in (owned, *needed) for top in path.resolve().parents if not top.stat().st_mode & 1
    }
    # In a mount namespace of its own, an overlay shows each closed folder with another mode.
    steps = [
        f'layers=$(mktemp -d -p "$1") && mkdir -m 755 $layers/upper $layers/work && mount -t overlay open '
        f"-o lowerdir={top},upperdir=$layers/upper,workdir=$layers/work {top}"
        for top in sorted(closed)
    ]
    become = f'shift; exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"'
    return ["unshare", "--mount", "sh", "-ec", "\n".join([*steps, become]), "sh", str(owned.parent), *command]
