"""A training script on a fake clock. It gives the events that the probe would."""

import copy
import random
from dataclasses import dataclass, field

from loaderdoctor import session
from loaderdoctor.config.options import Config
from loaderdoctor.job import Job
from loaderdoctor.measure.recording import Obstruction, Recording
from loaderdoctor.probe.inspect.state import summarise_all
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.pacing import head_batches
from loaderdoctor.probe.protocol.plan import AUDIT, DIAGNOSE
from loaderdoctor.probe.protocol.rows import CALL_BATCH, CALL_END, CALL_ITER, IN_WORKER, CallRow, FetchRow
from loaderdoctor.probe.watch.loops import KnownLoader
from loaderdoctor.probe.watch.window import Window
from loaderdoctor.record.result import GuardReport, Machine, Result
from loaderdoctor.record.settings import combine

MAIN = 100
SITE = {"file": "train.py", "line": 7, "function": "main", "source": "loader = DataLoader(data)"}
INLINE = {
    "executor": "inline",
    "num_workers": 0,
    "start_method": "fork",
    "persistent_workers": False,
    "prefetch_factor": 2,
    "pin_memory": False,
}


def nanoseconds(seconds):
    return round(seconds * 1e9)


def rows(found, **fields):
    return events.Rows(row_type=type(found[0]).__name__, rows=found, **fields)


def of_rank(rank, event):
    twin, shift = copy.copy(event), rank * 10**6
    twin.pid += shift
    if isinstance(twin, events.PassStarted):
        twin.workers = [pid + shift for pid in twin.workers]
    return twin


@dataclass
class Script:
    cpu: float = 0.0  # of a fetch
    blocked: float = 0.0
    step: float = 0.01
    hand_over: float = 0.0002
    batches: int = 200
    epochs: int = 1
    cpus: int = 2
    noise: float = 0.0
    seed: int = 0
    own: dict = field(default_factory=dict)
    startup: dict = field(default_factory=lambda: {"fork": 0.02, "forkserver": 1.0, "spawn": 2.0})
    crashes_with: dict | None = None
    error: str = "no good"
    stopped_in_audits: Obstruction | None = None
    ignores: str | None = None
    wrong_data_with: dict | None = None
    interrupt_at: int | None = None
    ranks: int = 1
    setup: float = 3.0
    live_segments: int = 10**6  # after which the script runs out of steps
    fresh_slowdown: float = 1.0  # of a changed script, outside a live process
    drift: float = 1.0  # of every trial after the first
    busy_share: float = 0.0
    disk_bytes: tuple = (0, 0)  # in the first run, and later
    changes_between_epochs: bool = False
    segments: int = 0
    is_up: bool = False
    now: float = 0.0
    plans: list = field(default_factory=list)

    def guard_report(self):
        return GuardReport(level="kernel")

    def run(self, plan, allowed, alive, version=None):
        if len(self.plans) == self.interrupt_at:
            raise KeyboardInterrupt
        starts = self.would_start(plan)
        self.plans.append(plan)
        self.segments, self.is_up = plan.live + (0 if starts else self.segments), False
        settings = combine(self.settings, {k: v for k, v in plan.settings.items() if k != self.ignores})
        seconds = self.setup * starts + self._seconds_for(plan, settings)
        self.now += min(seconds, allowed)
        if seconds > allowed:
            return Recording(ending="budget")
        if plan.live and self.segments > self.live_segments:
            return Recording(ending="exited", exit_status=0, seconds=seconds)
        if self.crashes_with and self.crashes_with.items() <= settings.items():
            return Recording(ending="exited", exit_status=1, stderr=f"Traceback\nRuntimeError: {self.error}")
        if self.stopped_in_audits and plan.mode == AUDIT:
            return Recording(ending="exited", exit_status=1, obstruction=self.stopped_in_audits)
        recorded = self.events(settings, plan.mode)
        # Ranks that stop by the clock cannot go on together.
        self.is_up = plan.stays and (self.ranks == 1 or plan.mode != DIAGNOSE)
        if plan.stays:
            last = {"pid": MAIN, "time": recorded[-1].time, "loop": "loop"}
            recorded.append((events.Warmed if plan.live else events.Settled)(warm_up=0, **last))
            recorded.append(
                events.Schedule(epochs=self.epochs, batches=None, recurring=[], runs_every=None, **last)
            )
            recorded.append(events.Done(pid=MAIN, time=last["time"]))
        recorded += [of_rank(rank, event) for rank in range(1, self.ranks) for event in recorded]
        return Recording(
            recorded,
            ending="done" if plan.stays else "exited",
            exit_status=0,
            seconds=seconds,
            busy_share=self.busy_share,
        )

    def _seconds_for(self, plan, settings):
        """The probe's own window decides when a trial ends. Its workers then finish the batch in hand."""
        workers = settings["num_workers"]
        startup = self.startup[settings["start_method"]] if settings["executor"] == "process" else 0
        calls, fetches = self._epoch(settings, 0, startup, 1)
        ends, stopping = (
            [left for kind, _, left in calls if kind == CALL_BATCH],
            fetches[0][1] * bool(workers),
        )
        if plan.holds:
            return ends[0] + stopping + max(plan.window_seconds / 4, 10 * self.step)
        if plan.mode == AUDIT or plan.batches:
            return (2 if plan.mode == AUDIT else 1) * (ends[: plan.batches][-1] + stopping)
        window = Window(
            plan.window_seconds, workers, head_batches(workers, settings["prefetch_factor"]), plan.rival
        )
        while True:
            for end in ends:
                window.add_batch(now := window.passes_ended * ends[-1] + end)
                if window.is_full() and (not plan.is_thorough or window.is_sure(0)):
                    return now + stopping + 2 * plan.window_seconds * plan.is_thorough  # for the look inside
            window.end_pass(now)

    def would_start(self, plan, version=None):
        return not (self.is_up and plan.stays and plan.mode != AUDIT)

    def close(self):
        self.is_up = False

    @property
    def settings(self):
        return combine(INLINE, self.own)

    def events(self, settings, mode="diagnose"):
        recorded, clock = [], 0.0

        def emit(event, pid=MAIN):
            event.pid, event.time = pid, nanoseconds(clock)
            recorded.append(event)

        def process(pools):
            return events.ProcessFacts(torch="2", mask=list(range(self.cpus)), pools=pools, variables={})

        emit(events.Hello(python="3.11.0"))
        seen = KnownLoader("L", SITE, "Data", 1, "loader").seen(self.settings)
        seen.batch_size = 1
        emit(seen)
        emit(process({"torch": 1}))
        speed = random.Random(self.seed * 1000 + len(self.plans)).lognormvariate(0, self.noise)
        if self.plans[1:]:
            speed *= self.drift * (
                1 if self.plans[-1].live or not self.plans[-1].settings else self.fresh_slowdown
            )
        clock += self.setup
        for epoch in range(1, self.epochs + 1):
            fresh = epoch == 1 or not settings["persistent_workers"]
            count = settings["num_workers"] if settings["executor"] == "process" else 0
            pids = [1000 * (epoch if fresh else 1) + number for number in range(count)]
            emit(
                events.PassBegan(
                    id=epoch, loop="loop", loader="L", kind="loader", site=SITE, length=self.batches
                )
            )
            emit(
                events.PassStarted(id=epoch, settings={name: settings[name] for name in INLINE}, workers=pids)
            )
            if mode == AUDIT:
                wrong = bool(self.wrong_data_with and self.wrong_data_with.items() <= settings.items())
                wrong |= self.changes_between_epochs and not fresh
                facts = {"is_stream": False, "samples": self.batches, "shuffles": False, "is_played": False}
                emit(events.AuditedPass(id=epoch, summary=summarise_all({}), **facts))
                emit(events.Delivered(id=epoch, indices=1, fields=[("batch", "int", [], wrong, None)]))
            startup = self.startup[settings["start_method"]] if pids and fresh else 0
            calls, fetches = self._epoch(settings, clock, startup, speed)
            clock = calls[-1][2]
            emit(rows([CallRow(epoch, kind, nanoseconds(a), nanoseconds(b), 1) for kind, a, b in calls]))
            traced = {"samples": 4, "entries": 4, "nanoseconds": 1, "read": 0, "delivered": 0, "draws": True}
            emit(events.Dissected(pass_id=epoch, counts={}, lines=[], stores=[], **traced))
            disk = self.disk_bytes[len(self.plans) > 1]
            fetched = [
                FetchRow(IN_WORKER if pids else epoch, *map(nanoseconds, row), disk) for row in fetches
            ]
            for number, pid in enumerate(pids or [MAIN]):
                if own := fetched[number :: len(pids) or 1]:
                    emit(rows(own), pid)
                if pids:
                    emit(process({}), pid)
        return recorded

    def _epoch(self, settings, began, startup, speed):
        workers = settings["num_workers"]
        cpus = 1 if settings["executor"] == "thread" else self.cpus / self.ranks
        wall = max(self.cpu + self.blocked, self.cpu * workers / cpus) * speed
        clock = began + startup
        calls, fetches, ready, taken = [(CALL_ITER, began, clock)], [], [], []
        ahead = workers * settings["prefetch_factor"]
        for batch in range(self.batches):
            start = clock
            if workers:
                asked = taken[batch - ahead] if batch >= ahead else began + startup
                start = max(asked, ready[batch - workers] if batch >= workers else 0)
            ready.append(start + wall)
            fetches.append((start, wall, self.cpu, max(0, wall - self.cpu - self.blocked), 0, 0, 0))
            taken.append(max(clock, ready[-1]) + (self.hand_over if workers else 0))
            calls.append((CALL_BATCH, clock, taken[-1]))
            clock = taken[-1] + self.step * speed
        return [*calls, (CALL_END, clock, clock)], fetches


class Silent:
    def begin(self, what): ...

    def alive(self, phase): ...

    def end(self, outcome): ...


def new_result(script, kind="sweep"):
    memory = {"memory_available": 10**12, "shm_free": 10**10}
    machine = Machine(cpus_installed=script.cpus, cpu_mask=list(range(script.cpus)), **memory)
    return Result(kind=kind, verdict="inconclusive", machine=machine, command=["train.py"])


def sweep(script, result=None, kind="sweep", store=lambda result: None, sees_the_epochs=True, **config):
    result = result or new_result(script, kind)
    session.carry_out(
        Job(
            result,
            Config(**config),
            script,
            Silent(),
            store,
            clock=lambda: script.now,
            sees_the_epochs=sees_the_epochs,
        )
    )
    return result
