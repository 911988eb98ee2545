"""What `attach` can say of three findings: a rate by the clock, and no attribute or line."""

from functools import partial

from loaderdoctor.record.result import Finding, Result
from loaderdoctor.record.units import duration, size
from loaderdoctor.rules.memory import copy_on_read, fd_exhaustion, memory_growth
from loaderdoctor.rules.rule import ResultRule

_NOTABLE_BYTES, _NOTABLE_DESCRIPTORS = 30e6, 20  # while it was watched
_SOON_SECONDS = 3600
_NEXT = "`loaderdoctor profile` on the script can name"


def _check(of: str, name: str, result: Result) -> Finding | None:
    seen = result.from_outside
    found = max(
        (one for one in (seen.growth if seen else []) if one.of == of),
        key=lambda one: one.per_second,
        default=None,
    )
    is_a_count = of == "descriptors"
    if not (seen and found) or found.per_second * seen.seconds < (
        _NOTABLE_DESCRIPTORS if is_a_count else _NOTABLE_BYTES
    ):
        return None
    room = (found.limit or 0) - found.now if is_a_count else result.machine.memory_available
    left, who = room / found.per_second, "A worker" if found.in_workers else "The loop's process"
    summaries = {
        "memory": f"{who} grows by {size(found.per_second)} a second",
        "copied memory": f"A worker copies {size(found.per_second)} of its parent's memory a second",
        "descriptors": f"{who} leaves {found.per_second:.2g} more file descriptors open each second",
    }
    ahead = (
        f" At that rate, the limit is {duration(left)} away." if left > 0 and of != "copied memory" else ""
    )
    return Finding(
        id=name,
        severity="warning" if of == "copied memory" or 0 < left < _SOON_SECONDS else "note",
        summary=summaries[of],
        detail=f"That was seen over {duration(seen.seconds)}, and may yet level off.{ahead}",
        fix=f"Pack the dataset's large lists into arrays. {_NEXT} the list."
        if of == "copied memory"
        else f"Look for what is kept at each step. {_NEXT} the line.",
        evidence={"per_second": found.per_second, "now": found.now, "in_workers": found.in_workers},
    )


MEMORY_RULE, COPY_RULE, DESCRIPTOR_RULE = (
    ResultRule(rule.RULE.id, rule.EXPLANATION, partial(_check, of, rule.RULE.id))
    for of, rule in (
        ("memory", memory_growth),
        ("copied memory", copy_on_read),
        ("descriptors", fd_exhaustion),
    )
)
