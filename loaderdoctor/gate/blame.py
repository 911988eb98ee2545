"""The line at which a figure got worse."""

from pathlib import PurePath

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location

_NOTICEABLE = 0.04  # of a fetch


def _line_costs(model: Model) -> dict[tuple[str, str], tuple[float, Location]]:
    """Shares of a fetch. Lines are known by their text, which outlives edits elsewhere in the file."""
    parts = {"read": model.baseline.read.wall, "collate": model.baseline.collate.wall}
    return {
        (PurePath(line.location.file).name, line.location.source): (
            line.share * parts[line.part] / model.fetch_wall,
            line.location,
        )
        for line in model.baseline.inside.hot_lines
        if line.location and line.part in parts
    }


def dearer_line(old: Model, new: Model, ratio: float) -> Location | None:
    before, now = _line_costs(old), _line_costs(new)
    growth = {key: share * ratio - before.get(key, (0,))[0] for key, (share, _) in now.items()}
    # A line with new text goes first: the shares of the others move with the luck of sampling.
    fresh = [key for key in growth if key not in before and growth[key] >= max(_NOTICEABLE, (ratio - 1) / 3)]
    key = max(fresh or growth, key=growth.__getitem__, default=None)
    return now[key][1] if key else new.loader.fetched_at or new.loader.created_at


def larger_attribute(old: Model, new: Model) -> str:
    before = {part.path: part.copied for part in (old.loader.pickle.parts if old.loader.pickle else [])}
    parts = new.loader.pickle.parts if new.loader.pickle else []
    grown = max(parts, key=lambda part: part.copied - before.get(part.path, 0), default=None)
    return f" {grown.path} grew most." if grown else ""
