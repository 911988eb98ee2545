"""How much of each loader call the GPU stood idle for. The rest was hidden behind work that it had queued."""

from __future__ import annotations

import contextlib
import sys
from collections import deque
from typing import Any, Callable, NamedTuple

from ..protocol.rows import CudaRow
from ..watch.cuda_clock import CudaClock


class Call(NamedTuple):
    loop: str
    part: str
    seconds: float  # on the host


class DeviceWaits:
    """A call is counted only once the stream has got that far, which the host never waits for."""

    def __init__(self, count: Callable[[Call, float], None]) -> None:
        self._count = count  # takes a call, and its idle seconds
        self._clock: CudaClock | None = None
        self._calls: deque[tuple[int, Call]] = deque()
        self._number = 0
        self.has_timed = False

    def mark(self) -> Any:
        """Before a call. None if the host's clock must do."""
        if self._clock is None and "torch.cuda" in sys.modules:
            self._clock = CudaClock(sys.modules["torch.cuda"], self._take)
        try:
            return self._clock and self._clock.mark()
        except RuntimeError:
            return None  # the script's own CUDA error will surface at its next call

    def after_call(self, call: Call, entered: Any) -> None:
        self._number += 1
        if entered is not None:
            self._calls.append((self._number, call))
        else:  # with calls pending, the host is too far ahead of the stream for it to stand idle
            self._count(call, 0 if self._calls else call.seconds)
        if self._clock is not None and self._calls:
            try:
                self._clock.finish_call(0, self._number, entered)
            except RuntimeError:
                self._give_up()

    def _take(self, row: CudaRow) -> None:
        self.has_timed = True
        while self._calls and self._calls[0][0] <= row.call:
            number, call = self._calls.popleft()
            idle = (row.left - row.entered) / 1e9 if number == row.call else call.seconds
            self._count(call, min(idle, call.seconds))

    def _give_up(self) -> None:
        """The stream has not reached these calls, so it was not idle for them."""
        while self._calls:
            self._count(self._calls.popleft()[1], 0)

    def note_compute(self) -> None:
        if self._clock is not None:
            with contextlib.suppress(RuntimeError):
                self._clock.note_compute()

    def close(self) -> None:
        if self._clock is not None:
            with contextlib.suppress(RuntimeError):
                self._clock.drain()
        self._give_up()
