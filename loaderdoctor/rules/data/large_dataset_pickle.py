from loaderdoctor.fix.spelling import argument
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Trial
from loaderdoctor.record.settings import describe_workers, uses_processes
from loaderdoctor.record.units import duration, size
from loaderdoctor.rules.rule import FORK_UNDER_NCCL, Rule, severity_of

EXPLANATION = """Workers that start by spawn or forkserver are each sent a pickled copy of the dataset.

The pickle is sized attribute by attribute, in a throwaway process. `mp.spawn` makes every loader inside
it use spawn, and Python 3.14 makes forkserver the default. Start workers by fork, or keep large arrays
out of the dataset: open them lazily, map them from disk, or hold them as tensors, which are shared."""
_LARGE = 20e6
_NOTABLE_UNDER_FORK = 200e6


def check(model: Model, trials: list[Trial]) -> Finding | None:
    loader, pickle, epoch = model.loader, model.loader.pickle, model.baseline.epoch
    if pickle is None or not uses_processes(model.settings):
        return None
    method = model.settings["start_method"]
    if pickle.copied < (_NOTABLE_UNDER_FORK if method == "fork" else _LARGE):
        return None
    largest = max(pickle.parts, key=lambda part: part.copied)
    total = f"{'about ' if pickle.estimated else ''}{size(pickle.copied)}"
    saves = 0 if method == "fork" else model.share(epoch.startup)
    summary = f"Starting the loader copies {total} to each of {describe_workers(model.settings)}"
    detail = (
        f"{largest.path} is {size(largest.copied)} of it. Because of {loader.start_method_chosen_by}, "
        "workers start by "
        f"{method}, which pickles the dataset. "
        f"Start-up takes {duration(epoch.startup)} of a {duration(epoch.total)} epoch."
    )
    fix = f"Use {argument(loader, 'start_method', 'fork')}, or load {largest.path} lazily in each worker."
    if model.baseline.uses_nccl:
        fix = f"Load {largest.path} lazily in each worker. {FORK_UNDER_NCCL}"
    if method == "fork":
        summary = f"Under spawn or forkserver, {total} would be copied to each worker"
        detail = f"{largest.path} is {size(largest.copied)} of it. Under fork, as now, it costs nothing."
        fix = f"Before you move to mp.spawn or Python 3.14, load {largest.path} lazily in each worker."
    return Finding(
        id=RULE.id,
        severity=severity_of(saves),
        summary=summary,
        detail=detail,
        fix=fix,
        location=loader.created_at,
        saves_share=saves,
        evidence={
            "copied_bytes": pickle.copied,
            "shared_bytes": pickle.shared,
            "bytes_per_attribute": {part.path: part.copied for part in pickle.parts[:5]},
            "start_method": method,
            "start_method_chosen_by": loader.start_method_chosen_by,
            "startup_seconds": epoch.startup,
        },
    )


RULE = Rule(
    "large-dataset-pickle",
    EXPLANATION,
    check,
    explains=("worker-restart", "too-many-workers"),
    settings=("start_method",),
    other_cure="Load the data lazily in each worker.",
)
