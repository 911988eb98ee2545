"""Sweeps the tuned loader and each other one that matters, in turn, and joins their advice into one."""

from loaderdoctor.job import OUT_OF_BUDGET, Job
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol.plan import STEADY_ONLY
from loaderdoctor.record.result import OtherLoop, Recommendation, Result
from loaderdoctor.search.curing import may_help
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.verify.proof import Proof, Prover

_SWEEP_AGAIN = "Its loaders were tuned in turn. Sweep again after this change: the first may then gain more."


def sweep_every_loader(job: Job, model: Model) -> bytes | None:
    """Returns the patch."""
    result, prover = job.result, Prover(job, model)
    sweep = Sweep(job, model, prover)
    sweep.run()
    proof = sweep.proof  # each later one is of all the advice so far
    advised = [(model, result.recommendation)] if result.recommendation else []
    for other_model, other in Model.of_others(result):
        other.recommendation = None
        if job.config.has_axes:
            other.no_recommendation_because = (
                "The values that you listed were tried on the tuned loader only."
            )
        elif job.seconds_left <= 0:
            other.no_recommendation_because = OUT_OF_BUDGET
        else:
            proof = _sweep_other(job, other_model, other, advised, prover) or proof
        if other.recommendation:
            advised.append((other_model, other.recommendation))
        else:
            job.note(f"No setting to change for {other_model.loader.name}. {other.no_recommendation_because}")
    job.advised = {one.loader.key: advice.settings for one, advice in advised if one is not model}
    if cured := _cure(job, model, prover):
        advised, proof = [(model, cured[0]), *(one for one in advised if one[0] is not model)], cured[1]
    if not advised or proof is None:
        return None
    result.recommendation = join_advice(model, advised)
    result.no_recommendation_because = result.unconfirmed = None
    return _hand_over(result.recommendation, proof, model)


def _cure(job: Job, model: Model, prover: Prover) -> tuple[Recommendation, Proof] | None:
    job.result.cures, job.result.cured_trials = [], []
    if not may_help(job, model):
        return None
    from loaderdoctor.search.curing.choice import cure_the_code  # its parser takes a while to import

    return cure_the_code(job, model, prover)


def _hand_over(advice: Recommendation, proof: Proof, tuned: Model) -> bytes | None:
    """`run --with` must do what was rehearsed, also to the loaders that only share a flag."""
    advice.compared, advice.no_patch_because = proof.compared, proof.no_patch_because
    advice.data = advice.data if proof.verdict == "identical" else "same-samples"
    for key, changes in proof.reached.items():
        if key == tuned.loader.key:
            advice.settings.update(changes)
        else:
            advice.loaders[key] = {**advice.loaders.get(key, {}), **changes}
    if proof.fix is None:
        return None
    advice.diff, advice.patch, advice.command = proof.fix.diff, proof.fix.patch_text, proof.fix.command
    return proof.fix.patch


def _sweep_other(
    job: Job, model: Model, other: OtherLoop, advised: list[tuple[Model, Recommendation]], prover: Prover
) -> Proof | None:
    """With the advice so far in force, since that is how the patched script will run."""
    job.runner.close()
    own = Result(verdict=model.verdict, machine=job.result.machine, baseline=other.baseline)
    own.trials = other.trials
    beside = job.beside(own)
    beside.advised = {earlier.loader.key: advice.settings for earlier, advice in advised}
    beside.progress.begin(f"Turning to {model.loader.name}")
    beside.progress.end("its loader costs the run too")
    sweep = Sweep(beside, model, prover)
    if model.loader.trains and beside.others and len(other.trials) == 1:  # its loop has become faster
        again = sweep.timer.time("Timing", model.candidate(), STEADY_ONLY)
        if again.seconds_per_batch:
            again.baseline, other.trials[0] = True, again
    sweep.run()
    other.recommendation, other.no_recommendation_because = own.recommendation, own.no_recommendation_because
    return sweep.proof


def join_advice(tuned: Model, advised: list[tuple[Model, Recommendation]]) -> Recommendation:
    first_model, first = advised[0]
    joined = first.model_copy(deep=True)
    if first_model is not tuned:
        joined.settings, joined.speedup, joined.interval, joined.timeline = {}, 1, (1, 1), None
        joined.edits, joined.verify = [], []
    saved = 0.0
    for model, advice in advised:
        if model is not tuned:
            joined.loaders[model.loader.key] = advice.settings
            joined.edits += advice.edits
            joined.verify += [line for line in advice.verify if line not in joined.verify]
            joined.data = joined.data if advice.data == "identical" else advice.data
        if model is not tuned and model.loader.trains:  # it feeds the same loop
            joined.verify += [] if _SWEEP_AGAIN in joined.verify else [_SWEEP_AGAIN]
            low, high = joined.interval
            joined.speedup *= advice.speedup
            joined.interval = low * advice.interval[0], high * advice.interval[1]
        elif model is not tuned:
            saved += (model.loader.run_share or 0) * (1 - 1 / advice.speedup)
    if tuned.loader.run_share is not None:
        joined.run_speedup = 1 / max(1e-9, 1 - saved - tuned.loader.run_share * (1 - 1 / joined.speedup))
    return joined
