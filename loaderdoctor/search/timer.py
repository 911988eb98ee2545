"""Times one candidate: in the live process where that is sound, and else in a fresh run."""

import math

from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import WAVES
from loaderdoctor.measure import trials
from loaderdoctor.measure.diagnosis import ranks_of, slowest
from loaderdoctor.measure.lanes import lay_out
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.pacing import SLOW_WINDOWS, head_batches, round_batches
from loaderdoctor.probe.protocol.plan import DIAGNOSE, STEADY_ONLY, TIME, Plan
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import WORTH_A_WARNING, Loader, Reason, Trial
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import duration
from loaderdoctor.record.version import Version
from loaderdoctor.verify.hazard import Hazard
from loaderdoctor.verify.new_faults import model_of, watch_the_rules

_LAUNCH_SECONDS = 0.5
_PAUSE, _PATIENCE = 2.5, 5  # times the usual step, and times the expected length of a trial


def why_not_live(model: Model) -> str | None:
    loader = model.loader
    if not loader.traits.has_dataset:
        return "a pool is built only once"
    if loader.keeps_state:
        return "the loader saves its own position"
    if model.baseline.horizon.one_iterator:
        return "the loader keeps one iterator for all its epochs"
    if loader.in_background:
        return "another thread reads the loader"
    if model.share(model.baseline.epoch.elsewhere) >= WORTH_A_WARNING:
        return "the loop waits for other sources too"
    if model.baseline.horizon.most_iterators > 1:
        return "the loop reads several iterators side by side"
    if model.baseline.inside.iterators or model.baseline.horizon.is_renewed:
        return "the loop keeps making new iterators"
    if loader.changes_between_epochs or model.baseline.inside.filled:
        return "the dataset changes as the script runs"
    return None


def _batches_to_time(model: Model, candidate: Candidate, seconds: float) -> int:
    workers: int = candidate.settings["num_workers"]
    head, each = (
        head_batches(workers, candidate.settings.get("prefetch_factor", 1)),
        model.predict(candidate).pace,
    )
    rounds = 3 if 3 * workers * each < SLOW_WINDOWS * seconds else 1
    cycle = model.baseline.cycle
    cycles = 2 * round_batches(workers, cycle) if cycle > 1 else 0
    return (
        max(head, cycle)
        + 1
        + max(8 if rounds > 1 else 2, rounds * workers, cycles, math.ceil(seconds / each))
    )


class Timer:
    def __init__(self, job: Job, model: Model) -> None:
        self._job = job
        self._model = model
        self.is_live = not job.config.exhaustive
        self._last, self._last_loop = Recording(), model.loader.loop_key
        self._slowness = 1.0  # how much longer than expected trials have taken
        if reason := why_not_live(model):
            self.give_up_live(reason)

    def give_up_live(self, reason: str) -> None:
        if self.is_live and self._model.loader.traits.has_dataset and self._model.waits:
            self._job.note(f"Candidates needed fresh runs, because {reason}.")
        self.is_live = False

    def plan(self, candidate: Candidate, live: bool) -> Plan:
        loader, baseline, window = self._model.loader, self._model.baseline, self._job.config.window
        plan = Plan(
            TIME,
            candidate.overrides,
            loader.key,
            loader.loop_key,
            others=self._job.others or None,
            window_seconds=window,
            linger_seconds=0,
            may_cut=bool(loader.needs_cuts) and self._job.may_cut_passes,
            cuts=loader.needs_cuts,
            cycle=baseline.cycle,
            cache=self._job.cache,
            step=baseline.assumed_step or 0,
            skip_steps=self._job.config.skip_steps if baseline.skipped_seconds else 0,
        )
        if not live:
            return plan._replace(waves=min(WAVES, loader.tasks.waves) if loader.tasks else 0)
        count = _batches_to_time(self._model, candidate, window / 2) if baseline.ranks > 1 else 0
        return plan._replace(live=True, batches=count, epoch_batches=baseline.horizon.batches)

    def seconds_for(self, candidate: Candidate, fresh: bool = False) -> float:
        """About how long a trial will take."""
        model, window = self._model, self._job.config.window
        timing = window
        if model.loader.traits.has_dataset:
            batches = _batches_to_time(model, candidate, window)
            pace, startup, _ = model.predict(candidate)
            longest = math.inf if model.baseline.ranks > 1 else 4 * pace + SLOW_WINDOWS * window
            timing = min(batches * pace, longest) + startup
        starts = fresh or self._job.runner.would_start(self.plan(candidate, self.is_live))
        setup = (model.baseline.setup_seconds or 0) + model.baseline.skipped_seconds
        return self._slowness * (timing + starts * (_LAUNCH_SECONDS + setup))

    def time(self, verb: str, candidate: Candidate, rival: float = 0, fresh: bool = False) -> Trial:
        """`rival` is the pace to beat, and lets the trial end as soon as the answer is clear."""
        rival = 0 if self._job.config.exhaustive or not self._model.loader.traits.has_dataset else rival
        failed_live = False
        while self.is_live and not fresh and not failed_live:
            plan = self.plan(candidate, live=True)._replace(rival=rival)
            failed_live = self._job.runner.would_start(plan)
            row, recording = self._run(verb, candidate, plan)
            if any(fault.voids_trial for fault in recording.of(events.Fault)):
                self.give_up_live("of a fault in loaderdoctor")
                break
            for done in recording.of(events.Done):
                self._model.loader.changes_in_an_epoch += done.changed_in_an_epoch or []
                if done.changed_by == "loop":
                    self.give_up_live("the loop changes the dataset as it trains")
            # A script may run out of steps, or object to a long epoch, whatever the candidate.
            if recording.ending != "exited":
                return self._without_pause(row, verb, candidate, plan)
            if recording.exit_status:
                break  # a fresh run shows whose fault it was
        plan = self.plan(candidate, live=False)._replace(rival=rival)
        row, recording = self._run(verb, candidate, plan)
        if failed_live and row.status == "ok":
            self.give_up_live("the script ended before one of them was timed in a longer epoch")
        return row

    @property
    def is_up(self) -> bool:
        return self.is_live and not self._job.runner.would_start(self.plan(self._model.candidate(), True))

    def time_the_fix(
        self,
        candidate: Candidate,
        patched: tuple[Version, Loader] | None,
        watches: bool,
        verb: str = "Confirming, in a fresh run,",
    ) -> tuple[Trial, Hazard | None]:
        """In a fresh run, of the patched script where there is one. `watches` runs the rules on it too."""
        plan, version, timed = self.plan(candidate, live=False)._replace(rival=STEADY_ONLY), None, candidate
        if patched:
            version, loader = patched
            timed = Candidate(loader, {loader.key: candidate.settings})
            plan = plan._replace(settings={}, others=None, loop=loader.loop_key, cuts=loader.needs_cuts)
        watches &= self._model.loader.traits.has_dataset
        if not self._model.loader.traits.has_dataset or self._job.config.exhaustive:
            plan = plan._replace(rival=0)
        if watches:
            plan = plan._replace(mode=DIAGNOSE, looks=False, rival=0)
        row, recording = self._run(verb, timed, plan, version)
        is_judged = (
            watches and row.seconds_per_batch and plan.cache != "warm"
        )  # its samples repeat on purpose
        return row, watch_the_rules(recording, self._model, timed) if is_judged else None

    def last_model(self, patched: Candidate) -> Model | None:
        """Of the last trial that was watched."""
        return model_of(self._last, self._model, patched)

    def _without_pause(self, row: Trial, verb: str, candidate: Candidate, plan: Plan) -> Trial:
        """In a live process, an evaluation or a checkpoint may fall inside a trial, which is then redone."""
        step, usual = row.step_seconds or 0, self._model.baseline.step_seconds
        paused = step > _PAUSE * usual and step - usual > (row.seconds_per_batch or 0) / 4
        if not paused or candidate.settings["executor"] == "thread" or not self.is_live:
            return row
        again, _ = self._run(verb, candidate, plan)
        return again if (again.seconds_per_batch or math.inf) < (row.seconds_per_batch or 0) else row

    def last_timeline(self) -> Timeline:
        """Of the last trial that was timed."""
        ranks = ranks_of(read_loops(self._last), self._last_loop)
        return lay_out(slowest(ranks, self._model.baseline.horizon))

    def _run(
        self, verb: str, candidate: Candidate, plan: Plan, version: Version | None = None
    ) -> tuple[Trial, Recording]:
        job, loader, expected = self._job, self._model.loader, self.seconds_for(candidate, not plan.live)
        is_as_it_is = not (candidate.changes or version or job.version)
        what = f"{verb} {'the script as it is' if is_as_it_is else candidate}"
        # A script may leave the loop for good, and go on to something long.
        patience = _PATIENCE * expected + 2 * job.config.hang_timeout + self._model.baseline.observed.total
        recording = job.run(what, plan, patience if plan.live else math.inf, version)
        if plan.live and recording.ending == "budget" and job.seconds_left > 0:
            recording.ending, recording.exit_status = "exited", 0
        row = trials.read_trial(recording, candidate, self._model.baseline.horizon, plan.cycle)
        # A live process says so only once, and runs the script in which the step was seen to work.
        if plan.step and not plan.live and row.seconds_per_batch and not recording.of(events.StoodIn):
            why = trials.Why(Reason.NOT_IN_EFFECT, "The step of --step could not be put in place.")
            row = trials.untimed_trial(candidate, "failed", why)
        row.live = plan.live
        if row.seconds_per_batch:
            self._last, self._last_loop = recording, plan.loop
        if plan.live and recording.ending == "exited":
            job.progress.end("the script ended, and is started again")
        elif row.seconds_per_batch:
            self._slowness = max(0.7, self._slowness * (recording.seconds / expected) ** 0.5)
            job.progress.end(f"{duration(row.seconds_per_batch)} a {loader.unit}")
        else:
            job.progress.end(row.status)
        return row, recording
