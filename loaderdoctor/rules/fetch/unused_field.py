from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_REWRITE, Finding, Trial
from loaderdoctor.record.units import in_words, percent, size
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

EXPLANATION = """A part of each sample is made and sent, and the loop never reads it.

The loop's source is followed from its `for`, into the functions that it hands the batch to. The finding is
silent where any of that code may read every field, as `model(**batch)` does, and where another loop over such
a dataset reads the field. Its cost is taken to grow with its bytes. A sweep times it."""

_FEWEST_BYTES = 100_000
_MOST_NAMED = 6


def check(model: Model, trials: list[Trial]) -> Finding | None:
    loader, contents = model.loader, model.loader.contents
    unread = {key: bytes_ for key, bytes_ in contents.fields if key in contents.unread and bytes_}
    spare, total = sum(unread.values()), sum(bytes_ for _, bytes_ in contents.fields)
    if spare < _FEWEST_BYTES or (saves := model.saved_by_dropping(spare / total)) < WORTH_A_REWRITE:
        return None
    paths = [f"batch[{key!r}]" for key in sorted(unread, key=lambda key: -unread[key])]
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"The loop never reads {in_words(paths[:_MOST_NAMED])}",
        detail=(
            f"That is {size(spare)} of each batch's {size(total)}, or {percent(spare / total)}. "
            f"No code that gets a batch from {loader.iterated_at} reads it."
        ),
        fix="Leave that out of the sample, with the code that makes it. If that code draws random numbers, "
        "the later draws change.",
        location=loader.fetched_at or loader.created_at,
        saves_share=saves,
        evidence={"fields": paths, "bytes": spare, "bytes_per_batch": total},
    )


RULE = Rule(
    "unused-field",
    EXPLANATION,
    check,
    explains=("discarded-work", "oversized-batch", "batch-transfer", "slow-sample-code", *WORKER_COUNTS),
)
