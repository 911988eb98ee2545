from statistics import fmean

from loaderdoctor.model.bottleneck import Model, is_busy
from loaderdoctor.probe.protocol.kinds import KINDS
from loaderdoctor.record.result import Finding, Process, Trial
from loaderdoctor.record.units import duration, percent, plural
from loaderdoctor.rules.rule import Rule, best_pair, saving, severity_of

EXPLANATION = """OpenMP, BLAS or OpenCV threads fight the workers or the step for CPUs.

Workers are processes that prepare batches. Threads are helpers that a library starts inside each process,
one for every CPU, as if it had the machine to itself. The finding needs those threads to be both busy and
queueing for a CPU, and a sweep measures the loop with fewer. Lower them with `torch.set_num_threads` in
the main process, or with threadpoolctl in a `worker_init_fn`."""
_QUEUEING = 0.1


def _queueing(process: Process) -> float:
    """How much of the time a thread of its pools stood ready with no CPU."""
    return (process.queued + process.native_queued) / (1 + process.native_threads) if is_busy(process) else 0


def _libraries(process: Process) -> dict[str, int]:
    pools = {name: count for name, count in process.pools.items() if count > 1}
    if "torch" in pools:
        pools.pop("OpenMP", None)
        pools = {"torch's OpenMP": pools.pop("torch"), **pools}
    return pools


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline = model.baseline
    if model.verdict != "input-bound" or model.mask_is_narrowed:
        return None
    in_workers = fmean(map(_queueing, baseline.workers)) if baseline.workers else 0
    too_wide = max(baseline.main.pools.values(), default=1) > model.cpus
    in_main = _queueing(baseline.main) if model.step_slowdown or too_wide else 0
    if max(in_workers, in_main) < _QUEUEING:
        return None
    in_worker = in_workers >= in_main
    process, queueing = (baseline.workers[0], in_workers) if in_worker else (baseline.main, in_main)
    pools = _libraries(process)
    pair = best_pair(trials, {"worker_threads", "main_threads"})
    saves = max(0, saving(*pair)) if pair else min(queueing, baseline.wait_share + model.step_slowdown)
    where = f"each of {plural(len(baseline.workers), 'worker')}" if in_worker else "the main process"
    detail = (
        f"In {where}, {' and '.join(f'{name} has {count} threads' for name, count in pools.items())}. "
        f"With {plural(model.cpus, 'CPU')} in all, they queue {percent(queueing)} of the time."
    )
    evidence: dict[str, object] = {
        "library": ", ".join(pools),
        "process": "worker" if in_worker else "main",
        "pools": pools,
        "busy_threads": 1 + process.native_threads,
        "run_queue_share": queueing,
        "step_seconds_with": baseline.step_seconds,
    }
    threads = 1
    if pair:
        before, after = pair
        threads = after.settings.get("worker_threads" if in_worker else "main_threads", 1)
        evidence.update(step_seconds_with=before.step_seconds, step_seconds_without=after.step_seconds)
        detail += (
            f" With {plural(threads, 'thread')}, a batch took {duration(after.seconds_per_batch or 0)} "
            f"in place of {duration(before.seconds_per_batch or 0)}."
        )
    fix = f"Call torch.set_num_threads({threads}) before the loop."
    if in_worker:
        call = (
            "cv2.setNumThreads(0)"
            if list(pools) == ["OpenCV"]
            else 'threadpoolctl.threadpool_limits(1, "blas")'
        )
        hook = "an initializer" if model.loader.tasks else "a worker_init_fn"
        fix = f"Give each worker one thread: call {call} in {hook}."
    return Finding(
        id=RULE.id,
        severity=severity_of(saves),
        summary=f"{next(iter(pools))} threads in {'the workers' if in_worker else 'the step'} fight for CPUs",
        detail=detail,
        fix=fix if not pair or saves else "Nothing: fewer threads were no faster.",
        location=(model.loader.fetched_at if in_worker else None) or model.loader.iterated_at,
        saves_share=saves,
        evidence=evidence,
    )


RULE = Rule(
    "thread-oversubscription",
    EXPLANATION,
    check,
    tuple(name for name, kind in KINDS.items() if kind.tuned_as != "ray"),
    explains=("slow-sample-code", "slow-collate", "stragglers", "batch-transfer", "too-many-workers"),
    settings=("main_threads", "worker_threads"),
)
