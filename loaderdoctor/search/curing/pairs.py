"""Times one loop of the script as it is against that of the cured one, in pairs of trials."""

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
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.proof import Proof

_FAR_MORE = 4  # times the workers
_LITTLE = 0.25  # of the whole run
_MANY_EPOCHS = 20
_VERBS: dict[CacheState, str] = {
    "warm": "Confirming the cure's later epochs, with",
    "cold": "Confirming the cure's first epoch, with",
    "": "Confirming the cure, with",
}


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


def bar_for(by_settings: float, advised: Settings, with_cures: Settings, spares_workers: bool = False) -> Bar:
    """Cures that keep an advised setting must clearly add to it. In its place, the faster of the two wins.

    Those that need far fewer workers win a tie.
    """
    if spares_workers:
        return Bar(1, max(intervals.WORTH_AN_EDIT, by_settings / intervals.WORTH_AN_EDIT))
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
    """They take the search's rows of the script as it is, latest first. Further ones are fresh runs."""

    def __init__(
        self,
        sweep: Sweep,
        cured: Cured,
        candidate: Candidate,
        proof: Proof,
        first: int = intervals.PAIRS_APART,
    ) -> None:
        self._sweep, self._cured, self._candidate, self._proof = sweep, cured, candidate, proof
        self._model = sweep.model
        self._earlier = sweep.as_it_is[::-1]
        self._first = max(intervals.MIN_PAIRS, min(first, len(self._earlier)))
        self._pairs: list[Pair] = []
        self._step: float | None = None  # if set, each run is scaled to a step of this length
        self._later: Timer
        self._watched: Timer | None = None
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
    def seconds_per_batch(self) -> float:
        return geometric_mean(after for _, after in self.times)

    @property
    def speedup(self) -> intervals.Speedup:
        return intervals.speedup(self.times, self._floor)

    @property
    def later_row(self) -> Trial:
        return self._pairs[-1].later

    @property
    def later_job(self) -> Job:
        return self._later.job

    @property
    def later_model(self) -> Model:
        return self._later.last_model()

    @property
    def watched_model(self) -> Model:
        assert self._watched is not None
        return self._watched.last_model()

    @property
    def _floor(self) -> float:
        again = [pair.as_it_is for pair in self._pairs]
        floor = Conditions(self._model.baseline, [], again, [] if self._step else self.times).noise_floor
        return max(floor, intervals.NOISE_APART if self._earlier else 0)

    def _is_shown(self, bar: Bar) -> bool:
        return intervals.is_shown(bar.beyond(self.times), bar.needed, self._floor)

    def take_the_first(self) -> None:
        while len(self._pairs) < self._first:
            self.add()

    def until_clear(self, by_settings: float, advised: Settings) -> intervals.Speedup:
        """`advised` is the best change of settings alone, and `by_settings` its gain."""
        self.take_the_first()
        if confirm := self._sweep.job.config.confirm:  # These are to be fresh runs.
            del self._earlier[self._first :]
        asked = self._first + confirm
        with_cures = max(self._candidate.settings["num_workers"], self._model.cpus)
        spares_workers = advised.get("num_workers", 0) >= _FAR_MORE * with_cures
        bar = bar_for(by_settings, advised, self._candidate.changes, spares_workers)
        is_for_memory = self._cured.is_for_memory
        while True:
            self._step = None
            if not self._candidate.changes and not self._is_shown(bar):
                self._step = common_step(self._pairs)
            is_open = intervals.needs_another_pair(bar.beyond(self.times), bar.needed, self._floor)
            if len(self._pairs) >= asked and (is_for_memory or not is_open):
                break
            self.add()
        measured = self.speedup
        is_not_slower = measured.high >= by_settings / intervals.SMALLEST_GAIN
        if is_not_slower if is_for_memory else self._is_shown(bar):
            return measured
        alone = f", and settings alone give {ratio(by_settings)}x" if by_settings > 1 else ""
        if measured.high >= intervals.MAY_HIDE_MUCH * by_settings:
            alone += ". Sweep again, or raise --window"
        raise NotKept(
            f"Its gain was not clear. In {len(self._pairs)} new pairs of trials it gave "
            f"{ratio(measured.ratio)}x ({ratio(measured.low)} to {ratio(measured.high)}){alone}."
        )

    def add(self) -> None:
        """Fresh runs come in the order BA, AB, BA."""
        number = len(self._pairs)
        patched = self._patched() if number < len(self._earlier) or number % 2 == 0 else None
        if number < len(self._earlier):
            as_it_is = self._earlier[number]
        else:
            as_it_is = self._sweep.timer.time("Confirming", self._model.candidate(), STEADY_ONLY, fresh=True)
        timed(as_it_is)
        self._pairs.append(Pair(as_it_is, *(patched or self._patched())))

    def _patched(self) -> tuple[Trial, Trial]:
        """Returns the first epoch and a later one. The rules come last, since they use up real epochs."""
        states: list[CacheState] = ["warm", "cold"] if self._cured.cache_bytes else [""]
        is_due = self._watched is None and len(self._pairs) + 1 >= min(self._first, len(self._earlier))
        rows: list[Trial] = []
        for state in states:
            timer = self._sweep.timer.of_the_fix(self._candidate, self._proof, state)
            is_minor = state == "cold" and self._first_epoch_weighs_little()
            if is_minor and not is_due:
                return self._pairs[-1].first if self._pairs else self._earlier[0], rows[0]
            if is_due and state == states[-1]:
                (row, hazard), self._watched = timer.watch(_VERBS[state], is_rough=is_minor), timer
                if is_minor:  # Until now, the script as it is may have stood in for the first epoch.
                    self._pairs = [pair._replace(first=row) for pair in self._pairs]
            else:
                row, hazard = timer.time(_VERBS[state], timer.model.candidate(), STEADY_ONLY), None
            timed(row)
            if hazard:
                raise NotKept(hazard.reason)
            if not rows:
                self._later, self.timeline = timer, timer.last_timeline()
            rows.append(row)
        return rows[-1], rows[0]

    def _first_epoch_weighs_little(self) -> bool:
        """Then its noise hardly moves the gain, and one trial of it may stand for all."""
        if self._cured.original.baseline.horizon.epochs >= _MANY_EPOCHS and self._earlier:
            return True
        if not self._pairs:
            return False
        first, later = timed(self._pairs[-1].first), timed(self._pairs[-1].later)
        return self._cured.over_the_run(0, first) <= _LITTLE * self._cured.over_the_run(later, first)

    def caveats(self) -> list[str]:
        said = []
        if self._cured.cache_bytes:
            horizon = self._cured.original.baseline.horizon
            found = geometric_mean(self._seconds(pair.later) for pair in self._pairs)
            later = self._cured.once_filled(found, self.first_epoch)
            assumed = "" if horizon.epochs_known else " (assumed; set --epochs)"
            said.append(
                f"The cache grows to about {size(self._cured.cache_bytes)}. A batch takes "
                f"{duration(self.first_epoch)} in the first epoch, which fills it, and "
                f"{duration(later)} later. "
                f"The gain is over {plural(horizon.epochs, 'epoch')}{assumed}."
            )
        if self._step and not self._cured.is_for_memory:
            said.append("The machine's speed varied, so each run was timed against its own training step.")
        return said
