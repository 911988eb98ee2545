from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, plural
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

EXPLANATION = """A few slow samples hold up the loop, and with it the batches that are ready behind them.

Each sample is timed. A batch counts if it takes over three times the usual, because of one sample, and
not because of a garbage collection or a queue for a CPU. Look at the listed samples, and shrink or
convert them. A larger `prefetch_factor` rides out short delays. `in_order=False` does too, but changes
the order."""
_FEWEST = 2
_RARE = 0.35  # of batches


def check(model: Model, trials: list[Trial]) -> Finding | None:
    late, baseline = model.baseline.inside.stragglers, model.baseline
    if late is None or not _FEWEST <= late.count <= _RARE * late.of_batches:
        return None
    usual, workers = (
        late.usual_fetch + baseline.collate.wall + model.fetch_queued,
        model.settings["num_workers"],
    )
    pace = usual + baseline.step_seconds
    if workers:
        pace = max(usual / workers, baseline.step_seconds + baseline.inside.hand_over_seconds)
    saves = min(model.starved_share, (1 - pace / model.period) * model.steady_share)
    if saves < 3 * WORTH_A_WARNING + baseline.stolen_share:
        return None
    listed = ", ".join(f"{index} ({duration(seconds)})" for index, seconds in list(late.slowest.items())[:3])
    line = baseline.inside.hottest("read")
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"A slow sample holds up {late.count} of {plural(late.of_batches, 'batch')}",
        detail=f"A whole batch usually takes {duration(late.usual_fetch)}. The slowest indices are {listed}.",
        fix="Look at those samples, and shrink or convert them. Leaving them out changes the results.",
        location=(line and line.location) or model.loader.fetched_at or model.loader.created_at,
        saves_share=saves,
        evidence={
            "seconds_by_index": late.slowest,
            "usual_fetch_seconds": late.usual_fetch,
            "batches_held_up": late.count,
        },
    )


RULE = Rule("stragglers", EXPLANATION, check, explains=("io-wait", "slow-sample-code", *WORKER_COUNTS))
