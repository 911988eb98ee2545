from loaderdoctor.fix.spelling import workers_setting
from loaderdoctor.measure.ranking import rank
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.settings import describe_workers
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.data.duplicate_samples import HOW_TO_SHARD
from loaderdoctor.rules.rule import FORK_UNDER_NCCL, SIZED_BY_THE_SCRIPT, Rule, saving

EXPLANATION = """The loop waits for batches, and more workers would prepare them sooner.

It is measured from the wait, the time that one batch takes to fetch, and the CPUs left free. A sweep
keeps the finding only if a trial with more workers was faster. Raise `num_workers`. A fetch that is
blocked, as on a network, can use more workers than there are CPUs. A stream must be sharded first: see
`duplicate-samples`."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    now, baseline = model.settings["num_workers"], model.baseline
    if model.starved_share < WORTH_A_WARNING or model.only_hands_over:
        return None
    if baseline.duplicates or model.takes_turns or (now and model.mask_is_narrowed):
        return None
    more = [trial for trial in trials if trial.settings["num_workers"] > now and trial.seconds_per_batch]
    by_plainness = sorted(
        more, key=lambda trial: (trial.settings["executor"] == "thread", trial.seconds_per_batch)
    )
    unsafe = next((trial for trial in by_plainness if trial.status == "unsafe"), None)
    if more:
        fastest = min(more, key=lambda trial: trial.seconds_per_batch or 0)
        # Against the best with no more workers than now, so that other changes get no credit here.
        rest = rank(model, [trial for trial in trials if trial.settings["num_workers"] <= now])[0]
        safe = [trial for trial in rank(model, more) if saving(rest, trial) >= WORTH_A_WARNING]
        best = safe[0] if safe else fastest
        wanted, saves = best.settings["num_workers"], min(saving(rest, best), baseline.wait_share)
        unsafe = unsafe if not safe or saving(best, fastest) >= 4 * WORTH_A_WARNING else None
    elif model.is_too_quick_for_workers:
        return None
    elif not now and any(device.startswith("cuda") for device in baseline.batch_devices):
        return None  # a forked worker cannot make CUDA tensors
    else:
        safe, wanted = [], model.knee
        saves = (
            min(1 - model.at_best(wanted) / model.at_best(now), baseline.wait_share) if wanted > now else 0
        )
    # With no CPU free and no blocked time, a faster row is luck unless new runs bore it out.
    if saves < WORTH_A_WARNING or (model.knee <= now and not any(trial.confirmations for trial in safe)):
        return None
    setting = workers_setting(model.loader, wanted)
    fix = f"Try {setting}."
    if unsafe:
        fix = (
            f"{fix if safe else 'Do not add workers yet.'} More would be faster, but are unsafe. "
            f"{unsafe.reason}"
        )
        if model.loader.stream and not safe:
            fix += f" If it is not split among workers yet, do that and sweep again. {HOW_TO_SHARD}"
    elif not more and model.loader.stream:
        fix = "Run a sweep before you add workers: each one repeats a stream that is not sharded by worker."
    elif not more:
        fix = f"Try {setting}. A sweep measures it, and checks that the data stays the same."
    if baseline.uses_nccl and not now and not more and model.settings.get("start_method") == "fork":
        fix += f" {FORK_UNDER_NCCL}"
    free = max(0.0, model.cpus - model.cpus_in_use)
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"With {describe_workers(model.settings)}, batches are not ready when the loop wants them",
        detail=(
            f"A {model.loader.unit} takes {duration(model.fetch_wall)} to fetch and "
            f"{duration(baseline.step_seconds)} "
            "to use. "
            f"The job leaves {free:.1f} of {plural(model.cpus, 'CPU')} unused while the loop waits "
            f"{percent(model.starved_share)} of its time."
        ),
        fix=fix,
        location=model.loader.workers_set_at or model.loader.created_at,
        saves_share=saves,
        evidence={
            "wait_share": baseline.wait_share,
            "fetch_seconds": model.fetch_wall,
            "step_seconds": baseline.step_seconds,
            "free_cpus": free,
            "num_workers": now,
        },
    )


RULE = Rule("too-few-workers", EXPLANATION, check, SIZED_BY_THE_SCRIPT, settings=("num_workers",))
