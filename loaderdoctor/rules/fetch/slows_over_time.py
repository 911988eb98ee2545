import re

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.piling import Slowdown
from loaderdoctor.record.result import WORTH_A_WARNING, Finding, Trial
from loaderdoctor.record.units import duration, fine_duration, percent
from loaderdoctor.rules.rule import ANY_STEP, WORKER_COUNTS, Rule

EXPLANATION = """Loading gets dearer as the index rises, or as time passes.

Fetches are sorted by index and by time, and the medians of eight equal parts are compared. A scan from the
start of a file makes late samples dear, also under a shuffle. A list that is searched, or an array that is
concatenated anew, makes each step dearer than the last. A rise does not count if the samples get larger
too, or if the step would hide it. What begins after the first seconds needs `--skip-steps`, or
`monitor`, which follows the whole run."""
_MOSTLY = 0.5
_SCANS = re.compile(r"islice|skiprows|readline|enumerate\(|\bnext\(|\.(skip|grab)\(|^for .+ in |OFFSET|gzip")
_JOINS = re.compile(r"concat|\bcat\(|[vh]?stack\(|(np|numpy)\.append\(|= *([\w.]+) *\+ *\[")
_SEARCHES = re.compile(r"\b(if|while|assert)\b((?!\bfor\b)[^:])*\bin\b|\.(index|count|remove)\([^)]")


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found = model.baseline.inside.over_time.slowdown
    if found is None:
        return None
    saves = 1 - _period(model, found, found.before) / _period(model, found, found.mean_ahead)
    if saves < 2 * WORTH_A_WARNING:
        return None
    at = "index" if found.grows_with == "index" else found.unit
    began = f" It began after {at} {found.began_at:,}." if found.began_at > found.before_at else ""
    if found.began_seconds is not None:
        until = f", and was over after {duration(found.ended_seconds)}" if found.ended_seconds else ""
        began = (
            f" It began after {at} {found.began_at:,}, {duration(found.began_seconds)} into the run{until}."
        )
    line = f" The dearest line is `{found.location.source}`." if found.location else ""
    place = found.location or model.loader.fetched_at or model.loader.iterated_at
    if lacks_cpus := found.queued_share >= _MOSTLY:
        line, place = f" Of that rise, {percent(found.queued_share)} went on queueing for a CPU.", None
    is_over = found.part == "step" and found.ended_seconds is not None
    grown = f" {found.keeper.path} grows meanwhile." if found.keeper else ""
    how = {"index": "the higher its index", "time": "as the run goes on", "position": "as the epoch goes on"}
    return Finding(
        id=RULE.id,
        severity="note" if is_over or (lacks_cpus and found.ended_seconds) else "warning",
        summary=f"A {found.unit} takes longer {'to load ' * (found.part == 'fetch')}{how[found.grows_with]}",
        detail=(
            f"It took {fine_duration(found.before)} around {at} {found.before_at:,}, and "
            f"{fine_duration(found.after)} around {at} {found.after_at:,}.{began}{line}{grown}"
        ),
        fix="Look at what else used the machine's CPUs then." if lacks_cpus else _cure(found),
        location=place,
        saves_share=saves * found.time_share,
        evidence={
            "grows_with": found.grows_with,
            "began_at": found.began_at,
            "began_seconds": found.began_seconds,
            "before_seconds": found.before,
            "after_seconds": found.after,
            "before_at": found.before_at,
            "after_at": found.after_at,
            "line": found.location and found.location.source,
            "grows": found.keeper and found.keeper.path,
        },
    )


def _period(model: Model, found: Slowdown, seconds: float) -> float:
    """Of the loop, if the part that slows down took that long."""
    if found.part == "step":
        return seconds + model.starved_share * model.period
    fetch = seconds * ((model.loader.batch_size or 1) if found.unit == "sample" else 1)
    workers = model.settings["num_workers"]
    return max(fetch / workers, model.between_batches) if workers else fetch + model.between_batches


def _cure(found: Slowdown) -> str:
    clues = f"{found.location.source if found.location else ''} {found.library or ''}"
    name = found.keeper.path if found.keeper else "the list"
    if not found.is_gradual and found.keeper is None:
        where = f"{found.unit} {found.began_at:,}"
        if found.part == "step" and found.location is None:
            return (
                f"It rose at once, after {where}. Look at what the loop, or the machine, does from there on."
            )
        return f"It rose at once, after {where}. Look at what the samples from there on are read from."
    if found.grows_with != "index" and _JOINS.search(clues):
        return "All that came before is copied each time. Append the parts to a list, and join them once."
    if found.grows_with != "index" and _SEARCHES.search(clues):
        return f"Each search goes through all of {name}. Make it a set or a dict."
    if found.keeper:
        return f"That line works on all of {name} each time. Keep a running result, or only its last entries."
    if found.grows_with == "index" or (found.grows_with == "position" and _SCANS.search(clues)):
        return (
            "Each sample is reached by going through all those before it. Note each one's offset once and "
            "seek to it, or read in order from an IterableDataset."
        )
    return "Look for what that line goes through, and why there is more of it each time."


RULE = Rule(
    "slows-over-time",
    EXPLANATION,
    check,
    ANY_STEP,
    explains=(
        "slow-sample-code",
        "slow-collate",
        "io-wait",
        "stragglers",
        "inline-preparation",
        *WORKER_COUNTS,
    ),
    about_speed=False,  # the loop may not be waiting yet
)
