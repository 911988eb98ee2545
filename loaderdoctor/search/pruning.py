"""What the bottleneck model expects of a candidate, and whether that makes it worth a trial."""

import math

from loaderdoctor.measure.intervals import SMALLEST_GAIN
from loaderdoctor.model.bottleneck import FORK_SECONDS, Model
from loaderdoctor.probe.protocol.pacing import SLOW_WINDOWS, head_batches
from loaderdoctor.record.result import Trial
from loaderdoctor.record.settings import Settings, changes_from, uses_processes
from loaderdoctor.record.units import duration

CANNOT_WIN = "It cannot win"
_IMPORT_SECONDS = 2.0
_PICKLE_BYTES_A_SECOND = 300e6
_TIE = 1.15  # a smaller setting that is predicted this close to the best may tie with it
_INLINE_TIE = 1.5  # a fetch in a worker also pays for shared memory, and for sharing its CPU
_MODELLED = {"executor", "num_workers"}


def startup_seconds(model: Model, settings: Settings) -> float:
    """To start and stop one set of workers."""
    if not uses_processes(settings):
        return 0
    own, baseline, workers = model.settings, model.baseline, settings["num_workers"]
    forks = settings["start_method"] == "fork"

    def turns(count: int) -> int:
        return count if forks else math.ceil(count / model.cpus)

    if uses_processes(own) and (own["start_method"] == "fork") == forks:
        seen = baseline.epoch.startup + baseline.epoch.shutdown
        seen *= baseline.horizon.epochs if own.get("persistent_workers") else 1
        return seen * turns(workers) / turns(own["num_workers"])
    if forks:
        return float(workers * FORK_SECONDS)
    copied = model.loader.pickle.copied if model.loader.pickle else 0
    importing = turns(workers) * (baseline.import_seconds or _IMPORT_SECONDS)
    return float(importing + workers * copied / _PICKLE_BYTES_A_SECOND)


def pace(model: Model, settings: Settings) -> float:
    """Seconds per batch once the workers are up, at best: threads are taken to run side by side."""
    fetch, step = model.fetch_cpu + model.fetch_blocked, model.baseline.step_seconds
    if settings["executor"] == "inline":
        return max(step + fetch, 1e-9)
    hand_over = model.baseline.inside.hand_over_seconds if uses_processes(settings) else 0
    computing = (model.fetch_cpu + model.step_cpu) / model.cpus
    return float(max(step + hand_over, fetch / settings["num_workers"], computing, 1e-9))


def predict(model: Model, settings: Settings) -> float | None:
    """Seconds per batch of the mean epoch. None for a pool, whose cost per task the model does not know."""
    if not model.loader.traits.has_dataset:
        return None
    horizon = model.baseline.horizon
    starts = 1 / horizon.epochs if settings["persistent_workers"] else 1
    return pace(model, settings) + starts * startup_seconds(model, settings) / horizon.batches


def steady_pace(model: Model, trial: Trial) -> float:
    return (trial.seconds_per_batch or 0) - (trial.startup_seconds or 0) / model.baseline.horizon.batches


def batches_to_time(model: Model, settings: Settings, seconds: float) -> int:
    workers = settings["num_workers"]
    head = head_batches(workers, settings.get("prefetch_factor", 1))
    each = pace(model, settings)
    rounds = 3 if 3 * workers * each < SLOW_WINDOWS * seconds else 1
    return int(head + 1 + max(8 if rounds > 1 else 2, rounds * workers, math.ceil(seconds / each)))


def why_it_cannot_win(model: Model, settings: Settings, best: Trial, rows: list[Trial]) -> str | None:
    """Only for what the model describes, and only once that axis has a measured row."""
    predicted, fastest = predict(model, settings), best.seconds_per_batch
    if predicted is None or fastest is None or not _axis_has_a_row(model, settings, rows):
        return None
    differences = changes_from({**model.settings, **best.settings}, settings).keys()
    starts_slowly = "start_method" in differences and settings["start_method"] != "fork"
    if not starts_slowly and (
        not differences <= _MODELLED or "thread" in (settings["executor"], best.settings["executor"])
    ):
        return None
    # A row that beat its own prediction shows that the first run's figures were inflated, as by contention.
    predicted *= min(1, fastest / (best.predicted_seconds_per_batch or fastest))
    is_smaller = settings["num_workers"] < best.settings["num_workers"] and not starts_slowly
    margin = _INLINE_TIE if settings["executor"] == "inline" else _TIE if is_smaller else 1 / SMALLEST_GAIN
    if predicted <= fastest * margin:
        return None
    return (
        f"{CANNOT_WIN} by 5%: predicted {duration(predicted)} a batch at best, "
        f"against {duration(fastest)} measured."
    )


def _axis_has_a_row(model: Model, settings: Settings, rows: list[Trial]) -> bool:
    measured = [row.settings for row in rows if row.seconds_per_batch]
    if uses_processes(settings) and settings["start_method"] != "fork":
        methods = {one["start_method"] for one in measured if uses_processes(one)}
        return len(methods) > 1 and settings["start_method"] not in methods
    if settings["executor"] == "inline":
        return not (model.loader.stream or "thread" in model.loader.fixed)  # threads get that axis's row
    return len({one["num_workers"] for one in measured}) > 1
