"""The order of the search, for each kind of loop, and the grid that the user's own axes span."""

import itertools
from collections.abc import Callable

from loaderdoctor.analysis import pool_candidates as pools
from loaderdoctor.analysis.candidates import (
    Search,
    executors,
    fork_first,
    lift_mask,
    main_threads,
    more_workers,
    persistence,
    prefetching,
    start_methods,
    without_passengers,
    worker_counts,
    worker_threads,
)
from loaderdoctor.analysis.model import Model
from loaderdoctor.config import Config
from loaderdoctor.settings import Executor, Settings, combine, uses_processes

Stage = Callable[[Search], list[Settings]]
# A stage that comes twice tries again on what the stages between have found.
_LOADER_STAGES: list[Stage] = [
    lift_mask,
    fork_first,
    worker_threads,
    worker_counts,
    worker_threads,
    more_workers,
    main_threads,
    persistence,
    prefetching,
    without_passengers,
    executors,
    start_methods,
]
_POOL_STAGES: list[Stage] = [
    lift_mask,
    fork_first,
    worker_threads,
    pools.sizes,
    pools.executors,
    pools.sizes,
    pools.larger,
    main_threads,
    start_methods,
]
_STAGES: dict[str, list[Stage]] = {"loader": _LOADER_STAGES, "pool": _POOL_STAGES, "ray": [pools.ray_trials]}
_AXIS_STAGES: dict[str, list[Stage]] = {
    "workers": [worker_counts, more_workers, pools.sizes, pools.larger],
    "start_method": [fork_first, start_methods],
    "omp_threads": [worker_threads, main_threads, without_passengers],
    "executor": [executors, pools.executors],
}


def stages(model: Model, config: Config) -> list[Stage]:
    """The user's own grid first, in full. The axes that it leaves out are then searched as usual."""
    usual = _STAGES[model.loader.kind]
    if not config.has_axes:
        return usual
    fixed = [stage for axis, found in _AXIS_STAGES.items() if getattr(config, axis) for stage in found]

    def within_axes(stage: Stage) -> Stage:
        return lambda search: [settings for settings in stage(search) if _is_allowed(config, settings)]

    return [lambda search: grid(search.model, config), *(within_axes(s) for s in usual if s not in fixed)]


def _is_allowed(config: Config, settings: Settings) -> bool:
    axes: list[tuple[list[object], object]] = [
        (list(config.workers), settings["num_workers"]),
        (list(config.executor), settings["executor"]),
        (list(config.start_method) if uses_processes(settings) else [], settings.get("start_method")),
    ]
    return all(value in allowed for allowed, value in axes if allowed)


def grid(model: Model, config: Config) -> list[Settings]:
    own = model.settings["num_workers"]
    default_executor: Executor = "thread" if model.settings["executor"] == "thread" else "process"
    axes: list[list[Settings]] = [
        [{"num_workers": count} for count in config.workers or [own or model.knee]],
        [{"start_method": method} for method in config.start_method],
        [{"main_threads": count, "worker_threads": count} for count in config.omp_threads],
        [{"executor": executor} for executor in config.executor or [default_executor]],
    ]
    points = itertools.product(*(axis or [{}] for axis in axes))
    return [
        combine(model.settings, {k: v for change in point for k, v in change.items()}) for point in points
    ]
