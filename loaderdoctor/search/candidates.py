"""What to try next. Each stage varies one thing on the best settings so far."""

import itertools
import math
from dataclasses import dataclass

from loaderdoctor.measure.intervals import SMALLEST_GAIN, WORTH_AN_EDIT
from loaderdoctor.measure.ranking import EXTRAS, rank
from loaderdoctor.model.bottleneck import Model, is_busy
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import WORTH_A_WARNING, Trial
from loaderdoctor.record.settings import Settings, changes_from, uses_processes
from loaderdoctor.search.pruning import steady_pace

_OWN_GAIN = 1.15
_WITHIN_NOISE = 1.4
_OF_THE_RUN = 0.015  # A trial for a loop beside the training must be able to save this much.


def close_call(model: Model, trials: list[Trial]) -> Trial | None:
    """A row with fewer workers than the best, which lost narrowly although the model expects a tie."""
    best, *others = rank(model, trials)
    if not model.loader.traits.has_dataset or best.baseline:
        return None

    def is_close(row: Trial) -> bool:
        differences = changes_from(best.settings, row.settings)
        return (
            differences.keys() == {"num_workers"}
            and 0 < differences["num_workers"] < best.settings["num_workers"]
            and model.predict(model.candidate(row.settings)).pace
            <= SMALLEST_GAIN * model.predict(model.candidate(best.settings)).pace
            and (row.seconds_per_batch or math.inf) <= _WITHIN_NOISE * (best.seconds_per_batch or 0)
        )

    return next((row for row in others if not row.baseline and is_close(row)), None)


@dataclass(frozen=True)
class Search:
    model: Model
    trials: list[Trial]
    is_brief: bool = False  # It has no rows that only show what an axis costs.
    weight: float = 1  # of the loop, in the whole run

    @property
    def processes_pay(self) -> bool:
        """Whether forked workers gain enough. Other kinds of worker then have only a row to fill."""
        trial, first = self.best_with_processes(), self.trials[0]
        if trial is None or trial.settings.get("start_method") != "fork":
            return False
        return WORTH_AN_EDIT * (trial.seconds_per_batch or math.inf) <= (first.seconds_per_batch or 0)

    def best(self) -> Candidate:
        return self.model.candidate(rank(self.model, self.trials)[0].settings)

    def best_with_processes(self) -> Trial | None:
        return next(iter(rank(self.model, [t for t in self.trials if uses_processes(t.settings)])), None)

    def with_workers(self, counts: list[int]) -> list[Candidate]:
        best = self.best_with_processes()
        base = self.model.candidate(best.settings) if best else self.best().changed({"start_method": "fork"})
        return [base.changed({"executor": "process", "num_workers": count}) for count in counts]

    def vary_workers(self, *changes: Settings) -> list[Candidate]:
        """Also when no workers are best so far: the right setting may be what makes them pay."""
        trial = self.best_with_processes()
        return [self.model.candidate(trial.settings).changed(one) for one in changes] if trial else []


def lift_mask(search: Search) -> list[Candidate]:
    model, machine = search.model, search.model.machine
    if not model.mask_is_narrowed:
        return []
    blamed = {name for narrowing in model.baseline.narrowings for name in narrowing.variables}
    if blamed and blamed <= machine.variables.keys():
        return [search.best().changed({"env": dict.fromkeys(sorted(blamed))})]
    return [search.best().changed({"cpu_affinity": machine.cpu_mask})]


def fork_first(search: Search) -> list[Candidate]:
    """Early, because it makes every later trial short."""
    return search.vary_workers({"start_method": "fork"})


def fork_again(search: Search) -> list[Candidate]:
    """A slow start weighs more once there are more workers and the epoch is shorter."""
    trial = search.best_with_processes()
    return fork_first(search) if trial and _restart_share(search, trial) >= WORTH_A_WARNING else []


def _restart_share(search: Search, trial: Trial) -> float:
    return (trial.startup_seconds or 0) / (
        (trial.seconds_per_batch or 1) * search.model.baseline.horizon.batches
    )


def worker_threads(search: Search) -> list[Candidate]:
    baseline = search.model.baseline
    busy = any(map(is_busy, baseline.workers or [baseline.main]))
    return search.vary_workers({"worker_threads": 1}) if busy else []


def main_threads(search: Search) -> list[Candidate]:
    model, trial = search.model, search.best_with_processes()
    now = max(model.baseline.main.pools.values(), default=1)
    if now == 1:
        return []
    if trial is None:
        return [search.best().changed({"main_threads": max(1, min(now // 2, int(model.cpus)))})]
    if not is_busy(model.baseline.main):  # one row shows that idle pools make no difference
        return [] if search.is_brief else search.vary_workers({"main_threads": 1, "worker_threads": 1})
    spare = max(1, min(now - 1, int(model.cpus) - trial.settings["num_workers"]))
    return search.vary_workers(*({"main_threads": threads} for threads in sorted({1, spare})))


def worker_counts(search: Search) -> list[Candidate]:
    """The count that the model finds enough, and half of it. One worker never has to split a stream."""
    model = search.model
    counts = [model.knee, math.ceil(model.knee / 2)]
    if model.loader.stream and model.settings["num_workers"] <= 1:
        counts.insert(0, 1)
    return search.with_workers(counts)


def more_workers(search: Search) -> list[Candidate]:
    """Twice as many as the best so far, unless fewer than the model's count have already won."""
    model, best = search.model, search.best_with_processes()
    if best is None or best.settings["num_workers"] < model.knee:
        return []
    reached = model.knee if best.baseline else best.settings["num_workers"]
    return search.with_workers([min(2 * reached, model.most_workers)])


def persistence(search: Search) -> list[Candidate]:
    trial, horizon = search.best_with_processes(), search.model.baseline.horizon
    if trial is None or horizon.epochs == 1 or horizon.one_iterator:
        return []
    # Where a finding blames the restart of the script's own workers, its fix is tried too.
    own = search.model.restart_share if uses_processes(search.model.settings) else 0
    restarts = max(own, _restart_share(search, trial)) + search.model.share(search.model.first_fetch_seconds)
    if trial.wait_share and trial.wait_share >= WORTH_A_WARNING:
        # A new worker's first fetch can take twice as long, for the memory that it has to copy.
        restarts += search.model.fetch_wall / ((trial.seconds_per_batch or 1) * horizon.batches)
    matters = restarts >= WORTH_A_WARNING * 0.8 and restarts * search.weight >= _OF_THE_RUN
    return search.vary_workers({"persistent_workers": True}) if matters else []


def prefetching(search: Search) -> list[Candidate]:
    """A deeper queue evens out slow batches, which matters only if the loop waits and also has a step."""
    trial, baseline = search.best_with_processes(), search.model.baseline
    if trial is None:
        return []
    restarts = _restart_share(search, trial)
    changes: list[Settings] = []
    has_room = (
        steady_pace(search.model, trial)
        > _OWN_GAIN * search.model.predict(search.model.candidate(trial.settings)).pace
    )
    if has_room and WORTH_A_WARNING <= (trial.wait_share or 0) - restarts <= 0.6:
        changes.append({"prefetch_factor": 2 * trial.settings["prefetch_factor"]})
    if baseline.clock == "cuda" and baseline.batch_devices == ["cpu"]:
        changes.append({"pin_memory": True})
    return search.vary_workers(*changes)


def start_methods(search: Search) -> list[Candidate]:
    """Each spawned worker imports torch again, so a large count would cost minutes to show the same."""
    trial = search.best_with_processes()
    if trial is None:
        return []
    tried = {t.settings.get("start_method") for t in search.trials}
    count = min(trial.settings["num_workers"], math.ceil(search.model.cpus))
    if trial.settings.get("start_method") == "fork" and search.model.loader.traits.has_dataset:
        if search.is_brief:
            return []
        count = 1
    methods = [method for method in ("fork", "spawn", "forkserver") if method not in tried]
    return search.vary_workers(*({"start_method": method, "num_workers": count} for method in methods))


def executors(search: Search) -> list[Candidate]:
    model, best = search.model, search.best()
    count = best.settings["num_workers"] or model.knee
    # Many threads that compute take turns, and the first batch would come only after all of them.
    is_to_fill_a_row = search.processes_pay and model.fetch_cpu > model.fetch_blocked
    threads = {"executor": "thread", "num_workers": min(count, 2) if is_to_fill_a_row else count}
    unchanged = {name: model.settings[name] for name in ("persistent_workers", "prefetch_factor")}
    inline = best.changed({"executor": "inline"})
    # A limit on the loop's threads leaves CPUs to the workers. Without workers, it must earn its place anew.
    found = [inline.without("main_threads"), inline]
    has_processes = search.processes_pay or uses_processes(model.settings)
    return found if search.is_brief and has_processes else [*found, best.changed({**threads, **unchanged})]


def without_passengers(search: Search) -> list[Candidate]:
    """The best row, less the extras that it picked up for a gain that one run's noise could explain."""
    best, model = search.best(), search.model
    timed = [(model.candidate(t.settings), t.seconds_per_batch) for t in search.trials if t.seconds_per_batch]

    def pays(name: str) -> bool:
        pairs = itertools.permutations(timed, 2)
        return any(
            added.without(name) == plain and slow > _OWN_GAIN * fast for (plain, slow), (added, fast) in pairs
        )

    passengers = [name for name in EXTRAS if best.without(name) != best and not pays(name)]
    return [best.without(*passengers)] if passengers else []
