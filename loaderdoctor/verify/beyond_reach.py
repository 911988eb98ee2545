"""Dangers that no short run would meet, from the source and from what piles up."""

import os
import re
from typing import get_args

from loaderdoctor.probe.protocol.parts import OutsideUse, Section, Site
from loaderdoctor.record.result import Horizon, Machine, Reason
from loaderdoctor.record.settings import Settings, uses_processes
from loaderdoctor.record.units import plural, size
from loaderdoctor.verify.audits import Audit
from loaderdoctor.verify.hazard import Hazard, freezes, names_of

_MOST_MAPPINGS = 65_000  # Linux's usual limit. Each kept tensor takes one.
_USABLE = 0.9


def _line(site: Site) -> str:
    if not site["file"]:
        return "A callback that is made of a library's code"
    return f"{os.path.basename(site['file'])}:{site['line']} (`{site['source']}`)"


def in_the_source(baseline: Audit, candidate: Audit) -> list[Hazard]:
    """In the changed script's, since an edit may cure them."""
    found = [
        _hazard_of(use, baseline) for use in candidate.uses if use["use"].startswith(("writes", "reads"))
    ]
    if candidate.source_doubt:
        reason = f"{candidate.source_doubt}, so it is not known whether the script changes its data later."
        found.append(
            Hazard(reason, lambda other: _fetches_elsewhere(baseline.settings, other), Reason.UNCHECKED)
        )
    return list(filter(None, found))


def frozen_by_an_edit(before: Audit, after: Audit) -> str | None:
    """Returns why a later change of the data may no longer take effect, if there is such a reason."""
    old, new = ([use for use in one.uses if use["use"] not in ("reads", "counts")] for one in (before, after))
    if doubt := before.source_doubt or after.source_doubt:
        return f"{doubt}, so it is not known whether the script changes its data later."
    for use in new:
        if use["use"] == "outdates" and not any(
            one["use"] == "outdates" and _are_alike(one, use) for one in old
        ):
            return (
                f"{_line(use['site'])} changes {use['name']} later. With the edit, a fetch keeps a result "
                "for later ones after it has read that, so they may get a stale one."
            )
    for use in old:
        if not any(_are_alike(use, one) for one in new):
            return (
                f"{_line(use['site'])} changes {use['name']} later, and loading depends on it. "
                "With the edit, that change no longer reaches the loader."
            )
    return None


def _are_alike(use: OutsideUse, other: OutsideUse) -> bool:
    return use["name"] == other["name"] or use["site"]["source"] == other["site"]["source"]


def counted_by_fetches(baseline: Audit, candidate: Audit) -> Hazard | None:
    """What a fetch does from its 5,000th call on comes at another time if each worker counts for itself."""
    now = baseline.settings
    for use in (one for one in candidate.uses if one["use"] == "counts"):
        hazard = Hazard(
            f"{_line(use['site'])} counts the fetches, and loading depends on {use['name']}. "
            "Each worker counts for itself, from the time that it starts.",
            lambda other: other["num_workers"] != now["num_workers"] or _fetches_elsewhere(now, other),
        )
        return hazard if hazard.applies(candidate.settings) else None
    return None


def _hazard_of(use: OutsideUse, baseline: Audit) -> Hazard | None:
    now, line, name = baseline.settings, _line(use["site"]), use["name"]
    if use["use"] == "writes in a pass":
        effect = (
            "Workers would never see that, and threads only some batches late."
            if now["executor"] == "inline"
            else "Another kind of worker would see that at another time."
        )
        return Hazard(
            f"{line} changes {name} during an epoch, and loading depends on it. {effect}",
            lambda other: _fetches_elsewhere(now, other),
        )
    if use["use"] == "writes between passes":
        effect = "only persistent workers miss that" if freezes(now) else "persistent workers would miss that"
        return Hazard(
            f"{line} changes {name} between epochs, and {effect}.",
            lambda other: freezes(other) != freezes(now),
        )
    built = baseline.overwritten_by_fetching() | baseline.changed_by_fetching("sizes")
    if uses_processes(now) or not any(
        re.search(rf"(^|\.){re.escape(name)}($|[.\[])", path) for path in built
    ):
        return None
    reason = f"{line} reads {name}, which fetching changes. Workers would change only their own copies."
    return Hazard(reason, uses_processes)


def changed_late(baseline: Audit, candidate: Audit) -> Hazard | None:
    """By a line that the search did not find: the first run saw it, and the short passes did not."""
    now, sections = baseline.settings, get_args(Section)
    known = baseline.set_by_main.union(*(baseline.changed_by_fetching(section) for section in sections))
    values = baseline.epochs[0].began.summary["values"]
    paths = {path for path in baseline.read(baseline.changed_in_first_run) - known if path in values}
    is_explained = any(use["use"].startswith("writes") for use in baseline.uses)
    if not paths or is_explained or len(baseline.epochs) < 2 or baseline.epochs[1].began.is_played:
        return None
    return _seen_at_another_time(f"{names_of(paths)} changed late in the first run's epoch", now, candidate)


def changed_in_a_trial(baseline: Audit, candidate: Audit) -> Hazard | None:
    """The trials share one process, so together they go far deeper into training than a rehearsal."""
    now, paths = baseline.settings, baseline.read(baseline.changed_in_trials)
    change = f"The loop changed {names_of(paths)} during an epoch of the trials"
    return _seen_at_another_time(change, now, candidate) if paths else None


def _seen_at_another_time(change: str, now: Settings, candidate: Audit) -> Hazard | None:
    hazard = Hazard(
        f"{change}, and loading depends on it. Another kind of worker would not see that at the same time.",
        lambda other: _fetches_elsewhere(now, other),
    )
    return hazard if hazard.applies(candidate.settings) else None


def carries_on(baseline: Audit, candidate: Audit) -> Hazard | None:
    """A stream that keeps its place. What workers have read ahead is lost when the loop leaves a pass."""
    if not (baseline.is_stream and baseline.epochs[1:]) or baseline.draws:
        return None
    place, now = baseline.carried_over(), baseline.settings
    first, second = baseline.epochs[:2]
    starts = [[batch.fields for batch in epoch.batches[:1]] for epoch in (first, second)]
    if not place or starts[0] == starts[1] or (first.ended and not first.ended.is_cut):
        return None
    hazard = Hazard(
        f"The stream keeps its place in {names_of(place)} from one epoch to the next. "
        "Workers would start over, or skip what they had read ahead.",
        lambda other: (
            any(other[name] != now[name] for name in ("num_workers", "prefetch_factor"))
            or freezes(other) != freezes(now)
        ),
    )
    return hazard if hazard.applies(candidate.settings) else None


def _fetches_elsewhere(now: Settings, other: Settings) -> bool:
    return bool(other["executor"] != now["executor"]) or freezes(other) != freezes(now)


def kept_batches(baseline: Audit, candidate: Audit, machine: Machine, horizon: Horizon) -> Hazard | None:
    if baseline.kept or not candidate.kept:
        return None
    kept, first = candidate.kept[-1], candidate.epochs[0]
    batches = first.length or (len(first.batches) if first.is_whole and not candidate.is_stream else None)
    batches = batches or (horizon.batches if horizon.batches_known else None)
    if kept.outlives_pass:
        batches = batches * horizon.epochs if batches and horizon.epochs_known else None
    files = min(machine.open_files_limit or _MOST_MAPPINGS, _MOST_MAPPINGS)
    limits = [(files / kept.descriptors, f"open files (the limit is {files:,})")] if kept.descriptors else []
    limits += (
        [(machine.shm_free / kept.size, f"shared memory ({size(machine.shm_free)})")]
        if machine.shm_free
        else []
    )
    steps, resource = min(limits, default=(0, ""))
    if not limits or (batches is not None and batches < _USABLE * steps - 50):
        return None

    who = _line(kept.site) if kept.site else "The loop"
    return Hazard(
        f"{who} keeps batches. From workers, they would use up the {resource} after about "
        f"{plural(int(steps), 'batch')}. Keep tensor.clone() in place of a batch's own tensor.",
        uses_processes,
        Reason.BREAKS_THE_RUN,
    )
