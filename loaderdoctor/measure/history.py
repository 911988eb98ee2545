"""From the records of `monitor` to a baseline, and to when things got worse."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from loaderdoctor.measure.inside.lines import charged_lines
from loaderdoctor.measure.recording import Frame
from loaderdoctor.probe.protocol import history
from loaderdoctor.probe.protocol.history import Counts, RankRecord, Stretch, Training, WatchedLoop
from loaderdoctor.record.base import Location
from loaderdoctor.record.history import Period
from loaderdoctor.record.inside import Descriptors, HotLine, Part
from loaderdoctor.record.piling import MemoryGrowth, Slowdown
from loaderdoctor.record.result import Baseline, Horizon, Loader, Parts, Process, Rank, Split

SourceOf = Callable[[str, int], str]
_FEWEST, _DEARER, _MOSTLY = 3, 1.5, 0.8
_FEWEST_STEPS = 20  # before a slowdown, and in it
_AHEAD = 3  # times the steps so far, for which a run of unknown length is taken to go on


class Rise(NamedTuple):
    start: int
    end: int


def find_rise(values: list[float]) -> Rise | None:
    """The run of values that stands out most above all those before it. It may end again."""
    sums = list(accumulate(map(math.log, values), initial=0))
    spans = (
        (start, end) for start in range(_FEWEST, len(values)) for end in range(start + _FEWEST, len(sums))
    )

    def contrast(span: tuple[int, int]) -> float:
        inside, count = sums[span[1]] - sums[span[0]], span[1] - span[0]
        rest = len(values) - count
        return (inside / count - (sums[-1] - inside) / rest) * math.sqrt(count * rest)

    if (best := max(spans, key=contrast, default=None)) is None:
        return None
    before, during = values[: best[0]], values[best[0] : best[1]]
    middle = math.sqrt(median(before) * median(during))
    is_apart = sum(one < middle for one in before) >= _MOSTLY * len(before)
    is_apart &= sum(one > middle for one in during) >= _MOSTLY * len(during)
    return Rise(*best) if is_apart and median(during) >= _DEARER * median(before) else None


def steady_growth(levels: list[int], steps: list[float]) -> float | None:
    """For each step, if it still rises in each of the last three quarters."""
    if len(levels) < 8:
        return None
    cuts = [round(quarter * (len(levels) - 1) / 4) for quarter in range(1, 5)]
    # The lowest level ahead, so that what is freed after each epoch does not count.
    lows = [min(levels[cut:]) if cut < cuts[-1] else min(levels[-2:]) for cut in cuts]
    rates = [(lows[n + 1] - lows[n]) / max(1, steps[cuts[n + 1]] - steps[cuts[n]]) for n in range(3)]
    return median(rates) if min(rates) > max(rates) / 4 else None


class RankHistory:
    def __init__(self, record: RankRecord, source_of: SourceOf) -> None:
        self.record, self._source_of, self._stretches = record, source_of, record["stretches"]
        self.counts: dict[str, Counts] = {}
        passes: dict[str, int] = {}
        for stretch in self._stretches:
            history.add_to(self.counts, stretch["loops"])
            history.add_to(passes, stretch["passes"])
        self.training = history.training_loops(record["loops"], self.counts)
        self.figures = history.figures(self.counts, self.training)
        self._stages = self.training.stages
        self._passes = sum(passes.get(name, 0) for name in self._stages)
        self._steps = list(accumulate(self._own(one).get("batches", 0) for one in self._stretches))

    @property
    def main_loop(self) -> WatchedLoop:
        return self.record["loops"][self._stages[0]]

    def _own(self, stretch: Stretch) -> Counts:
        return history.summed(stretch["loops"], self._stages)

    def _place(self, file: str, line: int) -> Location:
        return Location(file=file, line=line, source=self._source_of(file, line))

    def loaders(self) -> list[Loader]:
        """The stages that one line runs, such as epochs of growing length, are one loader."""
        groups: dict[object, list[str]] = {}
        for name, loop in self.record["loops"].items():
            groups.setdefault(history.line_of(name, loop) if name in self._stages else name, []).append(name)
        return [self._loader(number, names) for number, names in enumerate(groups.values(), 1)]

    def _loader(self, number: int, names: list[str]) -> Loader:
        is_tuned = self._stages[0] in names
        loop = self.main_loop if is_tuned else self.record["loops"][names[-1]]
        return Loader(
            key=names[0],
            loop_key=names[0],
            number=number,
            tuned=is_tuned,
            iterated_at=self._place(*loop["iterated_at"]) if loop["iterated_at"] else None,
            batches_seen=round(history.summed(self.counts, names).get("batches", 0)),
            wait_share=history.figures(self.counts, Training(names, names)).get("wait_share"),
            dataset=loop["dataset"],
            samples=loop["samples"],
            batch_size=loop["batch_size"],
            stream=loop["stream"],
            trains=loop["trains"],
            settings=loop["settings"],
        )

    def rank(self) -> Rank:
        return Rank(
            rank=self.record["rank"],
            wait_share=self.figures["wait_share"],
            seconds_per_batch=self.figures["seconds_per_batch"],
            fetch_seconds=self._fetch().wall,
        )

    def _fetch(self) -> Split:
        """Slow times have as many timed fetches as quick ones, so each stretch weighs by its batches."""
        timed = [own for own in map(self._own, self._stretches) if own.get("fetches")]
        batches = sum(own["batches"] for own in timed) or 1
        wall, cpu, queued = (
            sum(own[part] / own["fetches"] * own["batches"] for own in timed) / batches
            for part in ("wall", "cpu", "queued")
        )
        return Split(cpu=cpu, queued=queued, blocked=max(0, wall - cpu - queued))

    def baseline(self) -> Baseline:
        own, figures, loop = history.summed(self.counts, self._stages), self.figures, self.main_loop
        batches, passes = round(own["batches"]), max(1, self._passes)
        seconds, fetch = figures["seconds_per_batch"] * batches, self._fetch()
        # The wait for a new worker's first batch holds a fetch, which workers that persist would need too.
        first_fetch = own["first_wall"] / own["first_fetches"] if own["first_fetches"] else fetch.wall
        startup = max(0, own["startup"] - own["starts"] * first_fetch)
        observed = Parts(
            startup=startup,
            wait=figures["wait_seconds"] - startup - own["shutdown"],
            step=seconds - figures["wait_seconds"],
            shutdown=own["shutdown"],
            elsewhere=figures["wait_seconds"] - own["startup"] - own["wait"] - own["shutdown"],
        )
        horizon = Horizon(
            batches=max(1, batches // passes), epochs=passes, epochs_seen=passes, epochs_known=True
        )
        in_all = sum(one["seconds"] for one in self._stretches)
        workers = loop["settings"]["num_workers"] if loop["settings"]["executor"] == "process" else 0
        baseline = Baseline(
            wait_share=figures["wait_share"],
            data_share=figures["wait_share"],
            seconds_per_batch=figures["seconds_per_batch"],
            clock="cuda" if self.record["is_on_cuda"] else "host",
            batches_seen=batches,
            observed=observed,
            epoch=Parts(**{name: value * horizon.batches / batches for name, value in observed}),
            horizon=horizon,
            worker_starts=round(own["starts"]),
            read=fetch,
            main=Process(cpu=sum(one["cpu"] for one in self._stretches) / in_all),
            workers=[Process(cpu=fetch.cpu * batches / seconds / workers) for _ in range(workers)],
            world_size=self.record["world_size"],
        )
        inside = baseline.inside
        inside.sampled_by, inside.hot_lines = "in-process", self._hot_lines(self._stretches)
        inside.over_time.slowdown = self._slowdown("fetch", "wall", "fetches") or self._slowdown(
            "step", "step", "batches"
        )
        inside.descriptors = self._descriptors()
        return baseline

    def _hot_lines(self, stretches: list[Stretch]) -> list[HotLine]:
        def stacks() -> Iterator[tuple[Part, list[Frame], int]]:
            for key, seconds in (pair for one in stretches for pair in one["stacks"].items()):
                loop, _, number = key.rpartition(" ")
                if loop in self._stages:
                    frames = [Frame(*one) for one in self.record["stacks"][number]]
                    yield (
                        "collate" if any("collate" in one.function for one in frames) else "read",
                        frames,
                        math.ceil(100 * seconds),
                    )

        return charged_lines(stacks(), self._source_of)

    def _queued(self, stretch: Stretch, part: str) -> float:
        """For a CPU. The training thread's is shared out by time between its step and the rest."""
        own = self._own(stretch)
        if part == "fetch":
            return own["queued"]
        waits_idly = self.main_loop["settings"]["num_workers"] > 0
        return stretch["queued"] * own["step"] / (stretch["seconds"] - own["wait"] * waits_idly or 1)

    def _slowdown(self, part: str, seconds: str, count: str) -> Slowdown | None:
        places = [
            n for n, own in enumerate(map(self._own, self._stretches)) if own.get(count) and own[seconds] > 0
        ]
        values = [
            self._own(self._stretches[n])[seconds] / self._own(self._stretches[n])[count] for n in places
        ]
        if (rise := find_rise(values)) is None:
            return None
        first, last = places[rise.start], places[rise.end - 1]
        if min(self._steps[first - 1], self._steps[last] - self._steps[first - 1]) < _FEWEST_STEPS:
            return None
        during, before = values[rise.start : rise.end], median(values[: rise.start])
        queued = [
            self._queued(self._stretches[n], part) / self._own(self._stretches[n])[count] for n in places
        ]
        more_queued = median(queued[rise.start : rise.end]) - median(queued[: rise.start])
        lines = self._hot_lines(self._stretches[first : last + 1]) if part == "fetch" else []
        line = max(lines, key=lambda one: (one.part == "read", one.share), default=None)
        return Slowdown(
            part="fetch" if part == "fetch" else "step",
            grows_with="time",
            unit="batch" if part == "fetch" else "step",
            before=before,
            after=median(during),
            before_at=round(self._steps[places[rise.start // 2]]),
            after_at=round(self._steps[(first + last) // 2]),
            began_at=round(self._steps[first - 1]),
            began_seconds=self._stretches[first]["start"],
            ended_seconds=self._stretches[last + 1]["start"] if len(values) - rise.end >= _FEWEST else None,
            is_gradual=median(during[:_FEWEST]) < 0.7 * median(during[-_FEWEST:]),
            mean_ahead=median(during),
            time_share=sum(one["seconds"] for one in self._stretches[first : last + 1])
            / sum(one["seconds"] for one in self._stretches),
            queued_share=min(1, max(0, more_queued / (median(during) - before))),
            location=line.location if line else None,
            library=line.library if line else None,
        )

    def memory_growth(self) -> MemoryGrowth | None:
        levels, steps = [one["memory"] for one in self._stretches], round(self._steps[-1])
        for start in (0, len(levels) // 2):  # it may begin midway
            rate = steady_growth(levels[start:], self._steps[start:])
            # What is freed after each epoch rises too, but no higher than before.
            if rate and levels[-1] - max(levels[: start + 1]) >= (levels[-1] - min(levels[start:])) / 2:
                return MemoryGrowth(
                    per_step=rate,
                    # A pace that held for a part of the run must not be taken for more than was gained.
                    steps_seen=min(steps, round((levels[-1] - min(levels)) / rate)),
                    used=levels[-1],
                    steps_ahead=_AHEAD * steps,
                    is_length_known=False,
                    was_traced=False,
                )
        return None

    def _descriptors(self) -> Descriptors | None:
        levels = [one["descriptors"] for one in self._stretches]
        rate = steady_growth(levels, self._steps)
        return (
            Descriptors(count=levels[-1], limit=self.record["open_files_limit"], per_batch=rate)
            if rate
            else None
        )

    def periods(self) -> list[Period]:
        found = []
        for stretch in self._stretches:
            own, figures = self._own(stretch), history.figures(stretch["loops"], self.training)
            others = (
                counts["batches"]
                for name, counts in stretch["loops"].items()
                if name not in self.training.loops
            )
            marks = {
                "epoch": any(name in stretch["passes"] for name in self._stages),
                "evaluation": any(others),
                "checkpoint": stretch["saving"],
            }
            found.append(
                Period.model_validate(
                    {
                        **{name: round(stretch[name], 3) for name in ("start", "seconds", "memory")},
                        "batches": round(own.get("batches", 0)),
                        "wait_share": figures.get("wait_share"),
                        "fetch_seconds": own["wall"] / own["fetches"] if own.get("fetches") else None,
                        "marks": [name for name, is_there in marks.items() if is_there],
                    }
                )
            )
        return found
