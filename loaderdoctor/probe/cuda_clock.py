"""Times loader calls on the CUDA stream, without making the host wait.

An event goes on the stream when a call is entered and when it is left. The gap between the two is
the time that the stream stood idle for the loader; the host's own wait overstates that.
"""

from __future__ import annotations

from collections import deque
from typing import Any, Callable

_MAX_PENDING = 4096


class CudaClock:
    def __init__(self, cuda: Any, record: Callable[[tuple[int, ...]], None]) -> None:
        self._cuda = cuda
        self._record = record
        self.device: int | None = None
        self._pending: deque[tuple[int, int, Any, Any]] = deque()
        self._spare: list[Any] = []
        self._previous: Any = None
        self._now = 0

    def mark(self) -> Any:
        """An event on the script's stream, or None where recording one would disturb the script."""
        cuda = self._cuda
        if not cuda.is_initialized() or len(self._pending) >= _MAX_PENDING:
            return None
        if self.device is None:
            self.device = self._device_in_use()
            if self.device is None:
                return None
        # Asking about capture on any other device could create a context there.
        if cuda.current_device() == self.device and cuda.is_current_stream_capturing():
            return None
        event = self._spare.pop() if self._spare else cuda.Event(enable_timing=True)
        event.record(cuda.current_stream(self.device))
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
                self._now += round(self._previous.elapsed_time(entered) * 1e6)
                self._spare.append(self._previous)
            began = self._now
            self._now += round(entered.elapsed_time(left) * 1e6)
            self._record((pass_id, number, began, self._now))
            self._spare.append(entered)
            self._previous = left

    def drain(self) -> None:
        """Wait for the last events. Only for use after the timed window."""
        if self._pending:
            self._pending[-1][3].synchronize()
            self.collect()

    def _device_in_use(self) -> int | None:
        cuda = self._cuda
        devices = [cuda.current_device(), *range(cuda.device_count())]
        return next((device for device in devices if cuda.memory_allocated(device) > 0), None)
