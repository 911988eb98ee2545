"""Compares the data of two audits, field by field."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import UNSEEN, Field
from loaderdoctor.record.proof import FirstDifference, How
from loaderdoctor.verify.audits import Audit, Epoch

# Another number of BLAS threads adds in another order, and so rounds differently.
_ROUNDING, _ROUNDING_OF_DOUBLES = 1e-5, 1e-12  # Doubles may be timestamps, whose last digits count.


class Part(NamedTuple):
    path: str
    dtype: str
    shape: list[int]
    checksum: int
    sketch: list[float] | None
    span: list[float] | None = None

    @property
    def identity(self) -> tuple[object, ...]:
        return self.path, self.dtype, *self.shape, self.checksum


def parts_of(fields: list[Field]) -> dict[str, Part]:
    return {one[0]: Part(*one) for one in fields}


@dataclass
class Difference:
    compared: int = 0
    passes: int = 0
    found: dict[tuple[str, How], FirstDifference] = field(default_factory=dict)  # in the order of the run
    all_fields: set[str] = field(default_factory=set)
    unseen: set[str] = field(default_factory=set)  # fields that could not be looked into
    counts: tuple[int, int] | None = None  # of an epoch's samples, if they differ
    is_reordered: bool = False  # a stream, which workers share out
    is_partial: bool = False  # and only the samples that both runs happened to reach were matched

    def __bool__(self) -> bool:
        return bool(self.found)

    def add(
        self, path: str, how: How, epoch: int, batch: int | None, before: str = "", after: str = ""
    ) -> None:
        first = FirstDifference(
            loader="", how=how, epoch=epoch, batch=batch, field=path, before=before, after=after
        )
        self.found.setdefault((path, how), first)

    def note(self, fields: list[Field]) -> None:
        self.all_fields.update(one[0] for one in fields)
        self.unseen.update(one[0] for one in fields if one[1] == UNSEEN)

    def beyond(self, noise: "Difference") -> list[FirstDifference]:
        """What two runs of the unchanged script do not differ in."""

        def is_noise(path: str, how: How) -> bool:
            is_mixed = how in ("shape", "values") and ("", "order") in noise.found
            return (
                is_mixed or (path, how) in noise.found or (how == "values" and (path, "shape") in noise.found)
            )

        return [first for key, first in self.found.items() if not is_noise(*key)]

    @property
    def random_fields(self) -> set[str]:
        """Those that differ. With another order or count, that may be any."""
        paths = {path for path, _ in self.found}
        return self.all_fields if "" in paths else paths


def splits(audit: Audit) -> int:
    return max(1, audit.settings["num_workers"])


def compare(one: Audit, other: Audit) -> Difference:
    difference = Difference()
    for number, (ours, theirs) in enumerate(zip(one.epochs, other.epochs, strict=False), 1):
        if ours.began.is_played != theirs.began.is_played:
            break  # the script has done other things in between
        before = difference.compared
        if one.is_stream and other.is_stream:
            _compare_streams(ours, theirs, splits(one) == splits(other), number, difference)
        else:
            _compare_lengths(ours, theirs, number, difference)
            _compare_batches(ours, theirs, number, difference)
        difference.passes += difference.compared > before
    return difference


def is_bit_for_bit(one: Audit, other: Audit) -> bool:
    """`compare` allows for rounding, and for a stream that comes in another order. This allows nothing."""

    def bits(batch: events.Delivered | None) -> list[object]:
        return [part.identity for part in parts_of(batch.fields if batch else []).values()]

    for ours, theirs in zip(one.epochs, other.epochs, strict=False):
        if ours.began.is_played != theirs.began.is_played:
            break
        pairs = [*zip(ours.batches, theirs.batches, strict=False)]
        pairs += [(ours.last, theirs.last)] if ours.last and theirs.last else []
        if any(bits(before) != bits(after) for before, after in pairs):
            return False
    return not compare(one, other)


def _compare_lengths(ours: Epoch, theirs: Epoch, number: int, difference: Difference) -> None:
    now, then = ours.began.samples, theirs.began.samples
    if now is not None and then is not None and now != then:
        difference.add("", "count", number, None, f"{now:,} samples", f"{then:,} samples")
    elif ours.length and theirs.length and ours.length != theirs.length:
        _compare_batches(ours, theirs, number, first := Difference())
        if not any(how == "shape" and one.batch == 1 for (_, how), one in first.found.items()):
            difference.add(
                "", "count", number, None, f"{ours.length:,} batches", f"{theirs.length:,} batches"
            )
    elif not (ours.length and theirs.length) and ours.is_whole and theirs.is_whole:
        counts = [one.ended.batches for one in (ours, theirs) if one.ended]
        if counts[0] != counts[1]:
            difference.add("", "count", number, None, *(f"{count:,} batches" for count in counts))


def _compare_batches(ours: Epoch, theirs: Epoch, number: int, difference: Difference) -> None:
    pairs: list[tuple[int | None, tuple[events.Delivered, events.Delivered]]]
    pairs = list(enumerate(zip(ours.batches, theirs.batches, strict=False), 1))
    pairs += [(ours.length, (ours.last, theirs.last))] if ours.last and theirs.last else []
    for place, (one, other) in pairs:
        difference.compared += 1
        difference.note(one.fields)
        found = list(differences(one.fields, other.fields))
        has_indices = one.indices is not None and other.indices is not None
        if found and has_indices and one.indices != other.indices and ours.length == theirs.length:
            difference.add("", "order", number, place)
            found = [entry for entry in found if entry[1] == "dtype"]
        for path, how, before, after in found:
            difference.add(path, how, number, place, before, after)


def differences(ours: list[Field], theirs: list[Field]) -> Iterator[tuple[str, How, str, str]]:
    before, after = parts_of(ours), parts_of(theirs)
    for path in {**before, **after}:
        one, other = before.get(path), after.get(path)
        if one is None or other is None:
            yield path, "shape", "present" if one else "missing", "present" if other else "missing"
        elif one.dtype != other.dtype:
            yield path, "dtype", one.dtype, other.dtype
        elif one.shape != other.shape:
            yield path, "shape", str(one.shape), str(other.shape)
        elif one.checksum != other.checksum and not _is_rounding(one.sketch, other.sketch, one.dtype):
            yield path, "values", "", ""


def _is_rounding(one: list[float] | None, other: list[float] | None, dtype: str) -> bool:
    if not one or not other:
        return False
    rounding = _ROUNDING_OF_DOUBLES if "float64" in dtype else _ROUNDING
    return all(abs(a - b) <= rounding * one[1] for a, b in zip(one, other, strict=True))


def _compare_streams(
    ours: Epoch, theirs: Epoch, split_alike: bool, number: int, difference: Difference
) -> None:
    pairs = (
        pair
        for worker, samples in ours.by_worker.items()
        for pair in zip(samples, theirs.by_worker.get(worker, []), strict=False)
    )
    in_step = split_alike and not any(any(differences(*pair)) for pair in pairs)
    are_whole = ours.is_whole and theirs.is_whole
    if are_whole and (counts := (len(ours.samples), len(theirs.samples)))[0] != counts[1]:
        difference.counts = difference.counts or counts
        difference.add("", "count", number, None, *(f"{count:,} samples" for count in counts))
    if in_step or (split_alike and not are_whole):
        _compare_batches(ours, theirs, number, difference)
        return
    difference.is_reordered = True
    for sample in ours.samples:
        difference.note(sample)
    for one, other in zip(ours.batches[:1], theirs.batches[:1], strict=False):
        for path, how, before, after in differences(one.fields, other.fields):
            if how == "dtype":
                difference.add(path, how, number, 1, before, after)
    batches = {_identity(sample): batch for sample, batch in ours.collated}
    for sample, batch in theirs.collated:
        for path, how, before, after in differences(batches.get(_identity(sample), batch), batch):
            difference.add(path, how, number, None, before, after)
    difference.is_partial |= not are_whole and number == 1
    if are_whole:
        difference.compared += len(ours.samples)
        _compare_as_multisets(ours.samples, theirs.samples, number, difference)
    else:
        difference.compared += (_counted(ours.samples) & _counted(theirs.samples)).total()


def _identity(sample: list[Field]) -> object:
    return frozenset(part.identity for part in parts_of(sample).values())


def _counted(samples: list[list[Field]]) -> Counter[object]:
    return Counter(map(_identity, samples))


def _compare_as_multisets(
    ours: list[list[Field]], theirs: list[list[Field]], number: int, difference: Difference
) -> None:
    sides = [list(map(parts_of, side)) for side in (ours, theirs)]
    paths = dict.fromkeys(path for side in sides for sample in side for path in sample)
    if len(ours) != len(theirs) or _counted(ours) == _counted(theirs):
        return
    columns = {
        path: [[sample[path] for sample in side if path in sample] for side in sides] for path in paths
    }
    unequal = [
        path
        for path, (one, other) in columns.items()
        if Counter(part.identity for part in one) != Counter(part.identity for part in other)
    ]
    if not unequal:
        difference.add("how the fields of a sample are paired", "values", number, None)
    for path in unequal:
        one, other = (sorted(part.sketch or [] for part in side) for side in columns[path])
        dtypes = (part.dtype for part in columns[path][0])
        if len(one) != len(other) or not all(map(_is_rounding, one, other, dtypes)):
            difference.add(path, "values", number, None)


def in_words(first: FirstDifference) -> str:
    where = f"In epoch {first.epoch}" + (f", batch {first.batch}" if first.batch else "")
    if first.how == "order":
        return f"{where}, the order differs: the sampler gives other indices."
    if first.how == "count":
        return f"Epoch {first.epoch} has another count: {first.after} in place of {first.before}."
    return f"{where}, {how_it_differs(first)}"


def how_it_differs(first: FirstDifference) -> str:
    change = f": {first.after} in place of {first.before}" if first.before else ""
    return f"{first.field} differs in its {first.how}{change}."
