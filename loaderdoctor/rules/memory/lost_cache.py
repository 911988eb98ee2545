from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.rules.memory.memory_growth import keeps_files_open
from loaderdoctor.rules.rule import Rule, severity_of

EXPLANATION = """A cache fills inside the workers, and is lost when they end with the epoch.

Each worker's copy of the dataset is compared as it fetches. Dicts, lists that start as `None` and
`lru_cache` count. Fill the cache before the workers start, or keep it on disk. Persistent workers keep
theirs, but under a shuffle each ends up with a copy of everything."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline = model.baseline
    survives = model.settings["persistent_workers"] and baseline.worker_starts < 2
    if not baseline.inside.filled or survives or baseline.horizon.epochs == 1:
        return None
    if keeps_files_open(model):  # Keeping it for longer would make that worse.
        return None
    cache = max(baseline.inside.filled, key=lambda one: one.entries)
    saves = model.fetch_bound_share * (1 - 1 / baseline.horizon.epochs)
    return Finding(
        id=RULE.id,
        severity=severity_of(saves),
        summary=f"{cache.path} fills in the workers, and is lost after each epoch",
        detail=f"One worker's copy held {cache.entries:,} entries after {cache.fetches} batches. The loop's "
        "own gets none.",
        fix=(
            "Fill it before the loop, or keep it on disk. "
            f"{argument(model.loader, 'persistent_workers', True)} keeps it too, once for each worker."
        ),
        location=model.loader.fetched_at or model.loader.created_at,
        saves_share=saves,
        evidence={"attribute": cache.path, "entries": cache.entries, "batches": cache.fetches},
    )


RULE = Rule("lost-cache", EXPLANATION, check, explains=("io-wait", "slow-sample-code", "too-few-workers"))
