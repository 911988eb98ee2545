"""Finds the best fix for the whole script, of settings alone or with cures, and joins its advice into one."""

from loaderdoctor.job import Job
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Recommendation, Result
from loaderdoctor.search.curing import may_help
from loaderdoctor.search.joined_advice import Advised, join_advice
from loaderdoctor.search.loaders import Loaders
from loaderdoctor.verify.proof import Proof, Prover

_LOSERS = (
    "The faster number of workers would reach {} too, which loses as much as the rest gains. "
    "Give each loader a number of its own, and sweep again."
)
_TOO_LITTLE = "Only a loop outside the training gained, by too little of the run to be worth an edit."


def sweep_every_loader(job: Job, model: Model) -> bytes | None:
    """Returns the patch."""
    result, prover = job.result, Prover(job, model)
    result.cures, result.cured_trials = [], []
    loaders = Loaders(job, model, prover)
    try:
        advised, proof = _cured(job, loaders, prover) or _by_settings(loaders)
    finally:
        for sweep, other in loaders.others:
            other.recommendation, other.no_recommendation_because = None, sweep.why_no_advice
    for sweep, other in loaders.others:
        other.recommendation = next((advice for one, advice in advised if one is sweep.model), None)
        if other.recommendation:
            other.no_recommendation_because = None
        elif other.no_recommendation_because and not (other.is_minor or _follows(sweep.model, proof)):
            job.note(f"No setting to change for {sweep.model.loader.name}. {other.no_recommendation_because}")
    if not advised or proof is None:
        return None
    advice, result.unconfirmed = join_advice(model, advised), None
    losers = _count_the_losses(advice, advised, proof, loaders)
    if losers or _gains_too_little(advice, advised, result):
        result.recommendation = None
        result.no_recommendation_because = _LOSERS.format(losers) if losers else _TOO_LITTLE
        for _, other in loaders.others:
            other.recommendation = None
        return None
    result.recommendation, result.no_recommendation_because = advice, None
    return _hand_over(advice, proof, model)


def _gains_too_little(advice: Recommendation, advised: Advised, result: Result) -> bool:
    """A loop beside the training may be far faster, and the run hardly at all."""
    if (
        result.whole_run is None
        or not advice.run_speedup
        or any(one.loader.tuned or one.loader.trains for one, _ in advised)
    ):
        return False
    return 1 - 1 / advice.run_speedup < WORTH_A_WARNING * (1 - result.whole_run.setup)


def _count_the_losses(advice: Recommendation, advised: Advised, proof: Proof, loaders: Loaders) -> str:
    """A shared flag may slow loops that have no advice. Returns their names, if no gain is left."""
    losers = []
    for sweep in loaders.sweeps:
        workers = proof.reached.get(sweep.model.loader.key, {}).get("num_workers")
        is_counted = any(model is sweep.model for model, _ in advised)
        if workers is None or is_counted or not advice.run_speedup:
            continue
        if lost := sweep.run_share_lost_with(workers):
            advice.run_speedup = 1 / (1 / advice.run_speedup + lost)
            losers.append(sweep.model.loader.name)
    return " and ".join(losers) if losers and (advice.run_speedup or 0) <= 1 and not advice.cures else ""


def _follows(model: Model, proof: Proof | None) -> bool:
    return proof is not None and model.loader.key in proof.reached


def _by_settings(loaders: Loaders) -> tuple[Advised, Proof | None]:
    return [(one.model, one.advice) for one in loaders.settle() if one.advice], loaders.proof


def _cured(job: Job, loaders: Loaders, prover: Prover) -> tuple[Advised, Proof] | None:
    tuned, found = loaders.tuned, None
    tuned.postpones_pairs = True
    pick = tuned.pick()
    if may_help(job, tuned.model, pick.row if pick else None):
        from loaderdoctor.search.curing.choice import cure_the_code  # Its parser takes a while to import.

        found = cure_the_code(job, loaders, prover)
    if found is None and tuned.postpones_pairs:
        tuned.take_the_pairs()
    return found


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
