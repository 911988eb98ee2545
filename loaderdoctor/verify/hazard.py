"""A danger that a change would bring, and the settings that share it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from loaderdoctor.record.proof import FirstDifference
from loaderdoctor.record.result import DataVerdict, Reason, Trial
from loaderdoctor.record.settings import Settings, uses_processes


@dataclass(frozen=True)
class Hazard:
    reason: str
    applies: Callable[[Settings], bool]  # so that other candidates with the same fault need no rehearsal
    because: Reason = Reason.CHANGES_DATA  # or BREAKS_THE_RUN, or UNCHECKED where the check itself failed
    remedy: Settings = field(default_factory=dict)  # further changes that may avoid it

    def rule_out(self, row: Trial) -> None:
        row.because, row.reason = self.because, self.reason
        row.status = "failed" if self.because is Reason.UNCHECKED else "unsafe"
        row.data = "different" if self.because is Reason.CHANGES_DATA else None


@dataclass(frozen=True)
class DataCheck:
    """Of one loader or pool."""

    verdict: DataVerdict | None
    hazard: Hazard | None = None
    verify: list[str] = field(default_factory=list)
    compared: int = 0
    unit: str = "batch"
    passes: int = 1
    doubt: str | None = None  # what was not seen, which matters only if the code has changed
    ignored_fields: set[str] = field(default_factory=set)  # by the model
    difference: FirstDifference | None = None
    has_a_known_cause: bool = False  # The hazard lies in this loader, and is more than a difference.


def freezes(settings: Settings) -> bool:
    return uses_processes(settings) and bool(settings.get("persistent_workers"))


def restarts(settings: Settings) -> bool:
    return uses_processes(settings) and not freezes(settings)


def of_this_kind(settings: Settings, reason: str, because: Reason = Reason.CHANGES_DATA) -> Hazard:
    def kind(one: Settings) -> tuple[object, ...]:
        method = one.get("start_method") if uses_processes(one) else None
        return one["executor"], min(2, one["num_workers"]), freezes(one), method

    return Hazard(reason, lambda other: kind(other) == kind(settings), because)


def names_of(paths: set[str] | list[str]) -> str:
    return ", ".join(sorted(paths, key=lambda path: (len(path), path))[:2])
