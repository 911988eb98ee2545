"""A sweep's steps, one at a time, on a real script."""

from loaderdoctor.config.options import Config
from loaderdoctor.fix.edits import edits_for
from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import diagnose, first_plan
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Result
from loaderdoctor.search.sweep import Sweep
from loaderdoctor.system.machine import describe_machine
from loaderdoctor.verify.proof import Prover
from tests.unit.simulation import Silent


class Lab:
    def __init__(self, project, *words, window=0.3, live=False, **plan):
        self.result = Result(verdict="inconclusive", machine=describe_machine())
        typed = self.result.command = list(words or ["train.py"])
        job = Job(
            self.result, Config(window=window), project.runner(*words), Silent(), lambda _: None, typed=typed
        )
        self.job, job.goes_on = job, live
        diagnose(job, plan=first_plan(job)._replace(**plan))
        assert self.result.failure is None, self.result.failure
        self.model = Model.of(self.result)
        self.loader, self.baseline = self.model.loader, self.model.baseline
        self.prover = Prover(job, self.model)
        self.sweep = Sweep(job, self.model)
        self.timer = self.sweep.timer
        self.timer.is_live &= live
        self._sound(None)

    def _sound(self, outcome):
        assert "fault in loaderdoctor" not in " ".join(self.result.notes), self.result.notes
        return outcome

    def finding(self, name):
        return next((finding for finding in self.result.findings if finding.id == name), None)

    @property
    def alarms(self):
        return [finding.id for finding in self.result.findings if finding.severity != "note"]

    def trial(self, **changes):
        return self._sound(self.sweep.try_candidate(self.model.candidate(changes)))

    def check(self, **changes):
        return self._sound(self.prover.prove(self.model, self.model.candidate(changes), {}))

    def hazard(self, **changes):
        check = self.check(**changes)
        return check.hazard and check.hazard.reason

    def edit(self, **changes):
        return edits_for(self.model, self.model.candidate(changes))[-1]
