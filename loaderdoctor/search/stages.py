"""The order of the search, for each kind of loop, and the grid that the user's own axes span."""

import itertools
import math
from collections.abc import Callable

from loaderdoctor.config.options import Config
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.settings import Executor, Settings, uses_processes
from loaderdoctor.search import pool_candidates as pools
from loaderdoctor.search.candidates import (
    Search,
    executors,
    fork_again,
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

Stage = Callable[[Search], list[Candidate]]
# A stage that comes twice tries again on what the stages between have found.
_LOADER_STAGES: list[Stage] = [
    lift_mask,
    fork_first,
    worker_threads,
    worker_counts,
    fork_again,
    worker_threads,
    more_workers,
    more_workers,
    main_threads,
    persistence,
    prefetching,
    without_passengers,
    start_methods,
    executors,  # last: fetching in the loop's own process may spoil it for later workers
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
_STAGES: dict[str | None, list[Stage]] = {
    "loader": _LOADER_STAGES,
    "pool": _POOL_STAGES,
    "ray": [pools.ray_trials],
}
_AXIS_STAGES: dict[str, list[Stage]] = {
    "workers": [worker_counts, more_workers, pools.sizes, pools.larger],
    "start_method": [fork_first, fork_again, start_methods],
    "omp_threads": [worker_threads, main_threads, without_passengers],
    "executor": [executors, pools.executors],
}


def stages(model: Model, config: Config, sees_the_epochs: bool) -> list[Stage]:
    """What is searched after the grid: the axes that the user left out."""
    usual = _STAGES[model.loader.traits.tuned_as]
    if config.exhaustive and model.loader.traits.tuned_as != "ray":
        on_an_axis = [stage for found in _AXIS_STAGES.values() for stage in found]
        usual = [stage for stage in usual if stage not in on_an_axis]
    fixed = [stage for axis, found in _AXIS_STAGES.items() if getattr(config, axis) for stage in found]
    if not sees_the_epochs:  # Persistent workers would miss whatever is changed between them.
        fixed.append(persistence)

    def within_axes(stage: Stage) -> Stage:
        return lambda search: [one for one in stage(search) if _is_allowed(config, one.settings)]

    return [within_axes(stage) for stage in usual if stage not in fixed]


def _is_allowed(config: Config, settings: Settings) -> bool:
    axes: list[tuple[list[object], object]] = [
        (list(config.workers), settings["num_workers"]),
        (list(config.executor), settings["executor"]),
        (list(config.start_method) if uses_processes(settings) else [], settings.get("start_method")),
    ]
    return all(value in allowed for allowed, value in axes if allowed)


def grid(model: Model, config: Config) -> list[Candidate]:
    """The cross product of the listed axes. With --exhaustive, the others have their usual values."""
    if not config.has_axes:
        return []
    whole = config.exhaustive and model.loader.traits.tuned_as != "ray"
    counts = [0, *(2**power for power in range(max(4, math.ceil(math.log2(2 * model.cpus))) + 1))]
    own_executor: Executor = "thread" if model.settings["executor"] == "thread" else "process"
    threads: list[Settings] = [{"main_threads": n, "worker_threads": n} for n in config.omp_threads]
    axes: list[list[Settings]] = [
        [
            {"num_workers": count}
            for count in config.workers
            or (counts if whole else [model.settings["num_workers"] or model.knee])
        ],
        [{"start_method": method} for method in config.start_method or (["fork", "spawn"] if whole else [])],
        threads or ([{}, {"main_threads": 1, "worker_threads": 1}] if whole else []),
        [
            {"executor": one}
            for one in config.executor or (["process", "thread"] if whole else [own_executor])
        ],
    ]
    points = itertools.product(*(axis or [{}] for axis in axes))
    return [model.candidate({k: v for change in point for k, v in change.items()}) for point in points]
