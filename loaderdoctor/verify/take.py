"""One run of a rehearsal: what it recorded, and how it ended."""

from dataclasses import dataclass, field

from loaderdoctor.measure.diagnosis import seconds_until
from loaderdoctor.measure.recording import Recording, location
from loaderdoctor.measure.tracebacks import last_error
from loaderdoctor.measure.trials import Why, why_it_failed
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import Plan
from loaderdoctor.record.base import Location
from loaderdoctor.record.result import Reason
from loaderdoctor.verify.audits import Audit, read_audits
from loaderdoctor.verify.task_check import TaskAudit, read_task_audit


@dataclass
class Take:
    ranks: dict[int, list[Audit]] = field(default_factory=dict)
    tasks: TaskAudit | None = None
    problem: Why | None = None
    is_complete: bool = True  # it ended by itself, or after all its rounds
    unbuilt: list[Location] = field(default_factory=list)  # loaders that would have come later
    was_cut: bool = False
    setup_seconds: float = 0

    @property
    def audits(self) -> list[Audit]:
        """Those of the lowest rank."""
        return next(iter(self.ranks.values()), [])

    @property
    def failed(self) -> bool:
        return self.problem is not None and self.problem.code is Reason.SCRIPT_FAILED

    @property
    def ended_on_a_last_batch(self) -> bool:
        epochs = (audit.epochs[-1] for audits in self.ranks.values() for audit in audits)
        return any(epoch.was_handed_last and not epoch.ended for epoch in epochs)

    @property
    def error_on_a_last_batch(self) -> str | None:
        if self.problem and self.failed and self.ended_on_a_last_batch:
            return self.problem.text
        return next(
            (last_error(one.error) for audits in self.ranks.values() for one in audits if one.error), None
        )


def read_take(recording: Recording, model: Model, plan: Plan) -> Take:
    take = Take(problem=why_it_failed(recording), was_cut=bool(recording.of(events.PassCut)))
    take.setup_seconds = seconds_until(recording, events.PassBegan) or 0
    take.is_complete = recording.ending == "exited" or bool(recording.of(events.Done))
    for later in (
        recording.of(events.LaterLoaders)[-1:]
        if recording.ending != "exited" and not recording.has_run_through
        else ()
    ):
        take.unbuilt = list(filter(None, map(location, later.sites)))
    if plan.tasks:
        take.tasks = read_task_audit(recording, model.loader, plan.settings)
    else:
        take.ranks = read_audits(recording)
    return take
