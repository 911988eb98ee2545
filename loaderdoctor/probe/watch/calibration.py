"""A fixed workload, whose CPU time says how fast this CPU is just now. Stored baselines depend on it."""

from __future__ import annotations

from time import thread_time_ns

from ..core.recorder import recorder
from ..protocol import events
from ..protocol.marks import OWN_WORK, marked
from ..protocol.rows import CalibrationRow

_SHARE = 0.04  # of a fetch's CPU time
_EVERY_NS = 10_000_000
_FEWEST, _MOST, _ALONE = 1_000, 40_000, 100_000  # rounds
_NS_A_ROUND = 200


def _work(rounds: int) -> int:
    table: dict[int, int] = {}
    for number in range(rounds):
        table[number & 255] = len(str(number * number % 1009))
    return len(table)


def _timed(rounds: int) -> int:
    _work(_FEWEST // 4)  # the fetch has emptied the caches
    began = thread_time_ns()
    _work(rounds)
    return thread_time_ns() - began


def once() -> None:
    recorder.emit(events.Calibrated(rounds=_ALONE, nanoseconds=_timed(_ALONE)))


class Alongside:
    """A shared CPU changes speed from second to second, and changes it for both alike."""

    def __init__(self) -> None:
        self._due = self._cpu = 0

    @marked(OWN_WORK)
    def after_fetch(self, now: int, cpu: int) -> None:
        self._cpu += cpu
        if now >= self._due:
            rounds = min(_MOST, max(_FEWEST, int(self._cpu * _SHARE / _NS_A_ROUND)))
            recorder.queue_of(CalibrationRow).append(CalibrationRow(now, self._cpu, rounds, _timed(rounds)))
            self._due, self._cpu = now + _EVERY_NS, 0
