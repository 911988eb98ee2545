"""What is particular to the results of `monitor` and `attach`, and to a step that was assumed."""

import math

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.history import FromOutside
from loaderdoctor.record.result import WORTH_A_REWRITE, WORTH_A_WARNING, Result
from loaderdoctor.record.units import duration, percent, plural, size
from loaderdoctor.report import charts
from loaderdoctor.report.charts import Plot, Point, Series
from loaderdoctor.report.table import Table

_MARKS = {
    "epoch": ("fork", "a new epoch"),
    "evaluation": ("spawn", "evaluation"),
    "checkpoint": ("thread", "a checkpoint"),
}
_MOST_ROWS, _LATELY = 20, 5


def unmeasured(result: Result) -> str | None:
    """A headline, where there is no wait to give."""
    if result.history is not None and result.baseline is None:
        yet = " yet" if result.history.is_running else ""
        return f"No DataLoader has given this job a batch{yet}. monitor follows no other kind of loop."
    if result.history is not None and result.history.is_wait_hidden:
        return (
            "Not sure: another thread fetches this loop's batches, and monitor cannot time how it hands them "
            "over. `loaderdoctor attach` shows where the loop's time goes."
        )
    outside, baseline = result.from_outside, result.baseline
    if outside is None or baseline is None:
        return None
    if outside.wait_from is None:
        cpus = baseline.main.cpu + baseline.main.native_cpu
        return (
            "Not sure: without its stacks, this job's loading cannot be told from its step. It uses "
            f"{cpus:.1f} CPUs."
        )
    if outside.wait_from == "kernel" and result.verdict == "inconclusive" and baseline.wait_interval:
        low, high = baseline.wait_interval
        return (
            f"Not sure: without its stacks, the wait for data may be anywhere from {low:.0%} to {high:.0%}."
        )
    if outside.fed_by == "queue":
        place = result.loaders[0].iterated_at
        return (
            f"Your loop waits for a queue or a pool {percent(baseline.wait_share)} of the time"
            f"{f', at {place}' if place else ''}. `loaderdoctor profile` can follow what fills it."
        )
    if outside.fed_by is None and result.verdict == "inconclusive":
        return "Not sure: no DataLoader, queue or pool was seen at work in this job."
    return None


def _outside_the_model(outside: FromOutside) -> str:
    if outside.unexplained_share < (WORTH_A_REWRITE if outside.fed_by else WORTH_A_WARNING):
        return ""
    first = outside.outside_the_model[0]
    return (
        f" The loop's own lines take {percent(outside.unexplained_share)} outside the model, most of all "
        f"`{first.location.source}` ({first.location}, {percent(first.share)}). "
        "`loaderdoctor profile` can tell whether they prepare data."
    )


def how_it_was_seen(result: Result) -> str | None:
    baseline, outside, history = result.baseline, result.from_outside, result.history
    if baseline is None:
        return None
    if outside is not None:
        source = "sampled stacks" if outside.wait_from == "stacks" else "where the kernel holds its thread"
        low, high = baseline.wait_interval or (0, 0)
        wait = f" The wait is {low:.0%} to {high:.0%}, from {source}." * bool(
            outside.wait_from and outside.fed_by
        )
        return (
            f"Watched from outside for {duration(outside.seconds)}, reading {size(outside.bytes_read)} "
            f"a second.{wait}{'' if result.verdict == 'input-bound' else _outside_the_model(outside)}"
        )
    if history is not None and not history.is_wait_hidden:
        late = [one for one in history.periods if one.wait_share is not None][-_LATELY:]
        seconds = sum(one.seconds for one in late)
        share = sum((one.wait_share or 0) * one.seconds for one in late) / seconds
        going = "so far, and it is still running" if history.is_running else "in all"
        return (
            f"That is over {plural(baseline.batches_seen, 'batch')} in {duration(result.seconds)} "
            f"{going}. In the last {duration(seconds)}, it waited {percent(share)}."
        )
    if baseline.assumed_step and (model := Model.of(result)):
        cpus = math.ceil(10 * (model.fetch_cpu + model.step_cpu) / baseline.assumed_step) / 10
        return (
            "Every time and gain here rests on that step, which is a wait in place of your own "
            f"{duration(baseline.own_step or 0)}. "
            f"To be kept fed, each GPU needs at least {cpus:g} CPUs like these, with the dataset's "
            "code as it is."
        )
    return None


def wait_over_time(result: Result) -> Plot | None:
    periods = result.history.periods if result.history else []
    if len(periods) < 2 or unmeasured(result):
        return None
    end = periods[-1].start + periods[-1].seconds
    unit, each = ("hours", 3600) if end > 18_000 else ("minutes", 60) if end > 300 else ("seconds", 1)
    times = charts.ticks(end / each)

    def point(start: float, share: float, title: str) -> Point:
        y = charts.y_of(share)
        return Point(charts.x_of(start / each / times[-1]), y, y, y, f"After {duration(start)}: {title}")

    waits = [
        point(one.start + one.seconds / 2, one.wait_share, percent(one.wait_share))
        for one in periods
        if one.wait_share is not None
    ]
    series = [Series("waiting for data", "inline", waits)]
    for row, (mark, (style, name)) in enumerate(_MARKS.items()):
        dots = [
            point(one.start + one.seconds / 2, 1 - 0.05 * row, name) for one in periods if mark in one.marks
        ]
        series += [Series(name * (not number), style, [dot]) for number, dot in enumerate(dots)]
    return Plot(
        "The training loop's wait for data, over the whole run.",
        unit,
        "share of the time",
        [(charts.x_of(time / times[-1]), f"{time:g}") for time in times],
        [(charts.y_of(share / 4), percent(share / 4)) for share in range(5)],
        series,
        caption="The dots at the top mark when something happened, and their height means nothing.",
    )


def history_tables(result: Result) -> list[Table]:
    periods, rows = result.history.periods if result.history else [], []
    each = math.ceil(len(periods) / _MOST_ROWS) or 1
    for group in (periods[start : start + each] for start in range(0, len(periods), each)):
        timed = [(one.wait_share, one.seconds) for one in group if one.wait_share is not None]
        fetches = [one.fetch_seconds for one in group if one.fetch_seconds]
        rows.append(
            [
                duration(group[0].start) if group[0].start else "the start",
                f"{sum(one.batches for one in group):,}",
                percent(
                    sum(share * seconds for share, seconds in timed) / sum(seconds for _, seconds in timed)
                )
                if timed and not unmeasured(result)
                else "",
                duration(sum(fetches) / len(fetches)) if fetches else "",
                size(group[-1].memory),
                ", ".join(mark for mark in _MARKS if any(mark in one.marks for one in group)),
            ]
        )
    return [
        Table(
            "Over time", ["From", "Batches", "Waiting", "Fetching one", "Memory", "Also"], rows, set(range(5))
        )
    ] * bool(rows)
