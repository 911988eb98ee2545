"""Whether the model's prediction makes a candidate worth a trial."""

from statistics import median

from loaderdoctor.measure.intervals import SMALLEST_GAIN
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Trial
from loaderdoctor.record.settings import Settings, changes_from, uses_processes
from loaderdoctor.record.units import duration

_TIE = 1.15  # a smaller setting that is predicted this close to the best may tie with it
_INLINE_TIE = 1.5  # a fetch in a worker also pays for shared memory, and for sharing its CPU
_MODELLED = {"executor", "num_workers"}


def steady_pace(model: Model, trial: Trial) -> float:
    return (trial.seconds_per_batch or 0) - (trial.startup_seconds or 0) / model.baseline.horizon.batches


def why_it_cannot_win(
    model: Model, candidate: Candidate, best: Trial, rows: list[Trial], is_tried_out: bool = False
) -> str | None:
    """The model is trusted only on settings that it describes, and only after one of them was measured.

    `is_tried_out` says that an earlier search of the same loop has measured them.
    """
    settings = candidate.settings
    predicted, fastest = expected_seconds(model, candidate), best.seconds_per_batch
    if model.loader.tasks and settings["executor"] == "inline":  # The loop would do each task's own work.
        predicted = min(model.fetch_wall, model.fetch_cpu + model.fetch_blocked)
    if predicted is None or fastest is None or not (is_tried_out or _axis_has_a_row(model, settings, rows)):
        return None
    differences = changes_from(model.candidate(best.settings).settings, settings).keys()
    starts_slowly = "start_method" in differences and settings["start_method"] != "fork"
    if not starts_slowly and (
        not differences <= _MODELLED or "thread" in (settings["executor"], best.settings["executor"])
    ):
        return None
    # A row that beat its own prediction shows that the first run's figures were inflated, as by contention.
    predicted *= min(1, fastest / (best.predicted_seconds_per_batch or fastest))
    # The first run's step may still have been warming up.
    if steps := [row.step_seconds for row in rows[1:] if row.step_seconds]:
        predicted = min(predicted, model.predict_with_step(candidate, median(steps)))
    is_smaller = settings["num_workers"] < best.settings["num_workers"] and not starts_slowly
    margin = _INLINE_TIE if settings["executor"] == "inline" else _TIE if is_smaller else 1 / SMALLEST_GAIN
    if predicted <= fastest * margin:
        return None
    return (
        f"It cannot win by 5%: predicted {duration(predicted)} a batch at best, "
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


def expected_seconds(model: Model, candidate: Candidate) -> float | None:
    """For a batch. None for a pool, whose cost per task the model does not know."""
    return model.predict(candidate).seconds_per_batch if model.loader.traits.has_dataset else None
