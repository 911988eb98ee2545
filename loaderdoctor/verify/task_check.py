"""Decides whether a pool's tasks would have the same results and effects under a candidate."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.parts import Section
from loaderdoctor.record.proof import FirstDifference
from loaderdoctor.record.result import Loader
from loaderdoctor.record.settings import Settings, combine, uses_processes
from loaderdoctor.verify import random_fields
from loaderdoctor.verify.hazard import DataCheck, Hazard, names_of, of_this_kind
from loaderdoctor.verify.sameness import Difference, differences, how_it_differs

_OTHER_DRAWS = "The tasks had other arguments or draws in each run, so only types and shapes were compared."


@dataclass
class TaskAudit:
    key: str
    loops: list[str]
    settings: Settings
    tasks: list[events.AuditedTask]
    set_by_caller: set[str]
    changing_arguments: set[str]
    initializers: list[events.AuditedInitializer]
    lent: list[events.LentResult]
    losses: list[float]
    later: list[events.TaskInputsChange]

    @property
    def names(self) -> list[str]:
        return sorted({task.name for task in self.tasks})

    def changed_globals(self, *sections: Section) -> set[str]:
        """Not what a process's first task sets up once."""
        later = [task for task in self.tasks if task.number > 1]
        return {path for task in later for section in sections for path in task.changed_globals[section]}

    def generators_drawn(self) -> set[str]:
        drawn = {name for task in self.tasks if task.pinned and not task.reseeded for name in task.drew}
        return drawn | self.changed_globals("generators")


def read_task_audit(recording: Recording, tuned: Loader, overrides: Settings) -> TaskAudit | None:
    """Of the pool that runs the tuned task, or else of the script's own calls of it."""
    every, tasks = read_loops(recording), recording.of(events.AuditedTask)
    sending = [loop for loop in every if loop.task and loop.task.name == tuned.dataset and loop.passes]
    loop = max(sending, key=lambda one: one.key == tuned.loop_key, default=None)
    if loop is not None:
        key, pid, settings = (
            loop.loader_key,
            loop.pid,
            {**combine(tuned.settings, overrides), **loop.passes[-1].settings},
        )
        tags = [tag for one in every if (one.pid, one.loader_key) == (pid, key) for tag in one.tags]
    elif calls := recording.of(events.PlainCalls):
        key, pid, settings = tuned.key, calls[0].pid, combine(tuned.settings, {"executor": "inline"})
        tags = [(pid, 0)]
    else:
        return None
    changes = [event.changed for event in recording.of(events.CallerChanged, pid=pid)]
    resent = [argument for event in recording.of(events.Resent, pid=pid) for argument in event.arguments]
    audit = TaskAudit(
        key,
        [loop.key] if loop else [],
        settings,
        tasks=[event for event in tasks if tuple(event.tag) in tags],
        set_by_caller={path for changed in changes for path in (*changed["values"], *changed["sizes"])},
        changing_arguments={argument["name"] for argument in resent if argument["changes"]},
        initializers=recording.of(events.AuditedInitializer),
        lent=recording.of(events.LentResult, pid=pid),
        later=recording.of(events.TaskInputsChange, pid=pid),
        losses=[event.value for event in recording.of(events.Loss, pid=pid)],
    )
    return audit if audit.tasks else None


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
        or _changed_in_place(baseline, candidate)
        or _other_effects(baseline, candidate)
        or _repeated_draws(baseline, candidate)
    )
    difference, noise, control = _compare(baseline, candidate), Difference(), None
    if hazard is None and difference and (control := run_control()):
        noise = _compare(baseline, control)
    ignored = random_fields.ignored_by_the_model(difference, baseline.losses, candidate.losses)
    first = next(iter(difference.beyond(noise)), None)
    first = first or _out_of_line(baseline, candidate, control, difference, ignored)
    if hazard is None and first:
        said = how_it_differs(first)
        hazard = of_this_kind(
            candidate.settings, f"For the same arguments, the tasks would return other results: {said}"
        )
    if hazard is not None:
        return DataCheck("different", hazard, difference=first, unit="task")
    if unknown := random_fields.not_comparable(
        difference.random_fields - ignored, difference.unseen - ignored
    ):
        return DataCheck(None, unknown, unit="task")
    compared = difference.compared or min(len(baseline.tasks), len(candidate.tasks))
    doubt = None if difference.compared else _OTHER_DRAWS
    verify = [doubt] if doubt else []
    if candidate.lent and not baseline.lent:
        verify.append(
            f"A result is now a part of {candidate.lent[0].path}, and no copy. "
            "Verify that the loop never changes one."
        )
    if (
        candidate.settings["executor"] != baseline.settings["executor"]
        and "start_method" in baseline.settings
    ):
        checked = ", ".join(candidate.names)
        verify.append(f"The tasks checked were {checked}. Verify any others that this pool is sent later.")
    draws = doubt or difference or baseline.generators_drawn() or candidate.generators_drawn()
    return DataCheck("same-samples" if draws else "identical", None, verify, compared, "task", doubt=doubt)


def _out_of_line(
    baseline: TaskAudit,
    candidate: TaskAudit,
    control: TaskAudit | None,
    difference: Difference,
    ignored: set[str],
) -> FirstDifference | None:
    """Compares the results of each function where their values do not tell."""

    def columns(audit: TaskAudit, name: str) -> random_fields.Columns:
        return random_fields.columns_of(task.result for task in audit.tasks if task.name == name)

    for name in baseline.names:
        unchanged = [columns(one, name) for one in (baseline, control) if one]
        paths = difference.random_fields if difference.compared else set(unchanged[0])
        by_range = difference.random_fields - ignored  # tasks with other arguments may differ in range
        if first := random_fields.out_of_line(unchanged, columns(candidate, name), paths, by_range):
            return first
    return None


def _changed_in_place(baseline: TaskAudit, candidate: TaskAudit) -> Hazard | None:
    changed = {event.path for event in candidate.lent if event.changes}
    if not changed or not uses_processes(baseline.settings):
        return None
    return Hazard(
        f"The task returns a part of {names_of(changed)}, which is then changed in place. A process "
        "hands back a copy, so that does no harm now. Have the task return a copy.",
        lambda settings: not uses_processes(settings),
    )


def _stale(baseline: TaskAudit, candidate: TaskAudit) -> Hazard | None:
    later = {name for event in baseline.later for name in event.arguments}
    hazard = _stale_copy(baseline.changing_arguments | candidate.changing_arguments | later)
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
    read = read or {name for event in baseline.later for name in event.globals}
    doubt = next((event.doubt for event in baseline.later if event.doubt), "")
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
        (
            doubt,
            f"{doubt}, so the loop may change what the tasks read.",
            lambda other: crosses(other) or "send_once" in other,
        ),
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


def _compare(one: TaskAudit, other: TaskAudit) -> Difference:
    """Of the calls with equal arguments that both made."""
    difference, tasks = Difference(), [*one.tasks, *other.tasks]
    if any(audit.changed_globals("generators") for audit in (one, other)):
        return difference  # the task's own generator is drawn from in another order
    pinned = [task for task in tasks if task.pinned]
    # In a thread, the loop's own draws look like the task's, so a pinned run is the better witness.
    if len(pinned) < len(tasks) and any(task.drew for task in pinned or tasks):
        return difference
    ours, theirs = ({task.key: task.result for task in reversed(audit.tasks)} for audit in (one, other))
    for number, key in enumerate(dict.fromkeys(task.key for task in one.tasks), 1):
        if key in theirs:
            difference.compared += 1
            difference.note(ours[key])
            for path, how, before, after in differences(ours[key], theirs[key]):
                difference.add(path, how, 1, number, before, after)
    return difference
