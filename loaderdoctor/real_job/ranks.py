"""Picks a job's ranks from its watched processes, by what each was seen to do."""

from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.real_job.reading import BUSY, STILL
from loaderdoctor.real_job.threads import Frames, is_in_a_loader, part_of, threads_of, trains
from loaderdoctor.real_job.watching import WatchedRank


def _since_its_start(frames: Frames) -> Frames:
    """A forked process has its parent's frames beneath its own."""
    starts = [n for n, frame in enumerate(frames) if frame.file.endswith("multiprocessing/process.py")]
    return frames[max((n for n in starts if frames[n].function == "_bootstrap"), default=0) :]


class _Conduct:
    def __init__(self, rank: WatchedRank, seconds: float) -> None:
        self.rank, self.pid = rank, rank.trainer.process.pid
        threads = threads_of(self.pid, rank.stacks)
        stacks = [_since_its_start(frames) for thread in threads.values() for frames in thread]
        main = [_since_its_start(frames) for frames, _ in threads[self.pid].most_common() if frames]
        cpus = sum(rank.trainer.spent(thread)[0] for thread in rank.trainer.threads) / max(seconds, 1e-3)
        self.learns = rank.has_training_threads or any(map(trains, stacks))
        self.loads = bool(rank.workers) or any(map(is_in_a_loader, stacks))
        own = (frame for frames in main for frame in frames if is_user_file(frame.file))
        self.entry = next(((frame.file, frame.function) for frame in own), None)
        self.runs_the_script = self.entry is not None if main else cpus > STILL
        self.only_waits = cpus < BUSY and not any(
            is_user_file(frames[-1].file) or part_of(frames) == "wait" for frames in main
        )

    def is_above(self, others: list["_Conduct"]) -> bool:
        return any(self.pid in other.rank.ancestors for other in others)


def ranks_among(watched: list[WatchedRank], seconds: float) -> list[WatchedRank]:
    """Launchers, pools, managers and compilers have loaded torch too, and are left out."""
    every = [_Conduct(rank, seconds) for rank in watched]
    if seen := [one for one in every if one.learns] or [one for one in every if one.loads]:
        # A small model's backward pass may escape the samples, so a process that runs the same code counts.
        entries = {one.entry for one in seen}
        return [
            one.rank
            for one in every
            if one in seen or (one.entry in entries and (one.loads or (one.entry and not one.is_above(seen))))
        ]
    working = [one for one in every if one.runs_the_script and not (one.only_waits and one.is_above(every))]
    topmost = [one.rank for one in working if not any(other.is_above([one]) for other in working)]
    return topmost or watched[:1]
