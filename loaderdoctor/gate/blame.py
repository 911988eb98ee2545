"""The line at which a figure got worse."""

from collections import defaultdict
from pathlib import PurePath
from statistics import fmean

from loaderdoctor.gate import figures
from loaderdoctor.gate.preparation import PREPARING
from loaderdoctor.gate.sources import Source
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location
from loaderdoctor.record.checks import Item
from loaderdoctor.record.settings import uses_processes

_NOTICEABLE = 0.04  # of a fetch
_GREW = 1.1


def place(item: Item, old: Source, new: Source, pairs: list[tuple[Source, Source]]) -> None:
    """`pairs` has all the script's sources."""
    feeding = [pair for pair in pairs if pair[1].feeds_steps and new.feeds_steps]
    is_a_wait = item.name in (figures.WAITING, figures.WAIT_SHARE)
    if is_a_wait:
        old, new = max(feeding, key=lambda pair: _wait(pair[1]) - _wait(pair[0]), default=(old, new))
    item.location, growth = new.loader.created_at, _cost(new) / max(_cost(old), 1e-9)
    by_fetching = is_a_wait and old.loader.settings == new.loader.settings and growth > _GREW
    if item.name in (figures.FETCH, figures.CPU) or by_fetching:
        ratio = growth if is_a_wait else item.ratio or growth
        _place_in_the_fetch(item, old, new, 1 + (ratio - 1) * _share_of_the_stacks(old, feeding))
    elif item.name == PREPARING and old.model and new.model:
        item.location = _dearer_preparation(old.model, new.model) or new.loader.iterated_at
    elif item.name in (figures.BATCH, figures.MEMORY):
        item.location = new.loader.fetched_at or item.location
    elif item.name == figures.PICKLE:
        item.message += _larger_attribute(old, new)


def _wait(source: Source) -> float:
    return fmean(run.own_wait_share for run in source.runs)


def _cost(source: Source) -> float:
    return fmean(run.cpu + run.blocked for run in source.runs)


def _share_of_the_stacks(source: Source, feeding: list[tuple[Source, Source]]) -> float:
    """Loaders that fetch in the loop's own process are sampled together, and so have the same hot lines."""
    together = [old for old, _ in feeding if not uses_processes(old.loader.settings)]
    if source not in together:
        return 1
    shares = {one: _cost(one) / fmean(run.seconds for run in one.runs) for one in together}
    return shares[source] / max(sum(shares.values()), 1e-9)


def _place_in_the_fetch(item: Item, old: Source, new: Source, ratio: float) -> None:
    before, now = _line_costs(old.model), _line_costs(new.model)
    growth = {key: share * ratio - before.get(key, (0,))[0] for key, (share, _) in now.items()}
    if not before:  # any line may have been the whole of the old fetch, so only a much dearer one is named
        growth = {key: grown for key, grown in growth.items() if grown > (1 + ratio) / 2}
    # A line with new text goes first: the shares of the others move with the luck of sampling.
    fresh = [key for key in growth if key not in before and growth[key] >= max(_NOTICEABLE, (ratio - 1) / 3)]
    key = max(fresh or (growth if ratio > 1 + _NOTICEABLE else ()), key=growth.__getitem__, default=None)
    item.location = now[key][1] if key else new.loader.fetched_at or new.loader.created_at
    was, built = old.loader.created_at, new.loader.created_at
    if was and built and was.source != built.source:
        item.message += f" The line that builds the loader has changed too: {built}."


def lacks_lines(model: Model) -> bool:
    """Whether its fetches were sampled too seldom to tell their lines apart."""
    return model.loader.traits.has_batches and not _line_costs(model)


def _line_costs(model: Model | None) -> dict[tuple[str, str], tuple[float, Location]]:
    """Shares of a fetch. Lines are known by their text, which outlives edits elsewhere in the file."""
    if model is None:
        return {}
    parts = {"read": model.baseline.read.wall, "collate": model.baseline.collate.wall}
    return {
        (PurePath(line.location.file).name, line.location.source): (
            line.share * parts[line.part] / model.fetch_wall,
            line.location,
        )
        for line in model.baseline.inside.hot_lines
        if line.location and line.part in parts
    }


def _dearer_preparation(old: Model, new: Model) -> Location | None:
    """Statements are known by the function that they spend their time in."""
    before: dict[str, float] = defaultdict(float)
    for one in old.baseline.preparation:
        before[one.function] += one.share * old.period
    grown = max(
        new.baseline.preparation, key=lambda one: one.share * new.period - before[one.function], default=None
    )
    return grown.location if grown else None


def _larger_attribute(old: Source, new: Source) -> str:
    before = {part.path: part.copied for part in (old.loader.pickle.parts if old.loader.pickle else [])}
    parts = new.loader.pickle.parts if new.loader.pickle else []
    grown = max(parts, key=lambda part: part.copied - before.get(part.path, 0), default=None)
    return f" {grown.path} grew most." if grown else ""
