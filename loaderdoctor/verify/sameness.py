"""Compares the data of two audits, field by field."""

from collections import Counter
from dataclasses import dataclass, field

from loaderdoctor.verify.audits import Audit, Epoch, Print

# Another number of BLAS threads adds in another order, and so rounds differently.
_ROUNDING = 1e-5
SHAPE = -1  # stands for "the samples do not even have the same fields"


@dataclass
class Difference:
    compared: int = 0
    fields: set[int] = field(default_factory=set)  # in which samples differ
    all_fields: set[int] = field(default_factory=set)
    first_epoch: int | None = None  # counted from 1
    counts: tuple[int, int] | None = None  # of a stream's epoch, if they differ
    other_order: bool = False  # of a sampler's indices

    def __bool__(self) -> bool:
        return bool(self.fields or self.counts or self.other_order)


def splits(audit: Audit) -> int:
    return max(1, audit.settings["num_workers"])


def compare(one: Audit, other: Audit, stream: bool) -> Difference:
    difference = Difference()
    for number, (ours, theirs) in enumerate(zip(one.epochs, other.epochs, strict=False), 1):
        if not stream:
            _compare_batches(ours, theirs, difference)
        elif ours.is_whole and theirs.is_whole:
            _compare_whole_streams(ours.samples, theirs.samples, difference)
        elif splits(one) == splits(other):
            for worker, prints in ours.by_worker.items():
                _compare_in_order(prints, theirs.by_worker.get(worker, []), difference)
        if difference and difference.first_epoch is None:
            difference.first_epoch = number
    return difference


def _compare_batches(ours: Epoch, theirs: Epoch, difference: Difference) -> None:
    shared = ours.by_batch.keys() & theirs.by_batch.keys()
    difference.other_order |= bool(ours.by_batch and theirs.by_batch and not shared)
    for key in shared:
        # The last entry is the collated batch, whose fields are counted apart from the samples'.
        *samples, batch = ours.by_batch[key] or [((), [])]
        *other_samples, other_batch = theirs.by_batch[key] or [((), [])]
        _compare_in_order(samples, other_samples, difference)
        difference.fields |= {100 + number for number in differing_fields(batch, other_batch)}


def _compare_in_order(ours: list[Print], theirs: list[Print], difference: Difference) -> None:
    for one, other in zip(ours, theirs, strict=False):
        difference.compared += 1
        difference.all_fields.update(range(len(one[0])))
        difference.fields |= differing_fields(one, other)


def differing_fields(one: Print, other: Print) -> set[int]:
    if len(one[0]) != len(other[0]):
        return {SHAPE}
    unequal = (number for number, pair in enumerate(zip(one[0], other[0], strict=True)) if pair[0] != pair[1])
    return {number for number in unequal if not _is_rounding(_sketch(one, number), _sketch(other, number))}


def _sketch(entry: Print, number: int) -> list[float] | None:
    return entry[1][number] if number < len(entry[1]) else None


def _is_rounding(one: list[float] | None, other: list[float] | None) -> bool:
    if one is None or other is None:
        return False
    return all(abs(a - b) <= _ROUNDING * one[1] for a, b in zip(one, other, strict=True))


def _compare_whole_streams(ours: list[Print], theirs: list[Print], difference: Difference) -> None:
    """As multisets: workers that share out a stream change its order."""
    difference.compared += len(ours)
    if len(ours) != len(theirs):
        difference.counts = difference.counts or (len(ours), len(theirs))
    fields = range(max((len(sums) for sums, _ in ours + theirs), default=0))
    difference.all_fields.update(fields)
    if Counter(sums for sums, _ in ours) == Counter(sums for sums, _ in theirs):
        return
    unequal = [
        n
        for n in fields
        if Counter(s[n : n + 1] for s, _ in ours) != Counter(s[n : n + 1] for s, _ in theirs)
    ]
    if not unequal:  # each field has the same values, but they are paired up differently
        difference.fields.add(SHAPE)
    for number in unequal:
        mine, other = (sorted(_sketch(entry, number) or [] for entry in side) for side in (ours, theirs))
        if len(mine) != len(other) or not all(
            a and b and _is_rounding(a, b) for a, b in zip(mine, other, strict=True)
        ):
            difference.fields.add(number)
