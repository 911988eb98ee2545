"""The gate: pass, regression or inconclusive, from one or two results."""

from loaderdoctor.config.budgets import Budgets
from loaderdoctor.gate import blame, comparison, differences, figures, limits
from loaderdoctor.gate.preparation import PREPARING
from loaderdoctor.gate.sources import Source, matched, sources_of, variable_of
from loaderdoctor.record.checks import Check, Item, Outcome
from loaderdoctor.record.result import Result

_OF_THE_LOOP = (figures.WAITING, figures.WAIT_SHARE, PREPARING)
_MOST_NAMED = 3


def judge(
    name: str, old: Result | None, new: Result, budgets: Budgets, threshold: float, is_paired: bool = False
) -> Check:
    now = sources_of(new)
    runs, model = now[0].runs, now[0].model
    assert model is not None
    check = Check(name=name, threshold=threshold, runs=len(runs))
    doubt = None
    if old and old.baseline and old.tuned_loader:
        before = sources_of(old)
        pairs, machines = matched(before, now), {} if is_paired else differences.of_machines(old, new)
        was, lead = pairs[0]
        check.differences = [*machines.values(), *differences.of_commands(old, new).values()]
        check.differences += differences.of_loaders(was.loader, lead.loader).values()
        check.items = _compared(pairs, threshold, is_paired, machines)
        if check.items[0].outcome == "left out":
            cure = "Update the baseline on a machine like this one."
            if not (machines or lead.loader.traits.has_batches):
                cure = "The loop has no loader, and its steps could not be traced."
            message = f"The cost of loading could not be compared. {cure}"
            check.items.append(Item(name="Baseline", outcome="inconclusive", message=message))
        check.items += _unmatched(before, now, pairs, new)
        if was.loader.traits.has_batches != lead.loader.traits.has_batches:
            doubt = "Only one side has a loader, so their times do not compare."
        elif _unit(was) != _unit(lead):
            doubt = "One side's batches hold an unknown number of samples, so their times do not compare."
    if model.has_too_few_batches:
        doubt = f"The loop gave only {model.baseline.batches_seen} batches. Let it run for longer."
    if doubt:
        check.items = [item for item in check.items if item.name in (figures.PICKLE, figures.MEMORY)]
        check.items.append(Item(name="Batches", outcome="inconclusive", message=doubt))
    check.items += limits.budget_items(new, runs, budgets) + limits.finding_items(old, new, budgets)
    check.outcome = worst([item.outcome for item in check.items])
    return check


def _unit(source: Source) -> tuple[bool, bool]:
    return source.runs[0].counts_samples, source.loader.traits.has_batches


def _compared(
    pairs: list[tuple[Source, Source]], threshold: float, is_paired: bool, machines: dict[str, str]
) -> list[Item]:
    pairs = [pairs[0], *(pair for pair in pairs[1:] if _unit(pair[0]) == _unit(pair[1]))]
    runs = [(before.runs, now.runs) for before, now in pairs]
    by_source = comparison.compare(
        runs, threshold, is_paired, machines, pairs[0][1].loader.traits.has_batches
    )
    # A baseline that `profile` wrote is led by the loader that waited most, which need not be the first.
    numbers = [now.loader.number or 0 for _, now in pairs if now.feeds_steps]
    is_led_by_a_later_one = numbers != [] and numbers[0] > min(numbers)
    for pair, items in zip(pairs, by_source, strict=True):
        for item in items:
            if item.outcome in ("regression", "inconclusive"):
                blame.place(item, *pair, pairs)
            if pair is not pairs[0] or (is_led_by_a_later_one and item.name not in _OF_THE_LOOP):
                _name_the_source(item, pair[1])
    return [item for items in by_source for item in items]


def _name_the_source(item: Item, source: Source) -> None:
    item.name = f"{source.loader.name}: {item.name}"
    if item.outcome in ("regression", "inconclusive"):
        item.message = f"{source.loader.name}: {item.message}"


def _unmatched(
    old: list[Source], new: list[Source], pairs: list[tuple[Source, Source]], result: Result
) -> list[Item]:
    compared = {
        source for pair in pairs if pair is pairs[0] or _unit(pair[0]) == _unit(pair[1]) for source in pair
    }
    why = ("It has no like figures on the new side.", "It has no like figures on the old side.")
    items = [
        figures.left_out(source.loader.name, reason)
        for side, reason in zip((old, new), why, strict=True)
        for source in side
        if source not in compared
    ]
    measured = {source.loader.key for source in new}
    untimed = {
        variable_of(one): one for one in result.loaders if one.traits.has_dataset and one.key not in measured
    }
    for item, source in zip(items, (one for one in old if one not in compared), strict=False):
        if loader := untimed.pop(variable_of(source.loader), None):  # it may have become too slow to reach
            item.outcome, item.location = "inconclusive", loader.created_at
            item.message = f"{loader.name} is still built, and now gave too few batches to time."
    unreached = [one.name for one in untimed.values() if not one.batches_seen][:_MOST_NAMED]
    return items + [figures.left_out(name, "The short runs did not get to it.") for name in unreached]


def worst(outcomes: list[str]) -> Outcome:
    return (
        "regression" if "regression" in outcomes else "inconclusive" if "inconclusive" in outcomes else "pass"
    )


def needs_more_runs(check: Check) -> bool:
    return check.outcome == "inconclusive" and any(item.needs_more_runs for item in check.items)
