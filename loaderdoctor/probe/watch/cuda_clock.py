"""Times loader calls on the CUDA stream, without making the host wait.

An event goes on the stream when a call is entered and when it is left. The gap between the two is
the time that the stream stood idle for the loader; the host's own wait overstates that.
"""

from __future__ import annotations

import ctypes
import time
from collections import deque
from typing import Any, Callable

from ..protocol.rows import CudaRow

_MAX_PENDING = 4096
_DRAIN_SECONDS, _STALLED_SECONDS, _POLL_SECONDS = 5, 0.3, 0.001
_keep_for_ever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class CudaClock:
    def __init__(self, cuda: Any, record: Callable[[CudaRow], None]) -> None:
        self.cuda = cuda
        self._record = record
        self.device: int | None = None
        self._stream: Any = None
        self._pending: deque[tuple[int, int, Any, Any]] = deque()
        self.spare: list[Any] = []
        self._previous: Any = None
        self._now = self._longest_step = 0

    def _may_record(self) -> bool:
        cuda = self.cuda
        if not cuda.is_initialized():
            return False
        if self.device is None:
            self.device = self._device_in_use()
        # Asking about capture on any other device could create a context there.
        is_capturing = cuda.current_device() == self.device and cuda.is_current_stream_capturing()
        return self.device is not None and not is_capturing

    def note_compute(self) -> None:
        """At a backward pass. A prefetcher calls `next` on a side stream, which is idle by design."""
        if self._may_record():
            self._stream = self.cuda.current_stream(self.device)

    def mark(self) -> Any:
        """An event on the stream that computes, or None where recording one would disturb the script."""
        if len(self._pending) >= _MAX_PENDING or not self._may_record():
            return None
        if self._stream is None:
            current = self.cuda.current_stream(self.device)
            self._stream = (
                self.cuda.default_stream(self.device) if getattr(current, "cuda_stream", 0) else current
            )
        event = self.spare.pop() if self.spare else self._new_event()
        event.record(self._stream)
        return event

    def _new_event(self) -> Any:
        """A forked child that frees a CUDA event aborts. No process can free this one, so they are reused."""
        event = self.cuda.Event(enable_timing=True)
        _keep_for_ever(event)
        return event

    def finish_call(self, pass_id: int, number: int, entered: Any) -> None:
        left = None if entered is None else self.mark()
        if left is not None:
            self._pending.append((pass_id, number, entered, left))
        if entered is not None or len(self._pending) >= _MAX_PENDING:
            self.collect()

    def collect(self) -> None:
        while self._pending and self._pending[0][2].query() and self._pending[0][3].query():
            pass_id, number, entered, left = self._pending.popleft()
            # Summed from neighbours: one elapsed time is a 32-bit float, too coarse over minutes.
            if self._previous is not None:
                step = nanoseconds_between(self._previous, entered)
                self._now, self._longest_step = self._now + step, max(self._longest_step, step)
                self.spare.append(self._previous)
            began = self._now
            self._now += nanoseconds_between(entered, left)
            self._record(CudaRow(pass_id, number, began, self._now))
            self.spare.append(entered)
            self._previous = left

    def drain(self) -> None:
        """After the timed window. The stream may be stuck for good, behind a rank that has stopped."""
        began = moved = time.monotonic()
        while self._pending:
            waiting = len(self._pending)
            self.collect()
            now = time.monotonic()
            moved = now if len(self._pending) < waiting else moved
            if now - began > _DRAIN_SECONDS or now - moved > _STALLED_SECONDS + 2 * self._longest_step / 1e9:
                return
            time.sleep(_POLL_SECONDS)

    def _device_in_use(self) -> int | None:
        cuda = self.cuda
        devices = [cuda.current_device(), *range(cuda.device_count())]
        return next((device for device in devices if cuda.memory_allocated(device) > 0), None)


def nanoseconds_between(earlier: Any, later: Any) -> int:
    """Where the script has changed streams, the later event may have come first."""
    return max(0, round(float(earlier.elapsed_time(later)) * 1e6))
