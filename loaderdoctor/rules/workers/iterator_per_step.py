from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.units import duration
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule, severity_of

EXPLANATION = """The loop makes a new iterator for every batch or few, as `next(iter(loader))` does.

Each one shuffles the whole dataset and starts workers, whose other batches are thrown away. Without a
shuffle it also gives the same batch each time, which is an error. Make one iterator before the loop, and a
new one only when it runs out. A single peek at a loader does not count."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found, baseline = model.baseline.inside.iterators, model.baseline
    if found is None:
        return None
    kept = model.predict(model.candidate()).pace
    saves = max(0, min(baseline.wait_share, 1 - kept / baseline.seconds_per_batch))
    return Finding(
        id=RULE.id,
        severity="error" if found.same_batch else severity_of(saves),
        summary="Each step starts the loader again"
        + (", and gets the same batch" if found.same_batch else ""),
        detail=(
            f"{found.count:,} iterators gave {found.batches_each:.2g} batches each. A batch takes "
            f"{duration(baseline.seconds_per_batch)}, and would take about {duration(kept)} from one "
            "iterator."
        ),
        fix="Call iter(loader) once, before the loop, and again only when it runs out. That changes the "
        "batches.",
        location=model.loader.iterated_at,
        saves_share=saves,
        evidence={
            "iterators": found.count,
            "batches_per_iterator": found.batches_each,
            "same_batch": found.same_batch,
        },
    )


RULE = Rule(
    "iterator-per-step",
    EXPLANATION,
    check,
    explains=(
        "worker-restart",
        "slow-sampler",
        "large-dataset-pickle",
        "lost-cache",
        "idle-workers",
        "io-wait",
        *WORKER_COUNTS,
    ),
)
