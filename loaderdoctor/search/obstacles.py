"""Reasons not to start a candidate at all."""

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Trial
from loaderdoctor.record.settings import Settings, uses_processes
from loaderdoctor.record.units import duration, size

_USABLE = 0.8  # of what is free
_SLOW_START_SECONDS = 1
_LONGEST_INLINE_SECONDS = 30
_FORKED_WORKER = 30e6
_SPAWNED_WORKER = 250e6  # its own Python and torch


def obstacle(model: Model, candidate: Candidate) -> str | None:
    loader, settings, changes = model.loader, candidate.settings, candidate.changes
    asked_for = [*changes, settings["executor"], changes.get("start_method", "")]
    if reason := next(filter(None, map(loader.fixed.get, asked_for)), None):
        return reason
    if loader.traits.tuned_as == "ray":
        allowed = settings["executor"] == "inline" or changes.keys() <= {"send_once"}
        return None if allowed else "Ray starts and sizes its own workers."
    if settings["executor"] == "inline" and loader.tasks and loader.tasks.waves == 0:
        ahead = (loader.tasks.in_flight or 0) * (loader.tasks.own_seconds or 0)
        if ahead > _LONGEST_INLINE_SECONDS:
            return f"The script sends all its tasks first. Inline, that would take {duration(ahead)}."
    if settings["executor"] == "thread" and loader.stream:
        return "Threads cannot share out an IterableDataset."
    if not uses_processes(settings):
        return None
    return _cannot_start(model, settings) or _would_not_fit(model, settings)


def known_to_start_slowly(settings: Settings, trials: list[Trial]) -> str | None:
    """spawn and forkserver both import the script anew, so one slow start speaks for both."""
    if settings.get("start_method", "fork") == "fork" or not uses_processes(settings):
        return None
    timed = (t for t in trials if uses_processes(t.settings) and t.status == "ok")
    starts = sorted(((t.startup_seconds or 0, t.settings["start_method"]) for t in timed), reverse=True)
    measured = {method: seconds for seconds, method in starts}  # Each method keeps its quickest start.
    if settings["start_method"] in measured:  # More workers of the script's own kind may well win.
        return None
    forked = measured.pop("fork", None)
    for method, seconds in measured.items():
        if forked is not None and seconds > max(_SLOW_START_SECONDS, 4 * forked):
            return f"Like {method}, which took {duration(seconds)} to start, it imports the script anew."
    return None


def _cannot_start(model: Model, settings: Settings) -> str | None:
    loader, method = model.loader, settings["start_method"]
    if method == "fork" or (uses_processes(loader.settings) and loader.settings["start_method"] != "fork"):
        return None
    if not loader.main_guard:
        return f'The script has no `if __name__ == "__main__":` guard, so {method} would run it all again.'
    if loader.pickle and loader.pickle.unpicklable:
        return f"{method} must pickle {loader.pickle.unpicklable[0].path}, and cannot."
    return None


def _needs(model: Model, settings: Settings) -> tuple[float, float]:
    """Memory and shared memory that the workers of all local ranks take."""
    if not uses_processes(settings):
        return 0, 0
    baseline, pickle = model.baseline, model.loader.pickle
    spawns = settings["start_method"] != "fork"
    each = _SPAWNED_WORKER + (pickle.copied if pickle else 0) if spawns else _FORKED_WORKER
    if spawns or model.settings["start_method"] == "fork":
        each = max(each, *(worker.private_memory or 0 for worker in baseline.workers), 0)
    in_flight = (settings["num_workers"] * settings.get("prefetch_factor", 1) + 1) * baseline.batch_bytes
    shared = in_flight + (pickle.shared if pickle and spawns else 0)
    return baseline.ranks * (settings["num_workers"] * each + shared), baseline.ranks * shared


def _would_not_fit(model: Model, settings: Settings) -> str | None:
    machine = model.machine
    (memory, shared), (memory_now, shared_now) = _needs(model, settings), _needs(model, model.settings)
    room = machine.memory_available - model.baseline.ranks * (model.baseline.main.private_memory or 0)
    if machine.shm_free is not None and shared > max(shared_now, _USABLE * machine.shm_free):
        return (
            f"It would need about {size(shared)} of shared memory, "
            f"and /dev/shm has {size(machine.shm_free)} free."
        )
    if memory > max(memory_now, _USABLE * room):
        return f"Its workers would need about {size(memory)} of memory, and {size(max(0, room))} is free."
    return None
