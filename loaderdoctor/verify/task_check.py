"""Decides whether a pool's tasks would have the same results and effects under a candidate."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import Section
from loaderdoctor.record.settings import Settings, uses_processes
from loaderdoctor.verify.data_check import DataCheck, Hazard, names_of
from loaderdoctor.verify.sameness import differing_fields


@dataclass
class TaskAudit:
    settings: Settings
    tasks: list[events.AuditedTask]
    set_by_caller: set[str]
    changing_arguments: set[str]
    initializers: list[events.AuditedInitializer]

    def changed_globals(self, *sections: Section) -> set[str]:
        """Not what a process's first task sets up once."""
        later = [task for task in self.tasks if task.number > 1]
        return {path for task in later for section in sections for path in task.changed_globals[section]}

    def generators_drawn(self) -> set[str]:
        drawn = {name for task in self.tasks if task.pinned and not task.reseeded for name in task.drew}
        return drawn | self.changed_globals("generators")


def read_task_audit(recording: Recording, loop: Loop, loops: list[Loop], settings: Settings) -> TaskAudit:
    tags = [
        tag
        for other in loops
        if (other.pid, other.loader_key) == (loop.pid, loop.loader_key)
        for tag in other.tags
    ]
    changes = recording.of(events.CallerChanged, pid=loop.pid)
    resent = [argument for event in recording.of(events.Resent, pid=loop.pid) for argument in event.arguments]
    return TaskAudit(
        settings,
        tasks=[event for event in recording.of(events.AuditedTask) if tuple(event.tag) in tags],
        set_by_caller={
            path for event in changes for path in (*event.changed["values"], *event.changed["sizes"])
        },
        changing_arguments={argument["name"] for argument in resent if argument["changes"]},
        initializers=recording.of(events.AuditedInitializer),
    )


def _stale_copy(names: set[str]) -> Hazard:
    return Hazard(
        f"{names_of(names)} changes between calls, so tasks would read a stale copy. "
        "Keep it in a Ray actor, and send that only the changes.",
        lambda settings: bool(names & set(settings.get("send_once", ()))) and uses_processes(settings),
    )


def known_hazards(model: Model) -> list[Hazard]:
    """What the first run has already shown."""
    resent = model.loader.tasks.resent if model.loader.tasks else []
    changing = {argument.name for argument in resent if argument.changes}
    return [_stale_copy(changing)] if changing else []


def check_tasks(
    baseline: TaskAudit, candidate: TaskAudit, run_control: Callable[[], TaskAudit | None]
) -> DataCheck:
    hazard = (
        _stale(baseline, candidate)
        or _other_effects(baseline, candidate)
        or _repeated_draws(baseline, candidate)
    )
    compared, fields = _compare(baseline, candidate)
    if hazard is None and fields:
        control = run_control()
        if not fields <= (_compare(baseline, control)[1] if control else set()):
            executor = candidate.settings["executor"]
            reason = "For the same arguments, the tasks would return other results."
            hazard = Hazard(
                reason, lambda other: other["executor"] == executor != baseline.settings["executor"]
            )
    if hazard is not None:
        return DataCheck("different", hazard)
    verify = [] if compared else ["The tasks' results could not be compared between runs. Verify a few."]
    if "send_once" in candidate.settings and uses_processes(candidate.settings):
        names = " and ".join(candidate.settings["send_once"])
        verify.append(f"{names} did not change in the runs that were seen. Verify that it never does.")
    if (
        candidate.settings["executor"] != baseline.settings["executor"]
        and "start_method" in baseline.settings
    ):
        checked = ", ".join(sorted({task.name for task in candidate.tasks}))
        verify.append(f"The tasks checked were {checked}. Verify any others that this pool is sent later.")
    draws = fields or baseline.generators_drawn() or candidate.generators_drawn()
    return DataCheck("same-samples" if draws else "identical", None, verify)


def _stale(baseline: TaskAudit, candidate: TaskAudit) -> Hazard | None:
    hazard = _stale_copy(baseline.changing_arguments | candidate.changing_arguments)
    return hazard if hazard.applies(candidate.settings) else None


def _other_effects(baseline: TaskAudit, candidate: TaskAudit) -> Hazard | None:
    """A process works on copies of its arguments and globals. A thread or the caller does not."""
    old, new, both = baseline.settings, candidate.settings, (baseline, candidate)

    def crosses(settings: Settings) -> bool:
        return uses_processes(settings) != uses_processes(old)

    def more_threads(settings: Settings) -> bool:
        alone = old["executor"] != "thread" or old["num_workers"] == 1
        return bool(alone and settings["executor"] == "thread")

    def resizes(settings: Settings) -> bool:
        return uses_processes(old) and settings["num_workers"] != old["num_workers"]

    def in_caller(settings: Settings) -> bool:
        return uses_processes(old) and not uses_processes(settings)

    initializers = [event for audit in both for event in audit.initializers]
    arguments = {path for audit in both for task in audit.tasks for path in task.changed_arguments}
    kept = baseline.changed_globals("values") | candidate.changed_globals("values")
    written = kept | baseline.changed_globals("sizes") | candidate.changed_globals("sizes")
    read = baseline.set_by_caller | candidate.set_by_caller
    sets_up = any(event.sets_globals for event in initializers)
    tasks = [*baseline.tasks, *candidate.tasks]
    ran: list[events.AuditedTask | events.AuditedInitializer] = [*tasks, *initializers]
    seeds, owns_process = any(one.reseeded for one in ran), any(one.changes_process for one in ran)
    silent = {task.name for task in tasks} - {task.name for task in tasks if not task.returns_nothing}
    copies = "a process does that to a copy, and a thread or the loop to the original"
    faults: list[tuple[object, str, Callable[[Settings], bool]]] = [
        (arguments, f"The task changes its argument {names_of(arguments)}: {copies}.", crosses),
        (written, f"The task changes the global {names_of(written)}: {copies}.", crosses),
        (read, f"The loop changes {names_of(read)}, and only threads and the loop see that.", crosses),
        (kept, f"Each worker keeps its own {names_of(kept)}, so their number changes the results.", resizes),
        (written, f"The task changes {names_of(written)}, which threads would share.", more_threads),
        (
            seeds,
            "The task or the initializer seeds a global generator, which the loop would share.",
            in_caller,
        ),
        (sets_up, "The initializer sets globals for each worker, which threads would share.", more_threads),
        (
            baseline.changing_arguments,
            f"The loop changes {names_of(baseline.changing_arguments)} while threads would be reading it.",
            more_threads,
        ),
        (
            owns_process,
            "A worker sets its own signals, variables, folder, priority or CPUs, which the loop would get.",
            in_caller,
        ),
        (
            silent,
            f"{names_of(silent)} returns nothing, so it works by effects that cannot be compared.",
            crosses,
        ),
    ]
    return next(
        (Hazard(reason, applies) for found, reason, applies in faults if found and applies(new)), None
    )


def _copies(audit: TaskAudit, drawn: set[str]) -> Counter[str]:
    """How many workers would give the same draws. One that has had no task yet is like the others."""
    copies: Counter[str] = Counter()
    firsts = [task.generators for task in audit.tasks if task.number == 1]
    if uses_processes(audit.settings):
        for name in drawn:
            states = [first[name] for first in firsts if name in first]
            copies[name] = audit.settings["num_workers"] if len(set(states)) < len(states) else 1
    return copies


def _repeated_draws(baseline: TaskAudit, candidate: TaskAudit) -> Hazard | None:
    drawn = baseline.generators_drawn() | candidate.generators_drawn()
    before = _copies(baseline, drawn)
    worse = {name for name, count in _copies(candidate, drawn).items() if count > max(1, before[name])}
    if not worse:
        return None
    most, method = max(1, *(before[name] for name in worse)), candidate.settings.get("start_method")
    return Hazard(
        f"Each worker would get a copy of the random generator of {names_of(worse)}, and repeat its draws.",
        lambda other: (
            uses_processes(other) and other.get("start_method") == method and other["num_workers"] > most
        ),
    )


def _compare(one: TaskAudit, other: TaskAudit) -> tuple[int, set[int]]:
    """How many calls with equal arguments both made, and the fields in which their results differ."""
    if any(audit.changed_globals("generators") for audit in (one, other)):
        return 0, set()  # the task's own generator is drawn from in another order
    tasks = [*one.tasks, *other.tasks]
    pinned = [task for task in tasks if task.pinned]
    # In a thread, the loop's own draws look like the task's, so a pinned run is the better witness.
    if len(pinned) < len(tasks) and any(task.drew for task in pinned or tasks):
        return 0, set()
    ours, theirs = ({t.key: (tuple(t.result), t.sketch) for t in reversed(a.tasks)} for a in (one, other))
    shared = ours.keys() & theirs.keys()
    return len(shared), {field for key in shared for field in differing_fields(ours[key], theirs[key])}
