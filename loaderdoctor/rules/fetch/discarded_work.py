from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import percent, plural, size
from loaderdoctor.rules.fetch.slow_spot import DOMINATES, slow_spot
from loaderdoctor.rules.rule import Rule

EXPLANATION = """Far more is read, decoded or made for each sample than the sample holds, and the loop waits.

A few samples are traced line by line. The slowest line's reads, and the largest value that it makes, are set
against the bytes that a sample delivers. Eight times as much is reported, if that is 100 kB or more. Common
causes are a whole array, table or recording that is loaded for one piece of it, and chunks that hold many
samples. Read only the piece, or load the whole once. Reads through a mapped file are not seen."""


def check(model: Model, trials: list[Trial]) -> Finding | None:
    spot = slow_spot(model)
    seen, saves = spot.seen, model.saved_by_dropping(spot.share)
    if not seen.waste or seen.traced is None or spot.share < DOMINATES or saves < WORTH_A_WARNING:
        return None
    verb = "reads" if seen.read >= seen.handled / 2 else "decodes or makes"
    where = f"`{seen.source}`" if seen.location else f"{spot.library_call}, which your line sets up,"
    unit = seen.traced.unit
    traced = plural(seen.traced.samples, f"traced {unit}")
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Each {unit} {verb} {size(seen.handled)} to deliver {size(seen.traced.delivered)}",
        detail=f"That is {seen.waste:,.0f} times as much, by {traced}. "
        f"{where} takes {percent(spot.share)} of each fetch.",
        fix=spot.fix,
        location=spot.location,
        saves_share=saves,
        evidence={"ratio": seen.waste, "bytes_handled": seen.handled, **spot.evidence},
    )


RULE = Rule(
    "discarded-work", EXPLANATION, check, explains=("slow-sample-code", "io-wait", "stragglers", "gc-pauses")
)
