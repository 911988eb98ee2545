from loaderdoctor.analysis.model import Model
from loaderdoctor.result import Finding, Trial
from loaderdoctor.rules.rule import Rule
from loaderdoctor.settings import describe_workers

EXPLANATION = """Several workers deliver the same samples of an IterableDataset, so the model sees repeats.

Samples are fingerprinted outside the timed window. Matches between workers are compared with matches
within one worker, so sampling with replacement and values that merely coincide do not count. Each worker
runs its own copy of `__iter__`: use `get_worker_info()` there to give each a different share."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    duplicates = model.baseline.duplicates
    if duplicates is None:
        return None
    cause = (
        "Their shares overlap."
        if duplicates.asks_for_worker
        else "It never calls get_worker_info(), so each reads all of it."
    )
    return Finding(
        id=RULE.id,
        severity="error",
        summary=f"Your {describe_workers(model.settings)} deliver the same samples",
        detail=(
            f"Of {duplicates.compared} samples compared, each came {duplicates.copies:g} times on average. "
            f"Each worker runs its own copy of {model.loader.dataset}. {cause}"
        ),
        fix=(
            "Shard in __iter__: with info = torch.utils.data.get_worker_info(), "
            "keep every info.num_workers-th "
            "file or record, starting at info.id. Until then, use num_workers=1."
        ),
        location=model.loader.fetched_at or model.loader.created_at,
        saves_share=1 - 1 / duplicates.copies,
        evidence={
            "copies_per_sample": duplicates.copies,
            "samples_compared": duplicates.compared,
            "calls_get_worker_info": duplicates.asks_for_worker,
        },
    )


RULE = Rule("duplicate-samples", EXPLANATION, check)
