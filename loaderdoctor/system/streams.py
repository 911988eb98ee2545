"""A trial's standard streams: the same input for each, and only the end of its output."""

import contextlib
import os
import stat
import threading
from typing import IO

_TAIL_BYTES = 1 << 16
_MAX_INPUT_BYTES = 1 << 28


class Tail:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._kept = b""
        self._thread = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._thread.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while data := os.read(pipe.fileno(), _TAIL_BYTES):
                self._kept = (self._kept + data)[-_TAIL_BYTES:]

    def text(self) -> str:
        self._thread.join(timeout=2)
        # A progress bar redraws its line; keep the last state.
        lines = self._kept.decode(errors="replace").split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class ReplayedInput:
    """What was piped or redirected to loaderdoctor. From a terminal, a trial reads nothing."""

    def __init__(self, descriptor: int | None) -> None:
        self._chunks: list[bytes] = []
        self._changed = threading.Condition()
        self._ended = descriptor is None or not _is_data(descriptor)
        if not self._ended:
            threading.Thread(target=self._collect, args=(descriptor,), daemon=True).start()

    def _collect(self, descriptor: int) -> None:
        total = 0
        with contextlib.suppress(OSError):
            while total < _MAX_INPUT_BYTES and (data := os.read(descriptor, 1 << 16)):
                total += len(data)
                with self._changed:
                    self._chunks.append(data)
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def feed(self, pipe: IO[bytes], trial_over: threading.Event) -> None:
        threading.Thread(target=self._feed, args=(pipe, trial_over), daemon=True).start()

    def _feed(self, pipe: IO[bytes], trial_over: threading.Event) -> None:
        sent = 0
        with contextlib.suppress(OSError), pipe:
            while not trial_over.is_set():
                with self._changed:
                    if sent == len(self._chunks):
                        if self._ended:
                            return
                        self._changed.wait(timeout=1)
                        continue
                pipe.write(self._chunks[sent])
                pipe.flush()
                sent += 1


def _is_data(descriptor: int) -> bool:
    try:
        mode = os.fstat(descriptor).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) or stat.S_ISFIFO(mode)
