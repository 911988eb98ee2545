"""Stops a trial before it takes the last of the memory, the shared memory or the temporary disk."""

import shutil
from collections.abc import Callable

from loaderdoctor.measure.recording import Shortage
from loaderdoctor.record.result import SHARED_MEMORY
from loaderdoctor.system import machine
from loaderdoctor.system.cgroups import Cgroups

Gauge = Callable[[], tuple[int, int] | None]  # total and free bytes
_RESERVE_SHARE = 0.05
_MAX_RESERVE = 2 << 30


def system_gauges(cgroups: Cgroups, folder: str) -> dict[str, Gauge]:
    def disk() -> tuple[int, int]:
        usage = shutil.disk_usage(folder)
        return usage.total, usage.free

    return {
        "memory": lambda: machine.memory(cgroups),
        SHARED_MEMORY: machine.shared_memory,
        "space in the temporary folder (TMPDIR)": disk,
    }


class Headroom:
    def __init__(self, gauges: dict[str, Gauge]) -> None:
        self._gauges = gauges
        self._floors: dict[str, float] = {}
        self._last: dict[str, int] = {}
        for name, gauge in gauges.items():
            if reading := gauge():
                total, self._last[name] = reading
                # On a machine that is nearly full already, the trial may take half of what is left.
                self._floors[name] = min(total * _RESERVE_SHARE, _MAX_RESERVE, self._last[name] / 2)

    def shortage(self) -> Shortage | None:
        for name, floor in self._floors.items():
            if reading := self._gauges[name]():
                free = reading[1]
                falling, self._last[name] = max(0, self._last[name] - free), free
                # Stop now if the next look would be too late.
                if free - min(falling, 2 * floor) < floor:
                    return Shortage(name, max(0, free))
        return None
