"""Has Linux hold a few system calls of a trial's processes until the warden has answered them (seccomp)."""

import contextlib
import ctypes
import errno
import functools
import os
import struct
import sys
import threading
from pathlib import Path
from typing import NamedTuple


class _Machine(NamedTuple):
    audit_number: int
    seccomp: int
    connect: int
    sendto: int
    by_path: tuple[
        int, ...
    ]  # calls that change a file's mode, owner, times or length, which Landlock lets by
    by_folder_and_path: tuple[int, ...]


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 317, 42, 44, (76, 90, 92, 94, 132, 235), (260, 268, 280, 452)),
    "aarch64": _Machine(0xC00000B7, 277, 203, 206, (45,), (53, 54, 88, 452)),
}
MACHINE = _MACHINES.get(os.uname().machine) if sys.platform == "linux" else None
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _ASK = 0x7FFF0000, 0x7FC00000
_PR_SET_NO_NEW_PRIVS, _SET_FILTER = 38, 1
_KEEP_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS = 4, 8, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_CARRY_OUT, _AT_THAT_NUMBER = 1, 1
# multiprocessing connects for each tensor that a worker hands over. Its addresses have lengths in this range.
_UNASKED_LENGTHS = range(33, 110)
_libc = ctypes.CDLL(None, use_errno=True)


def _program(machine: _Machine) -> bytes:
    """Classic BPF, whose jumps count the steps to skip."""
    ask, allow = (_RETURN, 0, 0, _ASK), (_RETURN, 0, 0, _ALLOW)
    third_argument, sixth_argument = (_LOAD, 0, 0, 32), (_LOAD, 0, 0, 56)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine.audit_number), allow, (_LOAD, 0, 0, 0)]
    for number in (*machine.by_path, *machine.by_folder_and_path):
        steps += [(_IF_EQUAL, 0, 1, number), ask]
    steps += [(_IF_EQUAL, 0, 5, machine.connect), third_argument]
    steps += [
        (_IF_AT_LEAST, 0, 1, _UNASKED_LENGTHS.start),
        (_IF_AT_LEAST, 0, 1, _UNASKED_LENGTHS.stop),
        ask,
        allow,
    ]
    steps += [(_IF_EQUAL, 0, 3, machine.sendto), sixth_argument, (_IF_AT_LEAST, 0, 1, 16), ask, allow]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def hold() -> int:
    """From now on, in this thread and all that it starts. Returns the descriptor that answers the calls."""
    if MACHINE is None:
        raise OSError(errno.ENOSYS, "seccomp needs Linux on x86-64 or ARM64")
    steps = _program(MACHINE)
    code = ctypes.create_string_buffer(steps)
    program = struct.pack("HP", len(steps) // 8, ctypes.addressof(code))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for more in (_IGNORE_SIGNALS, 0):  # the first came with Linux 5.19
        numbers = map(ctypes.c_long, (MACHINE.seccomp, _SET_FILTER, _KEEP_SPECULATION | _NEW_LISTENER | more))
        if (listener := _libc.syscall(*numbers, program)) >= 0:
            return int(listener)
    raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")


@functools.cache
def can_be_held() -> bool:
    """Tries it in a thread, which takes its filter with it when it ends."""
    outcome = []

    def attempt() -> None:
        with contextlib.suppress(OSError):
            listener = hold()
            _control(listener, _ADD_DESCRIPTOR, struct.pack("Q4I", 0, 0, listener, 0, 0))
            outcome.append(ctypes.get_errno() == errno.ENOENT)  # before Linux 5.9, the request is unknown
            os.close(listener)

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")  # from 2 on, no parent may read its child's memory
    return any(outcome) and not (yama.exists() and int(yama.read_text()) > (1 if os.geteuid() else 2))


def _control(listener: int, request: int, content: bytes) -> bytes | None:
    """Returns None if that failed, as it does when the caller has been killed meanwhile."""
    buffer = ctypes.create_string_buffer(content, len(content))
    return buffer.raw if _libc.ioctl(listener, ctypes.c_ulong(request), buffer) >= 0 else None


class Call(NamedTuple):
    listener: int
    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]

    @classmethod
    def next_of(cls, listener: int) -> "Call | None":
        if (content := _control(listener, _RECEIVE, bytes(80))) is None:
            return None
        call_id, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", content)
        return cls(listener, call_id, thread, number, tuple(arguments))

    @property
    def descriptor(self) -> int:
        """The first argument, which is negative where it stands for the working folder."""
        return ctypes.c_int(self.arguments[0]).value

    def memory(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)

    def carry_out(self) -> None:
        _control(self.listener, _SEND, struct.pack("QqiI", self.id, 0, 0, _CARRY_OUT))

    def answer(self, value: int = 0, error: int = 0) -> None:
        _control(self.listener, _SEND, struct.pack("QqiI", self.id, value, -error, 0))

    def replace_descriptor(self, ours: int) -> None:
        """The caller's first argument then refers to our file, which blocks or not as its own did."""
        described = Path(f"/proc/{self.thread}/fdinfo/{self.descriptor}").read_text()
        flags = int(described.partition("flags:")[2].split()[0], 8)
        os.set_blocking(ours, not flags & os.O_NONBLOCK)
        request = struct.pack("Q4I", self.id, _AT_THAT_NUMBER, ours, self.descriptor, flags & os.O_CLOEXEC)
        if _control(self.listener, _ADD_DESCRIPTOR, request) is None:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
