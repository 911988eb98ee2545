"""Finds each source of data again on the other side, though lines have moved and names have changed."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from loaderdoctor.measure.runs import run_of
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.checks import Run
from loaderdoctor.record.result import Loader, Result


@dataclass(eq=False)
class Source:
    loader: Loader
    runs: list[Run]  # those that got to it
    model: Model | None  # from the first run, where that looked inside it

    @property
    def feeds_steps(self) -> bool:
        return self.runs[0].feeds_steps


def sources_of(result: Result) -> list[Source]:
    """The tuned one first."""
    tuned = Model.of(result)
    assert tuned is not None
    runs = result.runs or [run_of(tuned)]
    models = {model.loader.loop_key: model for model, _ in Model.of_others(result)}
    found = [Source(tuned.loader, runs, tuned)]
    for loader in result.loaders:
        key = loader.loop_key or ""
        if own := [run.others[key] for run in runs if run.others and key in run.others]:
            found.append(Source(loader, own, models.get(key)))
    return found


def variable_of(loader: Loader) -> str:
    return loader.name.partition(" (")[0]  # without the line


def _variable(source: Source) -> Hashable:
    return variable_of(source.loader)


def _loop_text(source: Source) -> Hashable:
    return source.loader.iterated_at.source if source.loader.iterated_at else None


# The surest first. Sources that are alike by one of these are paired in the order in which they began.
_LIKENESSES: list[Callable[[Source], Hashable]] = [
    lambda source: (_variable(source), source.loader.dataset, _loop_text(source)),
    _variable,
    lambda source: (source.loader.dataset, _loop_text(source)),
]


def matched(old: list[Source], new: list[Source]) -> list[tuple[Source, Source]]:
    """In the old side's order, so its tuned loop comes first. That one always has a partner."""
    partners: dict[Source, Source] = {}

    def pair_by(likeness: Callable[[Source], Hashable]) -> None:
        for before in (one for one in old if one not in partners):
            for now in (one for one in new if one not in partners.values()):
                if before.feeds_steps == now.feeds_steps and likeness(before) == likeness(now):
                    partners[before] = now
                    break

    for likeness in _LIKENESSES:
        pair_by(likeness)
    if old[0] not in partners:
        partners = {before: now for before, now in partners.items() if now is not new[0]} | {old[0]: new[0]}
    pair_by(lambda source: source.loader.dataset)
    return [(before, partners[before]) for before in old if before in partners]
