"""What a rule is, and the few things that most rules ask."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

from loaderdoctor.measure.intervals import MIN_PAIRS, SMALLEST_GAIN, is_shown
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.kinds import KINDS
from loaderdoctor.record.result import WORTH_A_WARNING, Failure, Finding, Result, Severity, Trial

WORKER_COUNTS = ("too-few-workers", "too-many-workers")
FORK_UNDER_NCCL = (
    "This job uses NCCL, which torch documents as not safe to fork: a forked worker may deadlock, and a "
    "short trial cannot rule that out. Workers that start by spawn or forkserver do not have that risk."
)
ANY_STEP = tuple(KINDS)
ANY_LOOP = tuple(name for name, kind in KINDS.items() if kind.has_batches)
LOADERS = tuple(name for name, kind in KINDS.items() if kind.has_dataset)
POOLS = tuple(name for name, kind in KINDS.items() if kind.sends_tasks)
SIZED_BY_THE_SCRIPT = tuple(name for name, kind in KINDS.items() if kind.tuned_as in ("loader", "pool"))


@dataclass(frozen=True)
class Rule:
    id: str
    explanation: str
    check: Callable[[Model, list[Trial]], Finding | None]
    kinds: tuple[str, ...] = LOADERS  # of loop that it speaks of
    explains: tuple[str, ...] = ()  # findings that are mere symptoms of this one
    about_speed: bool = True  # and so no warning in a loop that loading does not slow
    settings: tuple[str, ...] = ()  # that its fix would change, and that a sweep tries
    other_cure: str = ""  # what is left of its fix, where they gain nothing


@dataclass(frozen=True)
class FailureRule:
    """Explains a run that did not get as far as a measurement."""

    id: str
    explanation: str
    check: Callable[[Failure, Result], Finding | None]


@dataclass(frozen=True)
class ResultRule:
    """Speaks of any loader, whether or not its loop was measured."""

    id: str
    explanation: str
    check: Callable[[Result], Finding | None]


def severity_of(share: float) -> Severity:
    return "warning" if share >= WORTH_A_WARNING else "note"


def saving(before: Trial, after: Trial) -> float:
    """A gain that new runs could not confirm was noise."""
    if len(after.confirmations) >= MIN_PAIRS and not is_shown(after.confirmations, SMALLEST_GAIN):
        return 0
    return 1 - (after.seconds_per_batch or 0) / (before.seconds_per_batch or 1)


def best_pair(trials: list[Trial], names: set[str]) -> tuple[Trial, Trial] | None:
    """The two measured rows that differ only by adding settings in `names`, with the largest saving."""

    def adds_only_those(before: Trial, after: Trial) -> bool:
        rest = {name: value for name, value in after.settings.items() if name not in names}
        return rest == before.settings != after.settings

    measured = [trial for trial in trials if trial.seconds_per_batch]
    pairs = [(before, after) for before, after in permutations(measured, 2) if adds_only_those(before, after)]
    return max(pairs, key=lambda pair: saving(*pair), default=None)
