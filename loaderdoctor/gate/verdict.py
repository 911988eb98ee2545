"""The gate: pass, regression or inconclusive, from one or two results."""

from loaderdoctor.config.budgets import Budgets
from loaderdoctor.gate import blame, differences, figures, limits
from loaderdoctor.measure.runs import run_of
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.checks import Check, Item, Outcome
from loaderdoctor.record.result import Result


def judge(
    name: str, old: Result | None, new: Result, budgets: Budgets, threshold: float, is_paired: bool = False
) -> Check:
    now, before = Model.of(new), Model.of(old) if old else None
    assert now is not None
    runs = new.runs or [run_of(now)]
    check = Check(name=name, threshold=threshold, runs=len(runs))
    doubt = None
    if old and before:
        earlier, machines = (
            old.runs or [run_of(before)],
            {} if is_paired else differences.of_machines(old, new),
        )
        check.differences = [*machines.values(), *differences.of_loaders(old, new).values()]
        check.items = figures.Figures(earlier, runs, threshold, is_paired, machines).items()
        for item in check.items:
            if item.outcome in ("regression", "inconclusive"):
                _place(item, before, now)
        if check.items[0].outcome == "left out":
            message = (
                "The cost of loading could not be compared. Update the baseline on a machine like this one."
            )
            check.items.append(Item(name="Baseline", outcome="inconclusive", message=message))
        if earlier[0].counts_samples != runs[0].counts_samples:
            doubt = "One side's batches hold an unknown number of samples, so their times do not compare."
    if new.verdict == "inconclusive":
        doubt = f"The loop gave only {now.baseline.batches_seen} batches. Let it run for longer."
    if doubt:
        check.items = [item for item in check.items if item.name in (figures.PICKLE, figures.MEMORY)]
        check.items.append(Item(name="Batches", outcome="inconclusive", message=doubt))
    check.items += limits.budget_items(new, runs, budgets) + limits.finding_items(old, new, budgets)
    check.outcome = worst([item.outcome for item in check.items])
    return check


def worst(outcomes: list[str]) -> Outcome:
    return (
        "regression" if "regression" in outcomes else "inconclusive" if "inconclusive" in outcomes else "pass"
    )


def needs_more_runs(check: Check) -> bool:
    return check.outcome == "inconclusive" and any(item.needs_more_runs for item in check.items)


def _place(item: Item, old: Model, new: Model) -> None:
    item.location = new.loader.created_at
    fetch_grew = new.fetch_wall / (new.loader.batch_size or 1) > 1.1 * old.fetch_wall / (
        old.loader.batch_size or 1
    )
    by_fetching = (
        item.name in (figures.WAITING, figures.WAIT_SHARE) and old.settings == new.settings and fetch_grew
    )
    if item.name in (figures.FETCH, figures.CPU) or by_fetching:
        item.location = blame.dearer_line(old, new, item.ratio or 1.1)
    elif item.name in (figures.BATCH, figures.MEMORY):
        item.location = new.loader.fetched_at or item.location
    elif item.name == figures.PICKLE:
        item.message += blame.larger_attribute(old, new)
