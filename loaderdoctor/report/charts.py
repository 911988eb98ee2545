"""The geometry of each chart. Positions are percentages, so that text keeps its size at any width."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from loaderdoctor.measure.timing import weighted
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Parts, Result, Trial
from loaderdoctor.record.settings import describe
from loaderdoctor.record.units import duration, percent, plural, size
from loaderdoctor.report import figures, run_parts

LEFT, RIGHT, TOP, BOTTOM = 13, 97, 9, 84
_CEILING_IN_VIEW = 2.5  # times the fastest row
_DOT_WIDTH, _DOT_HEIGHT = 4, 4.5  # of the plot, on a phone
_MARK_WIDTH, _MARK_HEIGHT = 9, 9  # how far its word reaches from a dot
IN_FRONT = ("advised", "now")
_MAX_MEMORY_LINES = 5
_NOTABLE_PICKLE = 1_000_000  # so that a few bytes do not fill the width


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    title: str
    mark: str = ""  # advised, now or unsafe
    mark_is_above: bool = False


@dataclass
class Series:
    name: str
    style: str
    points: list[Point]


@dataclass
class Plot:
    label: str  # for a reader who cannot see it
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]
    ceiling: tuple[float, str] | None = None
    caption: str = ""


class Bar(NamedTuple):
    label: str
    text: str
    parts: list[tuple[str, float]]  # style and width


@dataclass
class Bars:
    title: str
    rows: list[Bar] = field(default_factory=list)
    caption: str = ""


def ticks(top: float) -> list[float]:
    """Round numbers from zero, of which the last is at least `top`."""
    rough = max(top, 1e-9) / 4
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return [step * number for number in range(max(1, math.ceil(top / step - 1e-9)) + 1)]


def x_of(share: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * share, 2)


def y_of(share: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * min(1, max(0, share)), 2)


def _count(value: float) -> str:
    return f"{value / 1000:g}k" if value >= 10_000 else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def before_and_after(result: Result) -> list[tuple[str, Parts]]:
    """The parts of one batch. With a fix, both are scaled to the trials that confirmed it."""
    baseline, best = result.baseline, result.advised_trial
    if baseline is None or baseline.epoch.total <= 0:
        return []
    batches, epoch = baseline.horizon.batches, baseline.epoch
    preparing = baseline.preparation_share * epoch.total  # the model waits for that too
    before = Parts(
        startup=(epoch.startup + epoch.shutdown) / batches,
        wait=(epoch.wait + preparing) / batches,
        step=(epoch.step - preparing) / batches,
    )
    if not (best and best.seconds_per_batch and result.recommendation and result.recommendation.speedup > 0):
        return [("Now", before)]
    without, with_the_fix = figures.confirmed_seconds(result)
    before, scale = weighted([(without / before.total, before)]), with_the_fix / best.seconds_per_batch
    startup, step = (
        (best.startup_seconds or 0) / batches,
        max(0, (best.step_seconds or 0) - preparing / batches),
    )
    wait = max(0, best.seconds_per_batch - startup - step)
    return [("Now", before), ("After", Parts(startup=startup * scale, wait=wait * scale, step=step * scale))]


def whole_run(result: Result) -> Bars | None:
    run = result.whole_run
    if run is None:
        return None
    of_what = "These are shares of all of it. A loop's wait is a share of that loop alone."
    bars = Bars("The whole run", caption=f"{run_parts.projected(result)} {of_what}".strip())
    for name, label in run_parts.PARTS.items():
        share = getattr(run, name)
        style = {"step": "step", "data": "wait", "setup": "startup"}.get(name.rpartition("_")[2], "shutdown")
        text = "not reached" if share is None else percent(share)
        bars.rows.append(Bar(label, text, [(style, round(100 * (share or 0), 2))]))
    return bars


def time_bars(result: Result) -> list[Bar]:
    outside = result.from_outside
    rows = (
        [] if (outside or result.history) and result.verdict == "inconclusive" else before_and_after(result)
    )
    longest = max((parts.total for _, parts in rows), default=1)
    return [
        Bar(
            label,
            "while it was watched" if outside else f"{duration(parts.total)} a {result.unit}",
            [(name, round(100 * getattr(parts, name) / longest, 2)) for name in ("step", "wait", "startup")],
        )
        for label, parts in rows
    ]


def _family(trial: Trial) -> str:
    if trial.cures:
        return "cured"
    executor = trial.settings.get("executor")
    return str(trial.settings.get("start_method", "fork") if executor == "process" else executor)


def _mark(result: Result, trial: Trial) -> str:
    if trial is result.advised_trial:
        return "advised"
    return "now" if trial.baseline else "unsafe" if trial.status == "unsafe" else ""


def _spread(series: list[Series], room: float) -> bool:
    """Moves dots sideways off each other, by less than `room`. Says whether any moved."""
    order = {mark: place for place, mark in enumerate(IN_FRONT)}
    dots = [(one.points, place) for one in series for place in range(len(one.points))]
    placed: list[Point] = []
    moved = False
    for points, place in sorted(dots, key=lambda dot: order.get(dot[0][dot[1]].mark, len(order))):
        dot = points[place]
        shifts = [step * _DOT_WIDTH for step in (0, -1, 1, -2, 2)]
        if dot.mark not in IN_FRONT:  # the others are drawn behind those, so they may stay
            shifts = [shift for shift in shifts if abs(shift) < room]
        level = [other.x for other in placed if abs(other.y - dot.y) < _DOT_HEIGHT]
        free = (s for s in shifts if all(round(abs(dot.x + s - x), 2) >= _DOT_WIDTH for x in level))
        shift = next(free, 0)
        points[place] = dot._replace(x=round(dot.x + shift, 2))
        placed.append(points[place])
        moved = moved or shift != 0
    return moved


def _place_marks(series: list[Series], ceiling: float | None) -> None:
    """Each word goes above or below its dot, wherever it covers less."""
    dots = [dot for one in series for dot in one.points]
    for one in series:
        for place, dot in enumerate(one.points):
            rises = [dot.y - other.y for other in dots if abs(other.x - dot.x) < _MARK_WIDTH]
            if ceiling is not None:
                rises.append(dot.y - ceiling)
            above, below = (sum(1 < side * rise < _MARK_HEIGHT for rise in rises) for side in (1, -1))
            is_above = above < below or (above == below and dot.mark == "advised")
            one.points[place] = dot._replace(mark_is_above=is_above or dot.y > BOTTOM - _MARK_HEIGHT)


def _ceiling(model: Model, timed: list[tuple[Trial, figures.Timing]]) -> tuple[float, str]:
    """Seconds a batch, as `wording.ceiling` gives them unless a row is faster than that."""
    step = model.seconds_if_free
    if all(shown.seconds >= step for _, shown in timed):
        return step, "if loading were free"
    steps = (shown.seconds * (1 - (trial.wait_share or 0)) for trial, shown in timed)
    return min(steps), "if loading were free, with the fastest step"


def throughput(result: Result) -> Plot | None:
    model = Model.of(result)
    timed = [(trial, shown) for trial in result.trials if (shown := figures.timing(result, trial))]
    if model is None or len(timed) < 2:
        return None
    each = model.loader.batch_size or 1
    noun = "samples" if model.loader.batch_size else "tasks" if result.unit == "task" else "batches"
    counts = sorted({trial.settings["num_workers"] for trial in result.trials})
    forked = {"executor": "process", "start_method": "fork"}
    predicted = {
        count: each / model.predict(model.candidate({**forked, "num_workers": count})).seconds_per_batch
        for count in counts
        if model.loader.traits.has_dataset
    }
    timed.sort(key=lambda row: row[1].seconds)
    fastest = max([each / timed[0][1].seconds, *predicted.values()])
    step, if_free = _ceiling(model, timed)
    ceiling = each / step if step > 0 else math.inf
    in_view = ceiling <= _CEILING_IN_VIEW * fastest
    marks = ticks(1.08 * max(fastest, ceiling if in_view else 0))
    x = {count: x_of((place + 0.5) / len(counts)) for place, count in enumerate(counts)}

    def point(trial: Trial, shown: figures.Timing) -> Point:
        y, low, high = (
            y_of(each / time / marks[-1]) for time in (shown.seconds, shown.slowest, shown.fastest)
        )
        title = (
            f"{describe(trial.settings)}: {_count(each / shown.seconds)} {noun} a second, "
            f"{duration(shown.seconds)} a {result.unit}"
        )
        return Point(x[trial.settings["num_workers"]], y, low, high, title, _mark(result, trial))

    # A line has one row for each count: the advised, the script's own, or else the fastest.
    lines: dict[str, dict[float, Point]] = {}
    apart = []
    dots = [(_family(trial), point(trial, shown)) for trial, shown in timed]
    for family, dot in sorted(dots, key=lambda one: [one[1].mark != mark for mark in IN_FRONT]):
        if lines.setdefault(family, {}).setdefault(dot.x, dot) is not dot and dot.mark in IN_FRONT:
            apart.append(Series("", family, [dot]))
    names = {"inline": "no workers", "thread": "threads"}
    series = [Series(names.get(name, name), name, sorted(lines[name].values())) for name in sorted(lines)]
    series += apart
    said = []
    if any(trial.error for trial, _ in timed):
        said.append("Whiskers are 95% intervals on the noise within one trial.")
    if any(figures.is_confirmed(result, trial) for trial, _ in timed):
        said.append("The advised dot has the confirmed gain and its interval.")
    if hidden := len(timed) - sum(len(one.points) for one in series):
        said.append(
            f"Each line has one dot for each count, which leaves {plural(hidden, 'trial')} to the table."
        )
    if _spread(series, (RIGHT - LEFT) / len(counts) / 2):
        said.append("Dots that would overlap are moved sideways.")
    ceiling_y = y_of(ceiling / marks[-1])
    _place_marks(series, ceiling_y if in_view else None)
    if len(predicted) > 1:
        heights = {count: y_of(rate / marks[-1]) for count, rate in predicted.items()}
        series.insert(
            0, Series("predicted, fork", "model", [Point(x[n], y, y, y, "") for n, y in heights.items()])
        )
        said.append("The prediction keeps the script's other settings.")
    if not in_view and step > 0:
        said.append(f"{if_free.capitalize()}, the loop would reach {_count(ceiling)}, far above this chart.")
    return Plot(
        f"Throughput against workers. The fastest row is {describe(timed[0][0].settings)}.",
        "workers or threads",
        f"{noun} a second",
        [(place, str(count)) for count, place in x.items()],
        [(y_of(mark / marks[-1]), _count(mark)) for mark in marks],
        series,
        (ceiling_y, if_free) if in_view else None,
        " ".join(said),
    )


def memory(result: Result) -> Plot | None:
    workers = result.baseline.workers if result.baseline else []
    followed = [(number, one.over_time) for number, one in enumerate(workers, 1) if len(one.over_time) > 1]
    if not followed:
        return None
    samples = [sample for _, over_time in followed for sample in over_time]
    times, sizes = (
        ticks(max(sample[0] for sample in samples)),
        ticks(1.1 * max(sample[1] for sample in samples) / 1e6),
    )
    series: list[Series] = []
    for number, over_time in followed[:_MAX_MEMORY_LINES]:
        heights = [
            (x_of(time / times[-1]), y_of(used / 1e6 / sizes[-1]), size(used)) for time, used, _ in over_time
        ]
        style = ("fork", "spawn", "thread", "forkserver", "inline")[len(series)]
        series.append(
            Series(f"worker {number}", style, [Point(x, y, y, y, title) for x, y, title in heights])
        )
    return Plot(
        "Private memory of each worker over time.",
        "seconds",
        "MB that a worker does not share",
        [(x_of(time / times[-1]), f"{time:g}") for time in times],
        [(y_of(mark / sizes[-1]), _count(mark)) for mark in sizes],
        series,
    )


def cpus(result: Result) -> Bars | None:
    model = Model.of(result)
    if model is None:
        return None
    machine = model.machine
    counts = [("Installed", float(machine.cpus_installed)), ("Allowed", machine.usable_cpus)]
    if model.mask_is_narrowed:
        counts.append(("Left to the workers by a mask", len(model.worker_cpus)))
    if model.cpus_in_use:
        counts.append(("Used", round(min(machine.usable_cpus, model.cpus_in_use * model.baseline.ranks), 2)))
    widest = max(1, *(count for _, count in counts))
    styles = {"Used": "step", "Left to the workers by a mask": "wait"}
    return Bars(
        "CPUs",
        [
            Bar(name, f"{count:g}", [(styles.get(name, "shutdown"), round(100 * count / widest, 2))])
            for name, count in counts
        ],
    )


def pickle(result: Result) -> Bars | None:
    found = result.tuned_loader.pickle if result.tuned_loader else None
    if found is None or not (found.parts or found.unpicklable):
        return None
    widest = max([_NOTABLE_PICKLE, *(part.copied + part.shared for part in found.parts)])
    rows = [
        Bar(
            part.path,
            "about " * part.estimated
            + (f"{size(part.shared)} shared" if part.shared > part.copied else size(part.copied)),
            [
                ("startup", round(100 * part.copied / widest, 2)),
                ("shutdown", round(100 * part.shared / widest, 2)),
            ],
        )
        for part in found.parts[:6]
    ]
    rows += [Bar(part.path, "cannot be pickled", []) for part in found.unpicklable]
    return Bars(
        "The dataset's pickle",
        rows,
        f"A worker that starts by spawn is sent a copy: {size(found.copied)}. A forked one is not.",
    )
