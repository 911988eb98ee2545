"""Decides whether a candidate would give the model the same data as the script does now."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from loaderdoctor.measure.diagnosis import BUILT_ANEW
from loaderdoctor.measure.duplicates import find_duplicates
from loaderdoctor.probe.protocol.events import REBUILT
from loaderdoctor.probe.protocol.parts import Section
from loaderdoctor.record.result import DataVerdict, Duplicates, Horizon, Reason, Trial
from loaderdoctor.record.settings import Settings, uses_processes
from loaderdoctor.verify.audits import Audit
from loaderdoctor.verify.sameness import Difference, compare, splits

_COUNT_NOISE = 3  # times the difference between two baselines


@dataclass(frozen=True)
class Hazard:
    reason: str
    applies: Callable[[Settings], bool]  # so that other candidates with the same fault need no audit
    is_seen: bool = True  # False where the check itself failed, which says nothing of the data

    def rule_out(self, row: Trial) -> None:
        row.because, row.reason = Reason.CHANGES_DATA if self.is_seen else Reason.UNCHECKED, self.reason
        row.status, row.data = ("unsafe", "different") if self.is_seen else ("failed", None)


@dataclass(frozen=True)
class DataCheck:
    verdict: DataVerdict | None
    hazard: Hazard | None = None
    verify: list[str] = field(default_factory=list)
    awaits_second_epoch: bool = False


def _split_count(settings: Settings) -> int:
    return max(1, int(settings["num_workers"]))


def _freezes(settings: Settings) -> bool:
    return uses_processes(settings) and bool(settings["persistent_workers"])


def _restarts(settings: Settings) -> bool:
    return uses_processes(settings) and not settings["persistent_workers"]


def _uses_threads(settings: Settings) -> bool:
    return bool(settings["executor"] == "thread")


def names_of(paths: set[str] | list[str]) -> str:
    return ", ".join(sorted(paths, key=lambda path: (len(path), path))[:2])


def check_data(
    baseline: Audit,
    candidate: Audit,
    run_control: Callable[[], Audit | None],
    stream: bool,
    horizon: Horizon,
    is_live: bool = False,
) -> DataCheck:
    """`run_control` gives a second audit of the baseline. It is called only if the two differ."""
    difference = compare(baseline, candidate, stream)
    verify = _unchecked(baseline, candidate, stream, horizon, is_live)
    hazard = (
        (_split_stream(baseline, candidate) if stream else None)
        or _shared_file(baseline, candidate)
        or _shared_by_threads(baseline, candidate)
        or _frozen_state(baseline, candidate)
    )
    if hazard is None and not stream and not difference.compared and not difference.other_order:
        hazard = _only(candidate, "No batch could be compared with the baseline's, so its data is unchecked.")
    if hazard is None and (difference or not difference.compared):
        hazard = _copied_generator(baseline, candidate, horizon)
    if hazard is None and difference:
        control = run_control()
        noise = compare(baseline, control, stream) if control else Difference()
        hazard = _unexplained(baseline, candidate, difference, noise)
        if noise.other_order or (noise.all_fields and noise.all_fields <= noise.fields):
            verify.append(
                "Two runs of the script as it is share no sample, so contents could not be compared."
            )
    if hazard is not None:
        return DataCheck("different", hazard)
    differs = difference or _draws_differ(baseline, candidate, stream)
    saw_one = min(len(baseline.epochs), len(candidate.epochs)) < 2 and not (
        horizon.epochs_known and horizon.epochs < 2
    )
    awaits = saw_one and _begins_to_freeze(baseline.settings, candidate.settings)
    return DataCheck("same-samples" if differs else "identical", None, verify, awaits)


def _draws_differ(baseline: Audit, candidate: Audit, stream: bool) -> bool:
    """The audit pins the global generators. A real run does not, and seeds each worker by its number."""
    old, new = baseline.settings, candidate.settings
    if (stream and splits(baseline) != splits(candidate)) or (_freezes(old) != _freezes(new)):
        return True
    return baseline.draws and any(old[name] != new[name] for name in ("executor", "num_workers"))


def _only(candidate: Audit, reason: str) -> Hazard:
    def kind(settings: Settings) -> tuple[object, ...]:
        method = settings["start_method"] if uses_processes(settings) else None
        return settings["executor"], min(2, settings["num_workers"]), _freezes(settings), method

    return Hazard(reason, lambda settings: kind(settings) == kind(candidate.settings))


def _duplicates(audit: Audit) -> Duplicates | None:
    streams = [[sums for sums, _ in prints] for prints in audit.epochs[0].by_worker.values()]
    return find_duplicates(streams, audit.asks_for_worker)


def _split_stream(baseline: Audit, candidate: Audit) -> Hazard | None:
    now = splits(baseline)
    if splits(candidate) == now:
        return None
    if _duplicates(candidate):
        reason = "Each worker would deliver the same samples: the stream is not sharded."
    elif _duplicates(baseline):
        reason = "The workers repeat the stream now, so another number of them changes what an epoch holds."
    elif baseline.epochs[0].is_whole and candidate.epochs[0].is_whole:
        return None  # the samples themselves will tell
    elif not (candidate if splits(candidate) > 1 else baseline).asks_for_worker:
        reason = "The stream never calls get_worker_info(), so each worker would read all of it."
    else:
        return None
    return Hazard(reason, lambda settings: _split_count(settings) != now)


def _shared_file(baseline: Audit, candidate: Audit) -> Hazard | None:
    def shares(settings: Settings) -> bool:
        return uses_processes(settings) and settings["start_method"] == "fork" and settings["num_workers"] > 1

    if not candidate.inherited_files or not shares(candidate.settings):
        return None
    name = os.path.basename(candidate.inherited_files[0])
    reason = (
        f"{name} is opened before the workers fork, so they would share one read position and mix up samples."
    )
    now = baseline.settings["num_workers"] if shares(baseline.settings) else 0
    hazard = Hazard(reason, lambda settings: shares(settings) and settings["num_workers"] != now)
    return hazard if hazard.applies(candidate.settings) else None


def _shared_by_threads(baseline: Audit, candidate: Audit) -> Hazard | None:
    if not _uses_threads(candidate.settings) or _uses_threads(baseline.settings):
        return None
    if files := baseline.kept_files or candidate.kept_files:
        reason = f"Threads would share the read position of {os.path.basename(files[0])} and mix up samples."
    elif baseline.reseeds or candidate.reseeds:
        reason = "The dataset seeds a global random generator as it fetches, and threads would share it."
    elif paths := baseline.overwritten_by_fetching():
        reason = f"Each fetch changes {names_of(paths)}, which threads would share."
    else:
        return None
    return Hazard(reason, _uses_threads)


def _frozen_state(baseline: Audit, candidate: Audit) -> Hazard | None:
    if _freezes(candidate.settings) and (paths := candidate.frozen() - baseline.frozen()):
        return frozen_hazard(paths)
    return None


def _generator_copies(audit: Audit, horizon: Horizon) -> Counter[str]:
    """How many times over each of the dataset's own generators would give the same draws."""
    copies: Counter[str] = Counter()
    if not uses_processes(audit.settings):
        return copies
    starts = [[looks[0]["generators"] for looks in epoch.looks.values()] for epoch in audit.epochs]
    in_main = (audit.epochs[0].in_main or {}).get("generators", {})
    for path in audit.changed_by_fetching("generators"):
        first = Counter(start.get(path) for start in starts[0])
        first.pop(None, None)
        if len(starts) > 1:
            repeats = any(start.get(path) in first for start in starts[1])
        else:
            repeats = _restarts(audit.settings) and horizon.epochs > 1 and in_main.get(path) in first
        copies[path] = max(first.values(), default=1) * (max(2, horizon.epochs) if repeats else 1)
    return copies


def _copied_generator(baseline: Audit, candidate: Audit, horizon: Horizon) -> Hazard | None:
    before, after = _generator_copies(baseline, horizon), _generator_copies(candidate, horizon)
    worse = {path for path, count in after.items() if count > max(1, before[path])}
    if not worse:
        return None
    reason = f"Each worker would get a copy of the random generator {names_of(worse)}, and repeat its draws."
    return _only(candidate, reason)


def _unexplained(
    baseline: Audit, candidate: Audit, difference: Difference, noise: Difference
) -> Hazard | None:
    if difference.counts:
        now, then = difference.counts
        allowed = (
            _COUNT_NOISE * max(abs(noise.counts[0] - noise.counts[1]), now**0.5 / 2) if noise.counts else 0
        )
        if abs(now - then) > allowed:
            reason = f"An epoch would have {then:,} samples in place of {now:,}."
            count = splits(candidate)
            if count == splits(baseline):
                return _only(candidate, reason)
            return Hazard(reason, lambda settings: _split_count(settings) == count)
    if difference.other_order and not noise.other_order:
        return _only(candidate, "The sampler would give other indices than it does now.")
    if difference.fields <= noise.fields:
        return None
    state = baseline.overwritten_by_fetching() | baseline.changed_by_fetching("sizes")
    # The dataset's own generator is drawn from in another order, and the same indices are read.
    if baseline.changed_by_fetching("generators") and not (
        state or baseline.set_by_main or difference.counts
    ):
        return None
    if state:
        cause = (
            "a restart of the workers would lose"
            if _restarts(candidate.settings)
            else "workers would not share"
        )
        if _restarts(baseline.settings) and not _restarts(candidate.settings):
            cause = "is now reset at each epoch, and would be kept:"
        return _only(
            candidate, f"The samples differ. Fetching builds up state that {cause} {names_of(state)}."
        )
    if baseline.set_by_main:
        return _only(
            candidate, f"The samples differ. The loop changes {names_of(baseline.set_by_main)} as it trains."
        )
    return _only(candidate, f"In epoch {difference.first_epoch}, the samples differ from the baseline's.")


def _begins_to_freeze(old: Settings, new: Settings) -> bool:
    return _freezes(new) and not _freezes(old)


def unseen_changes(epochs_seen: int) -> str:
    checked = "No second epoch was seen" if epochs_seen < 2 else f"Only {epochs_seen} epochs were checked"
    return (
        f"{checked}. Verify that your loop never changes the dataset between epochs: "
        "persistent workers would not see it."
    )


def frozen_hazard(paths: set[str] | list[str]) -> Hazard:
    if REBUILT in paths:
        return Hazard(BUILT_ANEW, _freezes)
    return Hazard(
        f"The loop changes {names_of(paths)}, and persistent workers would keep the old value.", _freezes
    )


def is_plain(audit: Audit) -> bool:
    """Whether fetching leaves the dataset as it was, so that one pass speaks for all."""
    sections: tuple[Section, ...] = ("sizes", "generators", "caches")
    changed = any(audit.changed_by_fetching(name) for name in sections) or audit.overwritten_by_fetching()
    return not changed


def _unchecked(baseline: Audit, candidate: Audit, stream: bool, horizon: Horizon, is_live: bool) -> list[str]:
    old, new = baseline.settings, candidate.settings
    seen = min(len(baseline.epochs), len(candidate.epochs))
    unseen_epochs = not horizon.epochs_known or horizon.epochs > seen
    verify = [unseen_changes(seen)] if unseen_epochs and _begins_to_freeze(old, new) else []
    # A live check is only made of a dataset that fetching was seen to leave alone.
    if unseen_epochs and seen < 2 and not is_live and _restarts(new) and not _restarts(old):
        state = baseline.overwritten_by_fetching() | baseline.changed_by_fetching("sizes")
        what = f"{names_of(state)} need not" if state else "nothing in the dataset has to"
        verify.append(
            f"No second epoch was seen. Verify that {what} carry over between epochs: workers start afresh."
        )
    whole = baseline.epochs[0].is_whole and candidate.epochs[0].is_whole
    if stream and not whole and splits(baseline) != splits(candidate):
        verify.append(
            "The stream was too long to read to its end. "
            "Verify that an epoch still has the same number of samples."
        )
    return verify
