"""Decides whether a candidate would give the model the same data as the script does now."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from loaderdoctor.measure.duplicates import find_duplicates
from loaderdoctor.record.proof import FirstDifference
from loaderdoctor.record.result import Duplicates, Horizon, Machine, Reason
from loaderdoctor.record.settings import Settings, uses_processes
from loaderdoctor.verify import beyond_reach, random_fields
from loaderdoctor.verify.audits import OF_LIBRARIES, Audit
from loaderdoctor.verify.hazard import DataCheck, Hazard, freezes, names_of, of_this_kind, restarts
from loaderdoctor.verify.sameness import Difference, compare, in_words, parts_of, splits

_COUNT_NOISE = 3  # times the difference between two baselines
_LONG_STREAM = "It is shared out in another way, and too long to read to its end."
_NO_CONTROL = DataCheck(
    None,
    Hazard(
        "A further run, to tell random values from changed ones, failed.", lambda _: True, Reason.UNCHECKED
    ),
)
_PERSIST = {"persistent_workers": True}


def _split_count(settings: Settings) -> int:
    return max(1, int(settings["num_workers"]))


def _uses_threads(settings: Settings) -> bool:
    return bool(settings["executor"] == "thread")


class Controls(NamedTuple):
    """Further runs, which are made only if the two sides differ."""

    # The unchanged script. It is told whether to draw other numbers, as fetches do once they run elsewhere.
    again: Callable[[bool], Audit | None]
    unmoved: Callable[[], Audit | None]  # the changed code, with the workers of the unchanged script
    ignored_fields: frozenset[str] = frozenset()  # as the training's own loaders have shown
    moves_the_seeds: bool = False  # Another loader's workers become persistent, or stop being so.


def check_data(
    baseline: Audit, candidate: Audit, controls: Controls, machine: Machine, horizon: Horizon
) -> DataCheck:
    difference, noise = compare(baseline, candidate), Difference()
    in_the_source = (
        one for one in beyond_reach.in_the_source(baseline, candidate) if one.applies(candidate.settings)
    )
    hazard = (
        (_split_stream(baseline, candidate) if baseline.is_stream and candidate.is_stream else None)
        or next(in_the_source, None)
        or beyond_reach.changed_late(baseline, candidate)
        or beyond_reach.changed_in_a_trial(baseline, candidate)
        or beyond_reach.carries_on(baseline, candidate)
        or _shared_file(baseline, candidate)
        or _shared_by_threads(baseline, candidate)
        or _frozen_state(baseline, candidate)
        or _copied_generator(baseline, candidate, horizon)
        or _seeded_alike(baseline, candidate)
    )
    control, shares_no_sample = None, difference.is_partial and not difference.compared
    is_known = hazard is not None and hazard.because is not Reason.UNCHECKED
    if hazard is None and (difference or shares_no_sample):
        control = controls.again(moves_the_fetch(baseline.settings, candidate.settings))
        if control is None:
            return _NO_CONTROL
        noise = compare(baseline, control)
        hazard = _unexplained(baseline, candidate, difference, noise)
    unit = "sample" if difference.is_reordered else "batch"
    check = DataCheck("different", hazard, compared=difference.compared, unit=unit, passes=difference.passes)
    if hazard is not None:
        return replace(
            check, difference=next(iter(difference.beyond(noise)), None), has_a_known_cause=is_known
        )
    if hazard := beyond_reach.counted_by_fetches(baseline, candidate):
        return replace(check, hazard=hazard)
    if hazard := beyond_reach.kept_batches(baseline, candidate, machine, horizon):
        return replace(check, verdict=None, hazard=hazard)
    draws_differ = _draws_differ(baseline, candidate, controls.moves_the_seeds)
    differs = difference or difference.is_reordered or draws_differ
    check = replace(
        check,
        verdict="same-samples" if differs else "identical",
        verify=_unchecked(baseline, candidate, horizon),
        doubt=_LONG_STREAM if difference.is_partial else None,
    )
    random = noise.random_fields if shares_no_sample else difference.random_fields
    if shares_no_sample and random:
        check = replace(check, compared=min(len(one.epochs[0].samples) for one in (baseline, candidate)))
    if random or difference.unseen:
        check = _with_random_fields(check, baseline, candidate, control, random, controls)
    if check.hazard is None and (
        hazard := _uncounted(baseline, candidate) or _nothing_compared(check, candidate)
    ):
        return replace(check, verdict=None, hazard=hazard)
    return check


def _with_random_fields(
    check: DataCheck,
    baseline: Audit,
    candidate: Audit,
    control: Audit | None,
    random: set[str],
    controls: Controls,
) -> DataCheck:
    """Other workers draw other numbers. With its old workers, the changed code must give the same values."""
    is_moved = random and moves_the_fetch(baseline.settings, candidate.settings)
    if (twin := controls.unmoved() if is_moved else candidate) is None:
        return _NO_CONTROL
    left = compare(baseline, twin)
    if is_moved and left and (again := controls.again(False)):
        for changed in left.beyond(compare(baseline, again))[:1]:
            hazard = of_this_kind(candidate.settings, in_words(changed))
            return replace(check, verdict="different", hazard=hazard, difference=changed)
    ignored = set(controls.ignored_fields)
    if baseline.trains:
        ignored |= random_fields.ignored_by_the_model(left, baseline.losses, twin.losses)
    unchanged = [random_fields.columns_of(one.rows) for one in (baseline, control) if one]
    by_range = set() if check.doubt else random - ignored  # the heads of two shares may differ in range
    if first := random_fields.out_of_line(
        unchanged, random_fields.columns_of(candidate.rows), random, by_range
    ):
        hazard = of_this_kind(candidate.settings, in_words(first))
        return replace(check, verdict="different", hazard=hazard, difference=first)
    unfixed = (random if left.is_partial else left.random_fields) - ignored
    if unknown := random_fields.not_comparable(unfixed, left.unseen - ignored):
        return replace(check, verdict=None, hazard=unknown, compared=0)
    said = []
    if drawn := random - ignored:
        alike = "type, shape and range" if by_range else "type and shape"
        said.append(f"{names_of(drawn)} holds other random draws. Its {alike} are as before.")
    if unused := (random | left.unseen) & ignored:
        said.append(f"{names_of(unused)} could not be compared, and has no effect on the training's loss.")
    return replace(check, verify=check.verify + said, ignored_fields=ignored)


def _nothing_compared(check: DataCheck, candidate: Audit) -> Hazard | None:
    reason = "Nothing that it gave could be compared."
    return None if check.compared else of_this_kind(candidate.settings, reason, Reason.UNCHECKED)


def _uncounted(baseline: Audit, candidate: Audit) -> Hazard | None:
    """A stream that could not be counted must at least be seen to work out shares that leave nothing over."""
    now, sides = splits(baseline), (baseline, candidate)
    if not baseline.is_stream or splits(candidate) == now or all(one.epochs[0].is_whole for one in sides):
        return None
    for steps in (one.share_steps for one in sides if splits(one) > 1):
        if "read the count" not in steps:
            why = "It never asks how many workers there are, so each may deliver a whole epoch."
        elif "rounded down" in steps and "took the remainder" not in steps:
            why = "It rounds each worker's share down, so the rest may be lost."
        else:
            continue
        reason = f"The stream is too long to count. {why}"
        return Hazard(reason, lambda settings: _split_count(settings) != now, Reason.UNCHECKED)
    return None


def moves_the_fetch(old: Settings, new: Settings) -> bool:
    return any(old[name] != new[name] for name in ("executor", "num_workers")) or freezes(old) != freezes(new)


def _seeded_alike(baseline: Audit, candidate: Audit) -> Hazard | None:
    """The audit pins the order, which would hide a script that sets the same seed before each epoch."""

    def repeats(audit: Audit) -> bool:
        seeds = [epoch.began.seeded for epoch in audit.epochs[:2]]
        is_random = audit.epochs[0].began.shuffles or audit.draws
        return bool(is_random and not audit.reseeds and seeds[1:] and seeds[0] == seeds[1] is not None)

    reason = "Each epoch begins from the same seed, so the order and the draws would repeat."
    return of_this_kind(candidate.settings, reason) if repeats(candidate) and not repeats(baseline) else None


def moves_the_seeds(baseline: Audit, candidate: Audit) -> bool:
    """Each new iterator draws a seed from torch's generator, and persistent workers keep their first one.

    Later shuffles and workers' seeds come from that generator too, whichever loader they are for.
    """
    return freezes(baseline.settings) != freezes(candidate.settings)


def _draws_differ(baseline: Audit, candidate: Audit, others_move_the_seeds: bool) -> bool:
    """The audit pins the global generators. A real run does not, and seeds each worker by its number."""
    old, new = baseline.settings, candidate.settings
    moves_workers = any(old[name] != new[name] for name in ("executor", "num_workers"))
    is_random = bool(baseline.draws) or baseline.epochs[0].began.shuffles
    has_other_seeds = others_move_the_seeds or moves_the_seeds(baseline, candidate)
    # Workers ask the sampler ahead of time, so its draws then come before some of the script's.
    changes_the_lead = moves_workers or old.get("prefetch_factor") != new.get("prefetch_factor")
    interleaves = any(batch.draws_interleave for epoch in baseline.epochs for batch in epoch.batches[:1])
    if interleaves and changes_the_lead:
        return True
    return (is_random and has_other_seeds) or (bool(baseline.draws) and moves_workers)


def _duplicates(audit: Audit) -> Duplicates | None:
    streams = [
        [tuple(part.checksum for part in parts_of(sample).values()) for sample in samples]
        for samples in audit.epochs[0].by_worker.values()
    ]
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
    files = {file for epoch in candidate.epochs for file in epoch.inherited_files}
    if not files:
        return None
    is_opened_later = not candidate.epochs[0].inherited_files  # and so read by the loop's process too

    most = 0 if files & candidate.contended_files else 1  # workers that can use it safely

    def shares(settings: Settings) -> bool:
        forks = uses_processes(settings) and settings["start_method"] == "fork"
        return forks and (restarts(settings) if is_opened_later else settings["num_workers"] > most)

    name, was = os.path.basename(min(files)), baseline.settings
    now = was["num_workers"] if shares(was) and any(one.inherited_files for one in baseline.epochs) else 0
    opened = (
        "is opened in the main process between epochs"
        if is_opened_later
        else "is opened before the workers fork"
    )
    hazard = Hazard(
        f"{name} {opened}, so the workers would share one read position and mix up samples. "
        "Open it anew in each worker.",
        lambda settings: shares(settings) and settings["num_workers"] != now,
        remedy=_PERSIST if is_opened_later else {"num_workers": 1} if most else {},
    )
    return hazard if hazard.applies(candidate.settings) else None


def _shared_by_threads(baseline: Audit, candidate: Audit) -> Hazard | None:
    if not _uses_threads(candidate.settings) or _uses_threads(baseline.settings):
        return None
    if files := baseline.kept_files or candidate.kept_files:
        reason = (
            f"Threads would share the read position of {os.path.basename(min(files))} and mix up samples."
        )
    elif baseline.reseeds or candidate.reseeds:
        reason = "The dataset seeds a global random generator as it fetches, and threads would share it."
    elif paths := baseline.overwritten_by_fetching():
        reason = f"Each fetch changes {names_of(paths)}, which threads would share."
    else:
        return None
    return Hazard(reason, _uses_threads)


def _frozen_state(baseline: Audit, candidate: Audit) -> Hazard | None:
    if freezes(candidate.settings) and (paths := candidate.frozen() - baseline.frozen()):
        reason = f"The loop changes {names_of(paths)}, and persistent workers would keep the old value."
        return Hazard(reason, freezes)
    return None


def _generator_copies(audit: Audit, horizon: Horizon) -> Counter[str]:
    """How many times over each of the dataset's own generators would give the same draws."""
    copies: Counter[str] = Counter()
    if not uses_processes(audit.settings):
        return copies
    starts = [
        [{**looks[0].summary["generators"], **looks[0].global_generators} for looks in epoch.looks.values()]
        for epoch in audit.epochs
    ]
    in_main = audit.epochs[0].began.summary["generators"]
    unseeded = set() if audit.reseeds else audit.draws
    for path in audit.changed_by_fetching("generators") | unseeded:
        first = Counter(start.get(path) for start in starts[0])
        first.pop(None, None)
        if not restarts(audit.settings):
            repeats = False
        elif len(starts) > 1:
            repeats = any(start.get(path) in first for start in starts[1])
        else:
            repeats = horizon.may_repeat and in_main.get(path) in first
        copies[path] = max(first.values(), default=1) * (max(2, horizon.epochs) if repeats else 1)
    return copies


def _drawn_in_step(audit: Audit) -> set[str]:
    """Returns the generators that go through the same states in two workers, whatever the data shows."""
    workers = [
        [look.summary["generators"] for look in looks[1:3]] for looks in audit.epochs[0].looks.values()
    ]
    if len(workers) < 2 or min(map(len, workers[:2])) < 2:
        return set()
    (first, later), (other_first, other_later) = workers[:2]
    return {
        path
        for path in first
        if other_first.get(path) == first[path] != later.get(path) == other_later.get(path)
    }


def _copied_generator(baseline: Audit, candidate: Audit, horizon: Horizon) -> Hazard | None:
    before, after = _generator_copies(baseline, horizon), _generator_copies(candidate, horizon)
    worse = {path for path, count in after.items() if count > max(1, before[path])}
    # A generator that is seeded for each sample repeats nothing, and then the data is the same.
    is_same = (difference := compare(baseline, candidate)).compared and not difference
    is_same = is_same and (difference.passes > 1 or splits(candidate) > 1)
    is_same = is_same and OF_LIBRARIES not in baseline.draws | candidate.draws  # or the pins made it so
    if not worse or (is_same and not worse & (candidate.draws | _drawn_in_step(candidate))):
        return None
    reason = f"Each worker would get a copy of the random generator {names_of(worse)}, and repeat its draws."
    return replace(
        of_this_kind(candidate.settings, reason),
        remedy={"num_workers": 1, **_PERSIST} if horizon.may_repeat else {"num_workers": 1},
    )


def _unexplained(
    baseline: Audit, candidate: Audit, difference: Difference, noise: Difference
) -> Hazard | None:
    found = [first for first in difference.beyond(noise) if first.how != "count" or not difference.counts]
    if difference.counts:
        now, then = difference.counts
        spread = max(abs(noise.counts[0] - noise.counts[1]), now**0.5 / 2) if noise.counts else 0
        if abs(now - then) > _COUNT_NOISE * spread:
            reason, count = f"An epoch would have {then:,} samples in place of {now:,}.", splits(candidate)
            if count == splits(baseline):
                return of_this_kind(candidate.settings, reason)
            return Hazard(reason, lambda settings: _split_count(settings) == count)
    if not found:
        return None
    if baseline.settings == candidate.settings or any(
        first.how not in ("values", "shape") for first in found
    ):
        return of_this_kind(candidate.settings, in_words(found[0]))
    return _by_moving_the_fetch(baseline, candidate, found[0])


def _by_moving_the_fetch(baseline: Audit, candidate: Audit, first: FirstDifference) -> Hazard:
    state = baseline.overwritten_by_fetching() | baseline.changed_by_fetching("sizes")
    reason, old, new = in_words(first), baseline.settings, candidate.settings
    if state:
        cause = "a restart of the workers would lose" if restarts(new) else "workers would not share"
        if restarts(old) and not restarts(new):
            cause = "is now reset at each epoch, and would be kept:"
        reason += f" Fetching builds up state that {cause} {names_of(state)}."
    elif baseline.set_by_main:
        reason += f" The loop changes {names_of(baseline.set_by_main)} as it trains."
    return of_this_kind(new, reason)


def _unchecked(baseline: Audit, candidate: Audit, horizon: Horizon) -> list[str]:
    old, new, verify = baseline.settings, candidate.settings, []
    seen = min(sum(not epoch.began.is_played for epoch in audit.epochs) for audit in (baseline, candidate))
    if seen < 2 and horizon.may_repeat:
        state = baseline.overwritten_by_fetching() | baseline.changed_by_fetching("sizes")
        if state and restarts(new) and not restarts(old):
            verify.append(
                f"No second epoch was seen. Verify that {names_of(state)} need not carry over between "
                "epochs: workers start afresh."
            )
    whole = baseline.epochs[0].is_whole and candidate.epochs[0].is_whole
    if baseline.is_stream and not whole and splits(baseline) != splits(candidate):
        verify.append(
            "The stream was too long to read to its end. "
            "Verify that an epoch still has the same number of samples."
        )
    return verify
