"""Tunes the settings of the cured code, and confirms the whole patch against the script as it is."""

from statistics import geometric_mean

from loaderdoctor.fix.cured_script import cured_script
from loaderdoctor.fix.edits import edits_for
from loaderdoctor.job import Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.conditions import Conditions
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY, CacheState
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Edit, Recommendation, Result, Trial
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import duration, plural, ratio, size
from loaderdoctor.search.curing.cured import NOT_SLOWER, Cured, NotKept, timed
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.search.timer import Timer
from loaderdoctor.verify.proof import Proof, Prover

_MOST_REHEARSALS = 3
_WITH_A_CACHE: list[tuple[CacheState, str]] = [
    ("cold", "Confirming the cure's first epoch, with"),
    ("warm", "Confirming the cure's later epochs, with"),
]
_WITHOUT: list[tuple[CacheState, str]] = [("", "Confirming the cure, with")]


def confirm(job: Job, model: Model, prover: Prover, cured: Cured) -> tuple[Recommendation, Proof]:
    assert cured.proof and cured.proof.fix and job.typed
    result = job.result
    by_settings = result.recommendation.speedup if result.recommendation else 1
    needed = by_settings * (NOT_SLOWER if cured.memory_saved else intervals.WORTH_AN_EDIT)
    best, candidate, proof = _tune(job, model, prover, cured)
    pairs = _Pairs(job, model, cured, candidate, proof)
    measured = pairs.until_clear(needed, by_settings)
    row = best.model_copy(update={"baseline": False, "predicted_seconds_per_batch": None, "live": False})
    row.cures = list(dict.fromkeys(one.id for one in result.cures if not one.left_out_because))
    row.seconds_per_batch = cured.over_the_run(timed(best), pairs.first_epoch)
    row.wait_share = max(0, 1 - (row.step_seconds or 0) / row.seconds_per_batch)
    row.data, row.confirmations, row.fresh_pairs = proof.verdict, pairs.times, len(pairs.times)
    result.trials.append(row)
    verify = [
        *proof.caveats,
        *(line for one in cured.proposals for line in one.caveats),
        *pairs.about_the_cache(),
    ]
    advice = Recommendation(
        settings=candidate.changes,
        speedup=measured.ratio,
        interval=(measured.low, measured.high),
        pairs=len(pairs.times),
        data=proof.verdict or "identical",
        verify=verify + (model.loader.verify if "num_workers" in candidate.changes else []),
        timeline=pairs.timeline,
        edits=[Edit(instruction=one.summary, code="", location=one.location) for one in cured.proposals],
        cures=row.cures,
        settings_speedup=by_settings,
        memory_saved=cured.memory_saved or None,
        cured_script=cured_script(cured.proof.fix.version, cured.proof.keys, job.typed),
    )
    advice.edits += edits_for(model, candidate)
    return advice, proof


def _tune(job: Job, model: Model, prover: Prover, cured: Cured) -> tuple[Trial, Candidate, Proof]:
    """The best row that passes its rehearsal."""
    assert cured.proof and cured.proof.patched
    own = Result(verdict=cured.model.verdict, machine=model.machine, baseline=cured.model.baseline)
    own.trials = job.result.cured_trials = [cured.row]
    beside = job.with_cache("warm" if cured.cache_bytes else "").beside(own, keeps_notes=False)
    beside.version = cured.proof.patched[0]
    sweep = Sweep(beside, cured.model, prover)

    def pace(row: Trial) -> float:
        same = (one.seconds_per_batch for one in job.result.trials if one.settings == row.settings)
        first = (
            next(filter(None, same), None) or model.predict(model.candidate(row.settings)).seconds_per_batch
        )
        return cured.over_the_run(timed(row), first)

    for _ in range(_MOST_REHEARSALS if cured.model.waits else 0):
        sweep.search()
        plain = [row for row in sweep.ranked() if row.settings["executor"] != "thread" or row.baseline]
        best = next(row for row in plain if pace(row) <= intervals.SMALLEST_GAIN * min(map(pace, plain)))
        if pace(own.trials[0]) < intervals.WORTH_AN_EDIT * pace(best):
            break
        candidate = model.candidate(best.settings)
        proof = prover.prove(model, candidate, job.advised, cured.rewrites)
        if proof.hazard is None and proof.patched:
            return best, candidate, proof
        sweep.rule_out(best, proof.hazard)
    proof = (
        prover.prove(model, model.candidate(), job.advised, cured.rewrites) if job.advised else cured.proof
    )
    if proof.hazard:
        raise NotKept(proof.hazard.reason)
    return own.trials[0], model.candidate(), proof


class _Pairs:
    """Fresh runs of the script as it is and of the patched one. With a cache, that is run empty and full."""

    def __init__(self, job: Job, model: Model, cured: Cured, candidate: Candidate, proof: Proof) -> None:
        self._job, self._model, self._cured = job, model, cured
        self._candidate, self._proof = candidate, proof
        self._timer = Timer(job, model)
        self._again: list[Trial] = []
        self._epochs: list[tuple[float, float]] = []  # the first, and a later one
        self.times: list[tuple[float, float]] = []
        self.timeline: Timeline | None = None

    @property
    def first_epoch(self) -> float:
        return geometric_mean(first for first, _ in self._epochs)

    def until_clear(self, needed: float, by_settings: float) -> intervals.Speedup:
        beyond: list[tuple[float, float]] = []  # what the cures add to the settings' own gain
        floor, asked = intervals.NOISE_FLOOR, intervals.MIN_PAIRS + self._job.config.confirm
        while len(beyond) < asked or (
            not self._cured.memory_saved and intervals.needs_another_pair(beyond, needed / by_settings, floor)
        ):
            self._add_pair()
            beyond = [(before / by_settings, after) for before, after in self.times]
            floor = Conditions(self._model.baseline, [], self._again, self.times).noise_floor
        measured = intervals.speedup(self.times, floor)
        is_clear = (
            measured.high >= needed
            if self._cured.memory_saved
            else intervals.is_shown(beyond, needed / by_settings, floor)
        )
        if not is_clear:
            alone = f", and settings alone give {ratio(by_settings)}x" if by_settings > 1 else ""
            raise NotKept(
                f"Its gain was not clear. In {len(self.times)} new pairs of runs it gave "
                f"{ratio(measured.ratio)}x "
                f"({ratio(measured.low)} to {ratio(measured.high)}){alone}."
            )
        return measured

    def _add_pair(self) -> None:
        sides = (self._as_it_is, self._patched)
        times = {side: side() for side in (reversed(sides) if len(self.times) % 2 else sides)}
        self.times.append((times[sides[0]], times[sides[1]]))

    def _as_it_is(self) -> float:
        self._again.append(self._timer.time("Confirming", self._model.candidate(), STEADY_ONLY, fresh=True))
        return timed(self._again[-1])

    def _patched(self) -> float:
        seconds: list[float] = []
        for state, verb in _WITH_A_CACHE if self._cured.cache_bytes else _WITHOUT:
            timer = Timer(self._job.with_cache(state), self._model)
            row, hazard = timer.time_the_fix(
                self._candidate, self._proof.patched, not self._epochs and not seconds, verb
            )
            seconds.append(timed(row))
            if hazard:
                raise NotKept(hazard.reason)
        self.timeline = timer.last_timeline()
        self._epochs.append((seconds[0], seconds[-1]))
        return self._cured.over_the_run(seconds[-1], seconds[0])

    def about_the_cache(self) -> list[str]:
        if not self._cured.cache_bytes:
            return []
        horizon, later = self._model.baseline.horizon, geometric_mean(one for _, one in self._epochs)
        epochs = plural(horizon.epochs, "epoch") + (
            "" if horizon.epochs_known else " (assumed; set --epochs)"
        )
        return [
            f"The cache grows to about {size(self._cured.cache_bytes)}. A batch takes "
            f"{duration(self.first_epoch)} in the "
            f"first epoch, which fills it, and {duration(later)} later. The gain is over {epochs}."
        ]
