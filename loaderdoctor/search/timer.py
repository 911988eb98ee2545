"""Times one candidate: in the running script where that is sound, and else in a fresh run."""

import math

from loaderdoctor.job import Job
from loaderdoctor.job.diagnose import WAVES
from loaderdoctor.measure import trials
from loaderdoctor.measure.diagnosis import ranks_of, slowest
from loaderdoctor.measure.intervals import SMALLEST_GAIN
from loaderdoctor.measure.lanes import lay_out
from loaderdoctor.measure.recording import Recording
from loaderdoctor.measure.sources import read_loops
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.pacing import SLOW_WINDOWS, head_batches, round_batches
from loaderdoctor.probe.protocol.plan import DIAGNOSE, STEADY_ONLY, TIME, CacheState, Plan
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import WORTH_A_WARNING, Reason, Trial
from loaderdoctor.record.settings import uses_processes
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import duration
from loaderdoctor.verify.hazard import Hazard
from loaderdoctor.verify.new_faults import model_of, watch_the_rules
from loaderdoctor.verify.proof import Proof

_LAUNCH_SECONDS, _SHORTEST_STALL_SECONDS = 0.5, 3
_WAVES_TO_TIME = 2  # A whole wave lies between their ends. Where waves are short, the window holds more.
_TRIALS_OF_A_POOL = 14
_FEWEST_TASKS, _TASKS_A_WORKER = 100, 10  # The first fifth is not timed, and holds each worker's first task.
_DEAR_WINDOWS = 2
_ENDLESS = 10**9  # batches of a pass, where one iterator serves all the epochs
_SECONDS_TO_SKIP, _SECONDS_AN_INDEX = 0.3, 3e-7
_EVENLY = 0.618  # Its multiples keep far from each other, within an epoch.
_PAUSE, _PATIENCE = 2.5, 5  # times the usual step, and times the expected length of a trial


def why_not_live(model: Model) -> str | None:
    loader = model.loader
    if not loader.traits.has_dataset:
        sends_often = loader.traits.tuned_as == "pool" and loader.tasks and loader.tasks.waves >= WAVES
        return None if sends_often else "its tasks are not sent step by step to a pool of its own"
    if loader.keeps_state:
        return "the loader saves its own position"
    if loader.in_background:
        return "another thread reads the loader"
    if model.share(model.baseline.epoch.elsewhere) >= WORTH_A_WARNING:
        return "the loop waits for other sources too"
    if model.baseline.horizon.most_iterators > 1:
        return "the loop reads several iterators side by side"
    if model.baseline.inside.iterators or model.baseline.horizon.is_renewed:
        return "the loop keeps making new iterators"
    fills_a_cache = loader.changes_between_epochs and loader.later_passes_fetch_faster
    # A worker's cache ends with the worker, so the next candidate starts as it would in a fresh run.
    if (fills_a_cache or model.baseline.inside.filled) and not uses_processes(model.settings):
        return "the dataset fills a cache as the script runs"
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
        self.job = job
        self.model = model
        self.is_live = not job.config.exhaustive
        self._last = Recording()
        self._unfixed, self._fix = model, model.candidate()  # for the rules, which compare the two
        self._slowness = 1.0  # how much longer than expected trials have taken
        if reason := why_not_live(model):
            self.give_up_live(reason)

    def give_up_live(self, reason: str) -> None:
        if self.is_live and self.model.loader.traits.has_dataset and self.model.waits:
            self.job.note(f"Candidates needed fresh runs, because {reason}.")
        self.is_live = False

    @property
    def _longest_quiet_seconds(self) -> float:
        """How long the loop has been seen to go without a batch."""
        model, epoch = self.model, self.model.baseline.epoch
        first = model.baseline.inside.first_batch
        return model.fetch_wall + model.between_batches + epoch.startup + (first.seconds if first else 0)

    @property
    def _is_an_evaluation(self) -> bool:
        return not self.model.loader.trains and any(one.trains for one in self.job.whole_result.loaders)

    def plan(self, candidate: Candidate, live: bool) -> Plan:
        loader, baseline, window = self.model.loader, self.model.baseline, self.job.config.window
        plan = Plan(
            TIME,
            candidate.overrides,
            loader.key,
            loader.loop_key,
            others=self.job.others or None,
            window_seconds=window,
            linger_seconds=0,
            may_cut=self.job.may_cut_passes,
            cuts=loader.needs_cuts,
            cycle=baseline.cycle,
            stall_seconds=_SHORTEST_STALL_SECONDS + _PATIENCE * self._longest_quiet_seconds,
            cache=self.job.cache,
            step=baseline.assumed_step or 0,
            skip_steps=self.job.config.skip_steps if baseline.skipped_seconds else 0,
        )
        if loader.tasks or not live:
            waves = min(_WAVES_TO_TIME, loader.tasks.waves) if loader.tasks else 0
            return plan._replace(waves=waves, stays=live, batches=self._most_tasks(candidate) if live else 0)
        count = _batches_to_time(self.model, candidate, window / 2) if baseline.ranks > 1 else 0
        if self._only_shows_its_start(candidate):
            count = _batches_to_time(self.model, candidate, 0)
        keeps_spares = self.job.wants_cures and self.job.version is None
        return plan._replace(
            stays=True,
            keeps_spares=keeps_spares,
            live=True,
            cuts_training=self._is_an_evaluation,
            batches=count,
            unread_from=self._unread_from(),
            epoch_batches=_ENDLESS if baseline.horizon.one_iterator else baseline.horizon.batches,
        )

    def _most_tasks(self, candidate: Candidate) -> int:
        """A pool's loop cannot be made longer, so all the trials share out the tasks of one run."""
        horizon, workers = self.model.baseline.horizon, candidate.settings["num_workers"]
        if not horizon.batches_known:
            return 0
        return int(max(horizon.batches // _TRIALS_OF_A_POOL, _FEWEST_TASKS, _TASKS_A_WORKER * workers))

    def _only_shows_its_start(self, candidate: Candidate) -> bool:
        """Where forking works, a lone worker of another kind is tried only for what starting it costs."""
        is_listed = self.job.config.has_axes
        leaves_fork = candidate.changes.get("start_method", "fork") != "fork"
        return leaves_fork and candidate.settings["num_workers"] == 1 and not is_listed

    def _unread_from(self) -> int:
        """A seeded script reads the same samples first in each start, and a cache then holds them."""
        baseline = self.model.baseline
        if not self.model.waits_for_storage:
            return 0
        sampling = baseline.inside.sampler_seconds / baseline.horizon.batches
        each = max(sampling, _SECONDS_AN_INDEX * (self.model.loader.batch_size or 1))
        room = min(baseline.horizon.batches, _SECONDS_TO_SKIP / each)
        return int(room * ((self.job.runs + 1) * _EVENLY % 1))

    def seconds_for(self, candidate: Candidate, fresh: bool = False) -> float:
        """About how long a trial will take."""
        model, window = self.model, self.job.config.window
        timing = window
        if model.loader.traits.has_dataset:
            batches = _batches_to_time(model, candidate, window)
            pace, startup, _ = model.predict(candidate)
            longest = math.inf if model.baseline.ranks > 1 else 4 * pace + SLOW_WINDOWS * window
            timing = min(batches * pace, longest) + startup
        starts = fresh or self.job.would_start(self.plan(candidate, self.is_live))
        setup = (model.baseline.setup_seconds or 0) + model.baseline.skipped_seconds
        return self._slowness * (timing + starts * (_LAUNCH_SECONDS + setup))

    def time(self, verb: str, candidate: Candidate, rival: float = 0, fresh: bool = False) -> Trial:
        """`rival` is the pace to beat, and lets the trial end as soon as the answer is clear."""
        rival = 0 if self.job.config.exhaustive else rival
        failed_live = False
        while self.is_live and not fresh and not failed_live:
            plan = self.plan(candidate, live=True)._replace(rival=rival)
            failed_live = self.job.would_start(plan)
            row, recording = self._run(verb, candidate, plan)
            if any(fault.voids_trial for fault in recording.of(events.Fault)):
                self.give_up_live("of a fault in loaderdoctor")
                break
            known = self.model.loader.changes_in_an_epoch
            for done in recording.of(events.Done):
                known += [path for path in done.changed_in_an_epoch or () if path not in known]
            # A script may run out of steps, or object to a long epoch, whatever the candidate.
            if recording.of(events.HeldBack):
                break
            if recording.ending == "done" and row.because is Reason.SCRIPT_FAILED:
                break  # Its own epoch may have ended just as the trial began.
            if recording.ending != "exited" or not plan.live:  # A pool's trial may end with the script.
                return self._without_pause(row, verb, candidate, plan)
            if recording.exit_status:
                break  # a fresh run shows whose fault it was
        # Results of tasks that were all sent at once come in bursts, so a part of them shows no pace.
        rival = rival if self.model.loader.traits.has_dataset else 0
        plan = self.plan(candidate, live=False)._replace(rival=rival)
        row, recording = self._run(verb, candidate, plan)
        if failed_live and row.status == "ok":
            self.give_up_live("the script ended before one of them was timed in a longer epoch")
        return row

    @property
    def is_dear(self) -> bool:
        """Whether a trial takes a start, or so many slow batches that it outlasts its window by far."""
        own = self.model.candidate()
        return not self.is_up or self.seconds_for(own) >= _DEAR_WINDOWS * self.job.config.window

    @property
    def _may_be_cached(self) -> bool:
        """Whether samples that were just read may come faster, as far as the tuned loop has shown."""
        tuned, own = Model.of(self.job.whole_result), self._unfixed.loader
        is_alike = tuned and (tuned.loader.key == own.key or tuned.loader.fetches_as(own))
        storage = tuned.baseline.storage if tuned and is_alike else None
        cold, warm = (storage.cold_seconds_per_batch, storage.warm_seconds_per_batch) if storage else (0, 0)
        return self.model.waits_for_storage and not (cold and warm and cold < SMALLEST_GAIN * warm)

    @property
    def is_up(self) -> bool:
        return self.is_live and not self.job.would_start(self.plan(self.model.candidate(), True))

    def of_the_fix(self, candidate: Candidate, proof: Proof, cache: CacheState = "") -> "Timer":
        """Returns a timer of the patched script, in which the candidate is the script as it is."""
        job, model = self.job, self.model
        if patched := proof.patched(model.loader):
            loader = patched[1].model_copy(update={"settings": candidate.settings})
            job, model = job.of_a_fix(patched[0], cache), Model(model.machine, loader, model.baseline)
            candidate = model.candidate()
        timer = Timer(job, model)
        timer.is_live, timer._unfixed, timer._fix = self.is_live, self.model, candidate
        return timer

    def time_the_fix(self, verb: str, fresh: bool = True) -> Trial:
        return self.time(verb, self._fix, STEADY_ONLY, fresh)

    def watch(self, verb: str, fresh: bool = False, is_rough: bool = False) -> tuple[Trial, Hazard | None]:
        """Times the fix in the script's own passes, and runs the rules on them.

        `is_rough` lets the watched passes stand, though watching makes them a little slower.
        """
        if not self.model.loader.traits.has_dataset:
            return self.time_the_fix(verb), None
        # The rehearsal has seeded a stream alike on all ranks.
        is_spoilt = self.model.loader.stream and self.model.baseline.world_size > 1
        stays = self.is_live and not (fresh or is_spoilt)
        plan = self.plan(self._fix, live=False)._replace(
            stays=stays, cuts_training=stays and self._is_an_evaluation
        )
        row, watched = self._run(
            "Checking the fix, with", self._fix, plan._replace(mode=DIAGNOSE, looks=False)
        )
        if row.seconds_per_batch is None:
            return row, None
        hazard = watch_the_rules(watched, self._unfixed, self._fix)
        # Watching costs most as a pass begins, which matters where passes are short.
        is_slowed = not is_rough and watched.of(events.Again, loop=plan.loop)
        if hazard is None and is_slowed and not self.job.would_start(plan):
            row, _ = self._run(verb, self._fix, plan._replace(rival=STEADY_ONLY))
        # The rehearsal has read the script's first samples already, so a cache may have flattered the fix.
        if hazard is None and row.seconds_per_batch and self._may_be_cached and self.is_up and stays:
            on_unread = self.time_the_fix(verb, fresh=False)
            is_slower = (on_unread.seconds_per_batch or 0) > row.seconds_per_batch
            row = on_unread if is_slower or on_unread.because is Reason.BUDGET else row
        self._last = watched
        return row, hazard

    def last_model(self) -> Model:
        """Of the last trial that was timed."""
        return model_of(self._last, self._unfixed, self._fix)

    def _without_pause(self, row: Trial, verb: str, candidate: Candidate, plan: Plan) -> Trial:
        """In a live process, an evaluation or a checkpoint may fall inside a trial, which is then redone."""
        step, usual = row.step_seconds or 0, self.model.baseline.step_seconds
        paused = step > _PAUSE * usual and step - usual > (row.seconds_per_batch or 0) / 4
        if not paused or candidate.settings["executor"] == "thread" or not self.is_live:
            return row
        again, _ = self._run(verb, candidate, plan)
        return again if (again.seconds_per_batch or math.inf) < (row.seconds_per_batch or 0) else row

    def last_timeline(self) -> Timeline:
        """Of the last trial that was timed."""
        ranks = ranks_of(read_loops(self._last), self.model.loader.loop_key)
        return lay_out(slowest(ranks, self.model.baseline.horizon))

    def patience(self, expected: float) -> float:
        """Seconds for a live trial. A script may leave the loop for good, and go on to something long."""
        return _PATIENCE * expected + 2 * self.job.config.hang_timeout + self.model.baseline.observed.total

    def _run(self, verb: str, candidate: Candidate, plan: Plan) -> tuple[Trial, Recording]:
        job, loader, expected = self.job, self.model.loader, self.seconds_for(candidate, not plan.stays)
        is_as_it_is = not (candidate.changes or job.version)
        what = f"{verb} {'the script as it is' if is_as_it_is else candidate}"
        recording = job.run(what, plan, self.patience(expected) if plan.live else math.inf)
        if plan.live and recording.ending == "budget" and job.seconds_left > 0:
            recording.ending, recording.exit_status = "exited", 0
        row = trials.read_trial(recording, candidate, self.model.baseline.horizon, plan.cycle)
        # A live process says so only once, and runs the script in which the step was seen to work.
        if plan.step and not plan.live and row.seconds_per_batch and not recording.of(events.StoodIn):
            why = trials.Why(Reason.NOT_IN_EFFECT, "The step of --step could not be put in place.")
            row = trials.untimed_trial(candidate, "failed", why)
        row.live = plan.live or (plan.stays and bool(loader.tasks))
        if row.seconds_per_batch:
            self._last = recording
        if plan.live and recording.ending == "exited":
            job.progress.end("the script ended, and is started again")
        elif row.seconds_per_batch:
            self._slowness = max(0.7, self._slowness * (recording.seconds / expected) ** 0.5)
            job.progress.end(f"{duration(row.seconds_per_batch)} a {loader.unit}")
        else:
            job.progress.end(row.status)
        return row, recording
