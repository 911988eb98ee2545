"""Notices what makes trials incomparable: drift, other programs and the page cache."""

from statistics import fmean, geometric_mean

from loaderdoctor.measure.intervals import NOISE_FLOOR, Pairs
from loaderdoctor.record.result import Baseline, Trial
from loaderdoctor.record.units import duration, percent, size

_BUSY = 0.15  # of the CPUs
DRIFT = 1.25
_FROM_DISK = 50_000  # bytes a batch


class Conditions:
    def __init__(self, first: Baseline, rows: list[Trial], again: list[Trial], pairs: Pairs) -> None:
        """`again` holds the script as it is, timed once more for each confirming pair."""
        self._first = first
        self._again = again
        self.busy_share = fmean(
            [first.busy_share, *(r.busy_share for r in rows + again if r.seconds_per_batch)]
        )
        later = [before for before, _ in pairs]
        self._later = geometric_mean(later) if later else first.seconds_per_batch

    @property
    def drift(self) -> float:
        """How many times faster or slower the unchanged script ran later on."""
        ratio = self._later / self._first.seconds_per_batch
        return max(ratio, 1 / ratio)

    @property
    def cache_warmed(self) -> bool:
        cold, later = (
            self._first.disk_bytes or 0,
            [r.disk_bytes for r in self._again if r.disk_bytes is not None],
        )
        got_faster = self._first.seconds_per_batch >= self._later * DRIFT**0.5
        return cold >= _FROM_DISK and bool(later) and fmean(later) < cold / 2 and got_faster

    @property
    def noise_floor(self) -> float:
        """The least noise of one trial that an interval assumes."""
        busy = self.busy_share / 4 if self.busy_share >= _BUSY else 0
        drifting = min(0.1, (self.drift - 1) / 5) if self.drift >= DRIFT or self.cache_warmed else 0
        return max(NOISE_FLOOR, busy, drifting)

    def notes(self) -> list[str]:
        notes = []
        if self.busy_share >= _BUSY:
            notes.append(busy_note(self.busy_share) + " The interval was widened for that.")
        times = (
            f"{duration(self._first.seconds_per_batch)} a batch at first and {duration(self._later)} later"
        )
        if self.cache_warmed:
            notes.append(
                f"The first run read {size(self._first.disk_bytes or 0)} a batch from disk, and later "
                "trials found "
                f"their data in the page cache: the script as it is took {times}. The interval was widened, "
                "and holds only for data that fits in memory."
            )
        elif self.drift >= DRIFT:
            notes.append(
                f"The speed drifted: the script as it is took {times}. The interval was widened for that."
            )
        return notes


def is_busy_machine(share: float) -> bool:
    return share >= _BUSY


def busy_note(share: float) -> str:
    return f"Other programs used {percent(share)} of the CPUs meanwhile. Measure again on a quiet machine."
