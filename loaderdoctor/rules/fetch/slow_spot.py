"""The line or transform at which a fetch spends its time, with its evidence and its cure."""

from dataclasses import dataclass
from typing import Any

from loaderdoctor import stores
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location
from loaderdoctor.record.inside import HotLine, TransformStep
from loaderdoctor.record.units import plural, size
from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.store import Advice

DOMINATES = 0.3


@dataclass(frozen=True)
class SlowSpot:
    line: HotLine | None
    share: float  # of a fetch
    alike: list[str]  # the lines or transforms that have the same cure, and so count as one
    seen: Evidence
    cure: Advice | None
    location: Location | None

    @property
    def fix(self) -> str:
        return self.cure.text if self.cure else stores.NO_CURE

    @property
    def library_call(self) -> str | None:
        line, traced = self.line, self.seen.line
        if line and line.library:
            return line.library if line.location else line.innermost
        calls = traced.calls.items() if traced else []
        return next((name for name, call in calls if call.share >= DOMINATES), None)

    @property
    def what_was_seen(self) -> str:
        traced = self.seen.traced
        if traced is None:
            return ""
        counts = {
            "open": traced.opens,
            "seek": traced.seeks,
            "connection": traced.connections,
            "request": traced.requests,
        }
        read = traced.bytes_in
        made = ", ".join(plural(round(count), noun) for noun, count in counts.items() if count >= 0.5)
        reads = f"reads {size(read)}" if read >= 100 else "reads nothing that the system counts"
        return (
            f" A {traced.unit} {reads}{f' ({made})' if made else ''}, and delivers {size(traced.delivered)}, "
            f"by {plural(traced.samples, f'traced {traced.unit}')}."
        )

    @property
    def evidence(self) -> dict[str, Any]:
        traced = self.seen.traced
        return {
            "line": self.seen.source or None,
            "library_call": self.library_call,
            "store": (self.cure and self.cure.source) or None,
            "bytes_read": traced and traced.read,
            "bytes_delivered": traced and traced.delivered,
            "opens": traced and traced.opens,
            "seeks": traced and traced.seeks,
        }


def evidence_of(model: Model, line: HotLine | None, step: TransformStep | None = None) -> Evidence:
    inside, is_reading = model.baseline.inside, line is None or line.part == "read"
    loader = model.loader
    is_fixed = not (loader.stream or loader.changes_between_epochs or loader.contents.lost_steps)
    return Evidence(
        location=line.location if line else None,
        sampled_calls=line.calls if line else {},
        traced=inside.dissection if is_reading else None,
        called_through=(line and line.called_through) or "",
        called_at=line.called_at if line else None,
        transforms=inside.transforms if is_reading else [],
        step=step,
        fixed_length=model.loader.samples if is_fixed else None,
    )


def slow_spot(model: Model) -> SlowSpot:
    inside, line = model.baseline.inside, model.baseline.inside.hottest("read")
    steps = sorted(inside.transforms, key=lambda one: -one.share)
    if steps and (steps[0].share >= DOMINATES or sum(one.share for one in steps) >= 2 * DOMINATES):
        parts = [(one.name, one.share, evidence_of(model, line, one)) for one in steps]
    else:
        reading = model.baseline.read.wall / model.fetch_wall
        lines = [one for one in inside.hot_lines if one.part == "read"]
        parts = [(str(one.location), one.share * reading, evidence_of(model, one)) for one in lines]
    slowest, *rest = parts or [("", 0.0, evidence_of(model, None))]
    seen, cure = slowest[2], stores.cure_for(slowest[2])
    alike = [slowest, *(one for one in rest if cure and stores.cure_for(one[2]) == cure)]
    share = sum(share for _, share, _ in alike)
    return SlowSpot(line, share, [name for name, _, _ in alike], seen, cure, _place(model, seen, cure))


def _place(model: Model, seen: Evidence, cure: Advice | None) -> Location | None:
    """Where the time is inside a library, the user's line that set it up."""
    set_up, loader, step = model.baseline.inside.set_up_at, model.loader, seen.step
    if step:
        own = step.location and seen.location and step.location.file == seen.location.file
        if found := (seen.location if own else step.location) or set_up.get(step.name):
            return found
    if seen.location:
        return (cure and cure.at) or seen.location
    found = next((place for call, place in set_up.items() if cure and call in cure.set_up_by), None)
    found = found or set_up.get(loader.dataset.rstrip(")").rpartition("(")[2])
    return found or loader.fetched_at or loader.created_at
