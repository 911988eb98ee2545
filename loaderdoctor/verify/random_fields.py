"""Judges the fields that hold other random values in each run, and those that cannot be seen into."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from statistics import fmean

from loaderdoctor.probe.protocol.parts import Field
from loaderdoctor.record.proof import FirstDifference, How
from loaderdoctor.record.result import Reason
from loaderdoctor.verify.hazard import Hazard, names_of
from loaderdoctor.verify.sameness import Difference, Part, parts_of

Columns = dict[str, list[Part]]  # each field of one run, through all its batches or samples
_GROUPS, _FEWEST = 4, 8
# A figure is out of line if it lies this far off, in spreads of the unchanged script and of the whole range.
_SPREADS, _OF_THE_RANGE = 2, 0.05
_FEWEST_LOSSES, _SAME_LOSS = 4, 1e-7


def columns_of(rows: Iterable[list[Field]]) -> Columns:
    columns = defaultdict(list)
    for fields in rows:
        for path, part in parts_of(fields).items():
            columns[path].append(part)
    return columns


def out_of_line(
    unchanged: list[Columns], changed: Columns, paths: Collection[str], by_range: Collection[str]
) -> FirstDifference | None:
    """Compares fields by what other draws leave alone: their type, their shape and their range."""
    for path in sorted(paths):
        before, after = [run[path] for run in unchanged if path in run], changed.get(path)
        if (
            before
            and after
            and (found := _by_form(before, after) or (path in by_range and _by_range(before, after)))
        ):
            return FirstDifference(loader="", field=path, how=found[0], before=found[1], after=found[2])
    return None


def _by_form(before: list[list[Part]], after: list[Part]) -> tuple[How, str, str] | None:
    known = [part for run in before for part in run]
    if not {part.dtype for part in known} & {part.dtype for part in after}:
        return "dtype", known[0].dtype, after[0].dtype
    old, new = ([[len(part.shape), *part.shape] for part in side] for side in (known, after))
    for was, now in zip(zip(*old, strict=False), zip(*new, strict=False), strict=False):
        if len(set(was)) == 1 and len(was) >= _GROUPS and was[0] not in now:
            return "shape", str(known[0].shape), str(after[0].shape)
    return None


def _by_range(before: list[list[Part]], after: list[Part]) -> tuple[How, str, str] | None:
    old, new = [group for run in before for group in _groups(run)], _groups(after)
    if not (old and new):
        return None
    least = _OF_THE_RANGE * max(abs(figure) for group in old for figure in group)
    for was, now in zip(zip(*old, strict=True), zip(*new, strict=True), strict=True):
        if max(min(now) - max(was), min(was) - max(now)) > max(least, _SPREADS * (max(was) - min(was))):
            return "values", _in_words(old), _in_words(new)
    return None


def _groups(parts: list[Part]) -> list[tuple[float, float, float]]:
    """The least, mean and greatest value in each of a few groups, which show how much those vary by luck."""
    spans = [part.span for part in parts if part.span]
    groups = (zip(*spans[start::_GROUPS], strict=True) for start in range(_GROUPS) if len(spans) >= _FEWEST)
    return [(min(lows), fmean(means), max(highs)) for lows, means, highs in groups]


def _in_words(groups: list[tuple[float, float, float]]) -> str:
    lows, means, highs = zip(*groups, strict=True)
    return f"{min(lows):.3g} to {max(highs):.3g} (mean {fmean(means):.3g})"


def ignored_by_the_model(difference: Difference, ours: list[float], theirs: list[float]) -> set[str]:
    """Returns the fields that differ or are unseen in two runs whose losses are the same all the same."""
    pairs = list(zip(ours, theirs, strict=False))
    if len({loss for loss, _ in pairs}) < _FEWEST_LOSSES or not all(
        math.isclose(*pair, rel_tol=_SAME_LOSS) for pair in pairs
    ):
        return set()
    trained_on = (
        one for one in difference.found.values() if one.epoch == 1 and (one.batch or 1) < len(pairs)
    )
    return {one.field for one in trained_on} | difference.unseen


def not_comparable(unfixed: set[str], unseen: set[str]) -> Hazard | None:
    if unfixed:
        reason = (
            f"{names_of(unfixed)} differs between any two runs, whatever the seeds, so its values could not "
            "be compared. Draw its random numbers from Python's, NumPy's or torch's generators, and do not "
            "seed them from the clock."
        )
    elif unseen:
        reason = f"loaderdoctor cannot see into {names_of(unseen)}, so it could not be compared."
    else:
        return None
    return Hazard(reason, lambda _: True, Reason.UNCHECKED)
