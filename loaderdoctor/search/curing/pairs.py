"""Times the script as it is against the cured one, in pairs of fresh runs."""

from statistics import geometric_mean
from typing import NamedTuple

from loaderdoctor.job import Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import Conditions
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY, CacheState
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Trial
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import duration, plural, ratio, size
from loaderdoctor.search.curing.cured import Cured, NotKept, timed
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.proof import Proof

_WITH_A_CACHE: list[tuple[CacheState, str]] = [
    ("cold", "Confirming the cure's first epoch, with"),
    ("warm", "Confirming the cure's later epochs, with"),
]
_WITHOUT: list[tuple[CacheState, str]] = [("", "Confirming the cure, with")]


class Pair(NamedTuple):
    as_it_is: Trial
    first: Trial  # the cured script's first epoch. Without a cache, it is like the later ones.
    later: Trial


class Bar(NamedTuple):
    """What a cured patch must gain."""

    granted: float  # the part of its gain that is not the cures' doing
    needed: float

    def beyond(self, times: intervals.Pairs) -> intervals.Pairs:
        return [(before / self.granted, after) for before, after in times]


def bar_for(by_settings: float, advised: Settings, with_cures: Settings) -> Bar:
    """Cures that keep an advised setting must clearly add to it. In its place, the faster of the two wins."""
    if any(name in advised and advised[name] == value for name, value in with_cures.items()):
        return Bar(by_settings, intervals.WORTH_AN_EDIT)
    return Bar(1, max(intervals.WORTH_AN_EDIT, intervals.SMALLEST_GAIN * by_settings))


def common_step(pairs: list[Pair]) -> float | None:
    """If the step seems to take as long on both sides. It is then a yardstick for the machine's speed."""
    if len(pairs) < intervals.MIN_PAIRS or not all(row.step_seconds for pair in pairs for row in pair):
        return None
    steps = [(pair.as_it_is.step_seconds or 0, pair.later.step_seconds or 0) for pair in pairs]
    measured = intervals.speedup(steps)
    return (
        geometric_mean(one for pair in steps for one in pair) if measured.low <= 1 <= measured.high else None
    )


class Pairs:
    def __init__(self, job: Job, model: Model, cured: Cured, candidate: Candidate, proof: Proof) -> None:
        self._job, self._model, self._cured = job, model, cured
        self._candidate, self._proof = candidate, proof
        self._pairs: list[Pair] = []
        self._step: float | None = None  # if set, each run is scaled to a step of this length
        self.timeline: Timeline | None = None

    def _seconds(self, row: Trial) -> float:
        return timed(row) * (self._step / row.step_seconds if self._step and row.step_seconds else 1)

    @property
    def times(self) -> list[tuple[float, float]]:
        seconds = (tuple(map(self._seconds, pair)) for pair in self._pairs)
        return [(before, self._cured.over_the_run(later, first)) for before, first, later in seconds]

    @property
    def first_epoch(self) -> float:
        return geometric_mean(self._seconds(pair.first) for pair in self._pairs)

    @property
    def _floor(self) -> float:
        again = [pair.as_it_is for pair in self._pairs]
        return Conditions(self._model.baseline, [], again, [] if self._step else self.times).noise_floor

    def _is_shown(self, bar: Bar) -> bool:
        return intervals.is_shown(bar.beyond(self.times), bar.needed, self._floor)

    def until_clear(self, by_settings: float, advised: Settings) -> intervals.Speedup:
        """`advised` is the best change of settings alone, and `by_settings` its gain."""
        asked = intervals.MIN_PAIRS + self._job.config.confirm
        bar = bar_for(by_settings, advised, self._candidate.changes)
        is_for_memory, is_open = bool(self._cured.memory_saved), True
        while len(self._pairs) < asked or (is_open and not is_for_memory):
            self._add_pair()
            self._step = None
            if not self._candidate.changes and not self._is_shown(bar):
                self._step = common_step(self._pairs)
            is_open = intervals.needs_another_pair(bar.beyond(self.times), bar.needed, self._floor)
        measured = intervals.speedup(self.times, self._floor)
        is_not_slower = measured.high >= by_settings / intervals.SMALLEST_GAIN
        if not (is_not_slower if is_for_memory else self._is_shown(bar)):
            alone = f", and settings alone give {ratio(by_settings)}x" if by_settings > 1 else ""
            alone += ". Sweep again, or raise --window" * (
                measured.high >= intervals.MAY_HIDE_MUCH * by_settings
            )
            raise NotKept(
                f"Its gain was not clear. In {len(self._pairs)} new pairs of runs it gave "
                f"{ratio(measured.ratio)}x ({ratio(measured.low)} to {ratio(measured.high)}){alone}."
            )
        return measured

    def _add_pair(self) -> None:
        """In the order AB, BA, AB."""
        patched = self._patched() if len(self._pairs) % 2 else None
        timer = Timer(self._job, self._model)
        as_it_is = timer.time("Confirming", self._model.candidate(), STEADY_ONLY, fresh=True)
        timed(as_it_is)
        patched = patched or self._patched()
        self._pairs.append(Pair(as_it_is, patched[0], patched[-1]))

    def _patched(self) -> list[Trial]:
        rows: list[Trial] = []
        for state, verb in _WITH_A_CACHE if self._cured.cache_bytes else _WITHOUT:
            timer, watches = Timer(self._job.with_cache(state), self._model), not (self._pairs or rows)
            row, hazard = timer.time_the_fix(self._candidate, self._proof.patched, watches, verb)
            timed(row)
            if hazard:
                raise NotKept(hazard.reason)
            rows.append(row)
        self.timeline = timer.last_timeline()
        return rows

    def caveats(self) -> list[str]:
        said = []
        if self._cured.cache_bytes:
            horizon = self._model.baseline.horizon
            later = geometric_mean(self._seconds(pair.later) for pair in self._pairs)
            assumed = "" if horizon.epochs_known else " (assumed; set --epochs)"
            said.append(
                f"The cache grows to about {size(self._cured.cache_bytes)}. A batch takes "
                f"{duration(self.first_epoch)} in the first epoch, which fills it, and "
                f"{duration(later)} later. "
                f"The gain is over {plural(horizon.epochs, 'epoch')}{assumed}."
            )
        if self._step and not self._cured.memory_saved:
            said.append("The machine's speed varied, so each run was timed against its own training step.")
        return said
