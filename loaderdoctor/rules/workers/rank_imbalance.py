from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Rank, Trial
from loaderdoctor.record.units import duration, percent
from loaderdoctor.rules.rule import ANY_LOOP, Rule

EXPLANATION = """One rank's loading holds up the others, which wait for it at each gradient exchange.

It needs that rank both to wait longer for its batches and to take longer to fetch them, by enough to explain
the wait. Time spent queueing for a CPU does not count. The other ranks look healthy, because their wait
hides inside the step. Spread large samples and slow shards evenly, and check that machine's storage and
CPUs."""
_GAP = 0.15  # of the loop's time
_SLOWER = 1.5
_MOSTLY = 0.5  # of its reading
_EXPLAINED = 1 / 3  # of the gap in waiting


def _explains_the_gap(model: Model, usual: Rank, worst: Rank) -> bool:
    """On a loaded machine, one rank may just be the one that loses its CPU more often while it loads."""
    working = 1 - model.fetch_queued / model.fetch_wall  # the model is of the rank that waits most
    longer = (worst.fetch_seconds - usual.fetch_seconds) * working / max(1, model.settings["num_workers"])
    return longer >= _EXPLAINED * (worst.wait_share - usual.wait_share) * worst.seconds_per_batch


def check(model: Model, trials: list[Trial]) -> Finding | None:
    ranks = sorted(model.baseline.per_rank, key=lambda rank: rank.wait_share)
    if len(ranks) < 2:
        return None
    usual, worst = ranks[(len(ranks) - 1) // 2], ranks[-1]
    if worst.wait_share - usual.wait_share < _GAP or worst.fetch_seconds < _SLOWER * usual.fetch_seconds:
        return None
    if not _explains_the_gap(model, usual, worst):
        return None
    lines = (one for one in model.baseline.inside.hot_lines if one.part == "read" and one.share >= _MOSTLY)
    line = next(lines, None)
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Rank {worst.rank} loads slowly, and the others wait for it",
        detail=(
            f"It waits for data {percent(worst.wait_share)} of the time, and takes "
            f"{duration(worst.fetch_seconds)} to fetch a {model.loader.unit}. For rank {usual.rank}, "
            f"those are {percent(usual.wait_share)} and {duration(usual.fetch_seconds)}."
        ),
        fix="Spread large samples and slow shards evenly, and check the storage and CPUs of rank "
        f"{worst.rank}.",
        location=(line and line.location) or model.loader.fetched_at or model.loader.created_at,
        saves_share=worst.wait_share - usual.wait_share,
        evidence={
            "wait_share_per_rank": {str(rank.rank): rank.wait_share for rank in model.baseline.per_rank},
            "fetch_seconds_per_rank": {
                str(rank.rank): rank.fetch_seconds for rank in model.baseline.per_rank
            },
        },
    )


RULE = Rule(
    "rank-imbalance",
    EXPLANATION,
    check,
    ANY_LOOP,
    explains=("io-wait", "slow-sample-code", "too-few-workers"),
)
