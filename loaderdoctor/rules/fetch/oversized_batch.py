import re

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location
from loaderdoctor.record.inside import HotLine, Inside
from loaderdoctor.record.result import WORTH_A_REWRITE, Finding, Trial
from loaderdoctor.record.samples import WideField
from loaderdoctor.record.units import duration, size
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

EXPLANATION = """Batches travel in a wider type than their values need, and the loop waits for those bytes.

About a thousand values of each large field are read, in several batches. The finding knows floats that hold
256 levels, masks and small whole numbers in wide types, one-hot labels, float64, and a view that takes its
whole storage along to the loop. It is silent unless converting, collating and moving the extra bytes is a
large part of the wait. Send the narrow form, and widen it on the GPU."""

_FEWEST_BYTES = 2_000_000
_SLOWEST_COPY = 200e6  # bytes a second. Time beyond that is not spent on the bytes.
_WIDENS = re.compile(
    r"float|double|\.long\(|int64|astype|\b255\b|127\.5|one_?hot|\beye\b|zeros|to_?tensor|ToDtype|normali[sz]e",
    re.IGNORECASE,
)
LOOK_UP = "table[torch.arange(len(table))[:, None, None], x.to(device).long()]"
_HOLDS = {
    "pixels": (
        "the values read from it lie on at most 256 levels",
        "Return it as uint8. Run your present conversion once, on the CPU, over the values 0 to 255 of each "
        f"channel, and look each batch up in that table on the device: {LOOK_UP}. "
        "That keeps every bit, where dividing by 255 on a GPU rounds differently.",
    ),
    "small integers": (
        "the values read from it are whole numbers that fit in a byte",
        "Return it as uint8, or int8 if it can be negative, and convert it after it is on the device.",
    ),
    "flags": (
        "the values read from it are all 0 or 1",
        "Return it as bool or uint8, and convert it after it is on the device.",
    ),
    "one-hot": (
        "is one-hot",
        "Return the class's index. cross_entropy and nn.Embedding take that. Or run F.one_hot on the device.",
    ),
    "doubles": (
        "takes twice the room of float32",
        "Store and return it as float32, unless the model computes in float64.",
    ),
    "view": (
        "is a view that takes its whole storage along",
        "Return a copy of the slice: .clone(). torch sends all of a tensor's storage to the loop.",
    ),
}


def _widening_lines(inside: Inside) -> list[HotLine]:
    lines = (line for line in inside.hot_lines if line.part == "read" and line.location)
    return [line for line in lines if line.location and _WIDENS.search(line.location.source)]


def _place(model: Model, field: WideField) -> Location | None:
    inside = model.baseline.inside
    lines = [] if field.holds == "view" else _widening_lines(inside)
    places = [*(line.location for line in lines), model.loader.fetched_at, inside.collated_at]
    return next(filter(None, places), model.loader.created_at)


def check(model: Model, trials: list[Trial]) -> Finding | None:
    baseline, contents = model.baseline, model.loader.contents
    inside, wide = baseline.inside, contents.wide
    spare = sum(field.size - field.needed for field in wide)
    if spare < _FEWEST_BYTES:
        return None
    total = contents.batch_bytes + sum(field.size - field.needed for field in wide if field.holds == "view")
    spare = min(spare, total)
    widening = max(
        sum(line.share for line in _widening_lines(inside)) * baseline.read.wall,
        sum(step.share for step in inside.transforms if _WIDENS.search(step.name)) * model.fetch_wall,
    )
    in_fetch = min((widening + baseline.collate.wall) * spare / total, spare / _SLOWEST_COPY)
    on_the_way = (
        (inside.hand_over_seconds + sum(one.seconds for one in inside.pageable_copies)) * spare / total
    )
    saves = (
        model.saved_by_dropping(in_fetch / model.fetch_wall) + model.steady_share * on_the_way / model.period
    )
    saves = min(saves, model.starved_share)
    if saves < max(WORTH_A_REWRITE, model.starved_share / 4):
        return None
    field = wide[0]
    (what, fix), took = _HOLDS[field.holds], duration(in_fetch + on_the_way)
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"Each batch takes {size(total)}, where {size(total - spare)} would hold its values",
        detail=(
            f"{field.path} is {size(field.size)} of {field.dtype}, and {what}."
            + (f" Also too wide: {', '.join(one.path for one in wide[1:4])}." if wide[1:] else "")
            + f" Converting, collating and moving the extra bytes takes about {took} a batch."
        ),
        fix=fix,
        location=_place(model, field),
        saves_share=saves,
        evidence={
            "field": field.path,
            "dtype": field.dtype,
            "holds": field.holds,
            "bytes": field.size,
            "bytes_needed": field.needed,
            "bytes_per_batch": total,
            "fields": [one.path for one in wide],
        },
    )


RULE = Rule(
    "oversized-batch",
    EXPLANATION,
    check,
    explains=("batch-transfer", "slow-sample-code", "slow-collate", "io-wait", "stragglers", *WORKER_COUNTS),
)
