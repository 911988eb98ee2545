"""From what was seen of one rank from outside to its figures, each for one second of its loop."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median_high
from typing import Literal

from loaderdoctor.measure.history import SourceOf, steady_growth
from loaderdoctor.measure.inside.lines import charged_lines
from loaderdoctor.measure.recording import Frame
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.real_job.glimpses import PIN_THREAD, Followed
from loaderdoctor.real_job.threads import (
    Frames,
    Stacks,
    before_the_loader,
    is_in_a_fetch,
    is_in_a_loader,
    is_in_the_model,
    part_of,
    threads_of,
    training_thread,
    weight_of,
    within_a_fetch,
)
from loaderdoctor.real_job.watching import SAMPLES_A_SECOND, WatchedRank
from loaderdoctor.record.base import Location
from loaderdoctor.record.history import Growth, LoopLine
from loaderdoctor.record.inside import Part
from loaderdoctor.record.result import WORTH_A_WARNING, Baseline, Horizon, Loader, Parts, Process, Split

_FEWEST_SAMPLES, _MOST_LINES = 20, 10
_OFTEN_RUNS = 0.25  # of the time
BUSY, STILL = 0.02, 0.003  # CPUs


def with_the_lost(seen: Stacks, expected: float, running: float) -> Stacks:
    """A sample is lost if the stack changes as it is read. That happens in busy Python, whose stacks vary.

    So each different stack gets an equal part of them. `running` is the share of the time that can lose any.
    """
    if running < _OFTEN_RUNS:  # then most of those that are missing fell before or after the sampling
        return seen
    lost = max(0, min(expected - seen.total(), running * expected))
    return Counter({frames: count + round(lost / len(seen)) for frames, count in seen.items()})


class Reading:
    def __init__(self, rank: WatchedRank, seconds: float, source_of: SourceOf) -> None:
        self.rank, self._seconds, self._source_of = rank, max(seconds, 1e-3), source_of
        self._trainer = rank.trainer
        main = rank.trainer.process.pid
        self._threads = threads_of(main, rank.stacks)
        self._thread = training_thread(self._threads, main)
        self.has_stacks = self._threads[self._thread].total() >= _FEWEST_SAMPLES
        self._main = {main: self._threads[self._thread]} | {
            pid: threads_of(pid, rank.stacks)[pid] for pid in rank.workers
        }
        self._threads = {
            thread: with_the_lost(stacks, SAMPLES_A_SECOND * self._seconds, self._running(thread))
            for thread, stacks in self._threads.items()
        }
        self._loop = self._threads[self._thread]
        # A validation loader's persistent workers stand by, and are not this loop's.
        at_work = {pid for pid, one in rank.workers.items() if one.spent(pid)[0] > 0.001 * self._seconds}
        self._workers = [rank.workers[pid] for pid in sorted(at_work or rank.workers)]
        counts = [count for alive in rank.alive if (count := len(set(alive) & (at_work or set(alive))))]
        self.worker_count = median_high(counts) if counts else 0
        self._mean_workers = sum(counts) / max(1, len(rank.alive))  # there are none between epochs

    def _spent(self, thread: int) -> tuple[float, float]:
        """In each second. Before Python 3.11 a stack does not tell its thread, so then all others count."""
        trainer = self._trainer
        among = {thread} if thread in trainer.threads else trainer.threads.keys() - {trainer.process.pid}
        cpu, queued = (sum(trainer.spent(one)[n] for one in among) / self._seconds for n in (0, 1))
        return cpu, queued

    def _running(self, thread: int) -> float:
        if thread != self._trainer.process.pid:
            return min(1, sum(self._spent(thread)))
        return self._trainer.states["running"] / max(1, self._trainer.states.total())

    @property
    def knows_the_wait(self) -> bool:
        is_told = self._trainer.states.total() > self._trainer.states["running"]  # some kernels hide it
        runs_the_loop = self._spent(self._trainer.process.pid)[0] > 0  # only the main thread is glanced at
        return self.has_stacks or (bool(self.worker_count) and is_told and runs_the_loop)

    @property
    def fed_by(self) -> Literal["loader", "queue"] | None:
        if self._workers or any(weight_of(one, is_in_a_loader) for one in self._threads.values()):
            return "loader"
        waits = weight_of(self._loop, lambda frames: part_of(frames) == "wait")
        return "queue" if waits > WORTH_A_WARNING * self._loop.total() else None

    def outside_the_model(self) -> list[LoopLine]:
        """The loop's own lines, slowest first. They may prepare data, and they may wait for a GPU."""
        weights: Counter[Frame] = Counter()
        for frames, weight in self._loop.items():
            own = [one for one in frames if is_user_file(one.file)]
            if own and part_of(frames) == "step" and not is_in_the_model(frames):
                weights[Frame(own[-1].file, own[-1].line, "")] += weight
        return [
            LoopLine(location=self._place(frame), share=weight / self._loop.total())
            for frame, weight in weights.most_common(_MOST_LINES)
        ]

    def _asleep(self) -> tuple[float, float]:
        """The share of the time in which the main thread sleeps as it would for a batch, and may do so."""
        states, total = self._trainer.states, max(1, self._trainer.states.total())
        if PIN_THREAD in self._trainer.names.values():
            return states["futex"] / total, states["overlapped"] / total
        # A thread of the script's own may fetch ahead, and an older torch does not name its pin thread.
        return states["poll"] / total, states["futex"] / total

    def _kernels_wait(self) -> tuple[float, float]:
        """The sure wait, and the time in doubt. A loop waits no longer than its batches are worked on."""
        asleep, in_doubt = self._asleep()
        pinning = [
            self._trainer.spent(one) for one, name in self._trainer.names.items() if name == PIN_THREAD
        ]
        sending = [
            one.spent(thread) for one in self._workers for thread in one.threads if thread != one.process.pid
        ]
        seconds = sum(map(sum, pinning + sending)) + sum(one.starting for one in self._workers)
        wait = min(asleep, self._fetch().wall + seconds / self._seconds)
        return wait, in_doubt + asleep - wait

    def _parts(self) -> tuple[Parts, int, float]:
        """Of one second, with the number of samples and the share that may be waiting too."""
        if self.has_stacks:
            parts: Counter[str] = Counter()
            for frames, weight in self._loop.items():
                parts[part_of(frames)] += weight
            return Parts(**{name: count / parts.total() for name, count in parts.items()}), parts.total(), 0
        if not self.knows_the_wait:
            return Parts(step=1), 0, 0
        wait, in_doubt = self._kernels_wait()
        return Parts(wait=wait, step=1 - wait), self._trainer.states.total(), in_doubt

    def _fetch_in_the_trainer(self) -> Split:
        """By the loop's own thread, or by one that fetches ahead of it."""
        found = Split()
        for thread, stacks in self._threads.items():
            loading = weight_of(stacks, is_in_a_fetch) / max(1, stacks.total())
            if thread != self._thread:  # it may have lived for only a part of the time
                loading *= min(1, stacks.total() / max(1, self._loop.total()))
            cpu, queued = self._spent(thread)
            # Its CPU time may be the step's. Given to the fetch, it never makes that seem blocked.
            computing = max(0, min(loading, cpu + queued))
            found.cpu += computing * cpu / (cpu + queued or 1)
            found.queued += computing * queued / (cpu + queued or 1)
            found.blocked += loading - computing
        return found

    def _fetch(self) -> Split:
        """Seconds of fetching in each second."""
        if not self._workers:
            return self._fetch_in_the_trainer()
        cpu, queued = (
            sum(one.spent(one.process.pid)[n] for one in self._workers) / self._seconds for n in (0, 1)
        )
        states = sum((one.states for one in self._workers), Counter[str]())
        busy = 1 - states["poll"] / max(1, states.total())
        every = sum((self._main[one.process.pid] for one in self._workers), Stacks())
        # An idle worker polls its queue, but so does one that waits for a socket or another program.
        if every:
            is_hidden = states.total() == states["running"]  # some kernels do not say where a thread waits
            busy = max(0 if is_hidden else busy, weight_of(every, is_in_a_fetch) / every.total())
        elif any(one.has_connections for one in self._workers):
            busy = max(busy, self._asleep()[0])
        return Split(cpu=cpu, queued=queued, blocked=max(0, busy * self._mean_workers - cpu - queued))

    def _process(self, followed: list[Followed], share: float) -> Process:
        """The mean of processes that may have followed each other."""
        in_python = {thread for thread, _ in self.rank.stacks if thread}
        native = [(one, thread) for one in followed for thread in one.native_threads(in_python)]
        times = [one.spent(thread) for one, thread in native if one.spent(thread)[0] > BUSY * self._seconds]
        own = [one.spent(thread) for one in followed for thread in {one.process.pid, *in_python}]
        scale, busy = share / self._seconds, math.ceil(len(times) * share)
        return Process(
            mask=followed[0].mask,
            pools={"OpenMP or BLAS": busy + 1} if busy else {},
            cpu=scale * sum(one[0] for one in own),
            queued=scale * sum(one[1] for one in own),
            native_cpu=scale * sum(one[0] for one in times),
            native_queued=scale * sum(one[1] for one in times),
            native_threads=busy,
        )

    def _stacks(self) -> Iterator[tuple[Part, list[Frame], int]]:
        fetches = [
            (frames, stack.weight)
            for _, stack in self.rank.stacks
            if stack.pid in self._main and (frames := within_a_fetch(stack.frames))
        ]
        if sum(weight for _, weight in fetches) >= _FEWEST_SAMPLES:
            for frames, weight in fetches:
                yield "collate" if "collate" in frames[0].function else "read", frames, weight
        yield from (
            ("step", list(frames), weight)
            for frames, weight in self._loop.items()
            if part_of(frames) == "step"
        )

    def baseline(self) -> Baseline:
        second, samples, in_doubt = self._parts()
        starting = sum(one.starting for one in self._workers) / max(1, self.worker_count) / self._seconds
        # Spawned workers go on starting after `iter()` has returned.
        in_the_wait = min(second.wait, max(0, starting - second.startup))
        second.startup, second.wait = second.startup + in_the_wait, second.wait - in_the_wait
        wait, fetch, batches = second.wait_share, self._fetch(), max(1, round(self._seconds))
        margin = 2 * math.sqrt(max(wait * (1 - wait), 0.01) / max(1, samples))
        parts = Parts(**{name: value * batches for name, value in second})
        worker = self._process(self._workers, 1 / self.worker_count) if self._workers else None
        baseline = Baseline(
            wait_share=wait,
            data_share=wait,
            wait_interval=(max(0, wait - margin), min(1, wait + in_doubt + margin)) if samples else None,
            seconds_per_batch=1,
            observed=parts,
            epoch=parts,
            horizon=Horizon(batches=batches, batches_known=False, epochs=1),
            worker_starts=int(any(one.is_new for one in self._workers)),
            read=fetch,
            main=self._process([self._trainer], 1),
            workers=[worker.model_copy() for _ in range(self.worker_count)] if worker else [],
        )
        for process, followed in zip(baseline.workers, self._workers, strict=False):
            files = {time: count for time, _, count in followed.levels}
            process.mask = followed.mask
            process.over_time = [
                (time, size, files[time]) for time, size in followed.private if time in files
            ]
        baseline.inside.sampled_by = "py-spy" if self.has_stacks else None
        baseline.inside.hot_lines = charged_lines(self._stacks(), self._source_of)
        self._part_off_collating(baseline)
        return baseline

    def _part_off_collating(self, baseline: Baseline) -> None:
        weights: Counter[str] = Counter()
        for part, _, weight in self._stacks():
            weights[part] += weight
        share = weights["collate"] / max(1, weights["collate"] + weights["read"])
        baseline.collate = Split(**{name: value * share for name, value in baseline.read})
        baseline.read = Split(**{name: value * (1 - share) for name, value in baseline.read})

    def own_lines(self, frames: Frames) -> list[Location]:
        """Innermost first."""
        return [self._place(one) for one in reversed(frames) if is_user_file(one.file)]

    def _place(self, frame: Frame) -> Location:
        return Location(file=frame.file, line=frame.line, source=self._source_of(frame.file, frame.line))

    def loader(self) -> Loader:
        """Unless it was seen to index its dataset, it may be a stream, which more workers would repeat."""
        waiting = (frames for frames, _ in self._loop.most_common() if part_of(frames) != "step")
        outside = before_the_loader(next(waiting, ()))
        return Loader(
            key="outside",
            loop_key="outside",
            tuned=True,
            counts_batches=False,
            dataset="The loader",
            stream=not any(
                one.function.startswith("__getitem") for _, frames, _ in self._stacks() for one in frames
            ),
            settings={
                "executor": "process" if self.worker_count else "inline",
                "num_workers": self.worker_count,
                "start_method": self._workers[0].start_method if self._workers else "fork",
                "persistent_workers": False,
                "prefetch_factor": 2,
            },
            iterated_at=next(iter(self.own_lines(outside)), None),
        )

    def standing_still(self) -> dict[str, list[Location]] | None:
        """Each process's stack, if none of them has moved."""
        everyone = [self._trainer, *self.rank.workers.values()]
        cpu = sum(one.spent(thread)[0] for one in everyone for thread in one.threads)
        usual = {pid: seen.most_common(1)[0] for pid, seen in self._main.items() if seen}
        # An idle worker looks for its parent now and then, inside libraries alone.
        has_moved = any(
            len({tuple(map(str, self.own_lines(frames))) for frames in seen}) > 1
            for seen in self._main.values()
        )
        if cpu > STILL * self._seconds or has_moved or not self.has_stacks or self.bytes_read > 1000:
            return None
        names = {pid: f"worker, process {pid}" for pid in usual} | {self._trainer.process.pid: "main process"}
        return {
            names[pid]: [self._place(one) for one in reversed(frames)] for pid, (frames, _) in usual.items()
        }

    @property
    def bytes_read(self) -> float:
        return (
            sum(one.read[1] - one.read[0] for one in (self._workers or [self._trainer]) if one.read)
            / self._seconds
        )

    def growth(self, open_files_limit: int | None) -> Iterator[Growth]:
        for followed in (self._trainer, *self._workers[:1]):
            in_workers, times = followed is not self._trainer, [1000 * one[0] for one in followed.levels]
            memory, descriptors = ([int(one[n]) for one in followed.levels] for n in (1, 2))
            if rate := steady_growth(memory, times):
                yield Growth(of="memory", in_workers=in_workers, per_second=1000 * rate, now=memory[-1])
            if rate := steady_growth(descriptors, times):
                yield Growth(
                    of="descriptors",
                    in_workers=in_workers,
                    per_second=1000 * rate,
                    now=descriptors[-1],
                    limit=open_files_limit,
                )
        # A page that a worker copies becomes its own, and its total stays the same.
        weighed = [one for one in self._workers if one.private[1:] and one.levels]
        rates = [
            (one.private[-1][1] - one.private[0][1] - max(0, one.levels[-1][1] - one.levels[0][1]))
            / (one.private[-1][0] - one.private[0][0])
            for one in weighed
        ]
        if rates and fmean(rates) > 0:
            yield Growth(
                of="copied memory", in_workers=True, per_second=fmean(rates), now=weighed[0].private[-1][1]
            )
