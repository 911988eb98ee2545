"""Tunes the settings of the cured code, and confirms the whole patch against the script as it is."""

from statistics import median

from loaderdoctor.fix.cured_script import cured_script
from loaderdoctor.fix.edits import edits_for
from loaderdoctor.job import Job
from loaderdoctor.measure import intervals
from loaderdoctor.measure.ranking import EXTRAS, handicaps
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Edit, Recommendation, Result, Trial
from loaderdoctor.record.settings import Settings
from loaderdoctor.search.curing.cured import Cured, NotKept, timed
from loaderdoctor.search.curing.pairs import Pairs
from loaderdoctor.search.side_effects import side_effects
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.verify.proof import Proof, Prover

_MOST_REHEARSALS = 3


def confirm(job: Job, model: Model, prover: Prover, cured: Cured) -> tuple[Recommendation, Proof]:
    assert cured.proof and cured.proof.fix
    result = job.result
    by_settings = result.recommendation.speedup if result.recommendation else 1
    best, candidate, proof = _tune(job, model, prover, cured)
    pairs = Pairs(job, model, cured, candidate, proof)
    measured = pairs.until_clear(by_settings, result.recommendation.settings if result.recommendation else {})
    row = best.model_copy(update={"baseline": False, "predicted_seconds_per_batch": None, "live": False})
    row.cures = list(dict.fromkeys(one.id for one in result.cures if not one.left_out_because))
    row.seconds_per_batch = cured.over_the_run(timed(best), pairs.first_epoch)
    row.wait_share = max(0, 1 - (row.step_seconds or 0) / row.seconds_per_batch)
    row.data, row.confirmations, row.fresh_pairs = proof.verdict, pairs.times, len(pairs.times)
    result.trials.append(row)
    verify = [
        *proof.caveats,
        *(line for one in cured.proposals for line in one.caveats),
        *pairs.caveats(),
    ]
    advice = Recommendation(
        settings=candidate.changes,
        speedup=measured.ratio,
        interval=(measured.low, measured.high),
        pairs=len(pairs.times),
        data=proof.verdict or "identical",
        verify=verify + side_effects(model, candidate.changes),
        timeline=pairs.timeline,
        edits=[Edit(instruction=one.summary, code="", location=one.location) for one in cured.proposals],
        cures=row.cures,
        settings_speedup=by_settings,
        memory_saved=cured.memory_saved or None,
        cured_script=cured_script(cured.proof.fix.version, cured.proof.keys),
    )
    advice.edits += edits_for(model, candidate)
    return advice, proof


def uncured_pace(model: Model, trials: list[Trial], settings: Settings) -> float:
    """Seconds a batch in the epoch that fills a cache. An extra must earn its place in the later ones."""
    plain = model.candidate(settings).without(*EXTRAS)
    seen = [row.seconds_per_batch for row in trials if row.settings == plain.in_force]
    if not plain.changes:  # its first run is often the slowest of all, which would flatter every change
        seen += [before for row in trials for before, _ in row.confirmations]
    return median(filter(None, seen)) if any(seen) else model.predict(plain).seconds_per_batch


def worth_a_change(cured: Cured, ranked: list[Trial], uncured: list[Trial]) -> Trial | None:
    """The cured code's best row over the whole run, if it clearly beats the script's own settings."""
    handicap = handicaps(cured.model, ranked)

    def pace(row: Trial) -> float:
        first = uncured_pace(cured.original, uncured, row.settings)
        return cured.over_the_run(timed(row) * handicap(row), first)

    plain = [row for row in ranked if row.baseline or cured.suits(row.settings)]
    best = next(row for row in plain if pace(row) <= intervals.SMALLEST_GAIN * min(map(pace, plain)))
    return best if pace(cured.row) >= intervals.WORTH_AN_EDIT * pace(best) else None


def _tune(job: Job, model: Model, prover: Prover, cured: Cured) -> tuple[Trial, Candidate, Proof]:
    """The best row that passes its rehearsal."""
    assert cured.proof and cured.proof.patched
    own = Result(verdict=cured.model.verdict, machine=model.machine, baseline=cured.model.baseline)
    own.trials = job.result.cured_trials = [cured.row]
    beside = job.with_cache("warm" if cured.cache_bytes else "").beside(own, keeps_notes=False)
    beside.version = cured.proof.patched[0]
    sweep = Sweep(beside, cured.model, prover)

    # Where little is left to gain, the best of several rows would owe its place to luck.
    left = cured.model.baseline.wait_share + cured.model.step_slowdown
    for _ in range(_MOST_REHEARSALS if left >= 1 - 1 / intervals.WORTH_AN_EDIT else 0):
        sweep.search()
        best = worth_a_change(cured, sweep.ranked(), job.result.trials)
        if best is None:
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
