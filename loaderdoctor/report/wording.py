"""The sentences that every format shares."""

from loaderdoctor.measure.failures import allow_write
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Baseline, Finding, GuardReport, Location, Recommendation, Result
from loaderdoctor.record.secrets import put_back
from loaderdoctor.record.settings import combine, describe, describe_workers
from loaderdoctor.record.traces import Timeline
from loaderdoctor.record.units import duration, percent, plural, ratio, size
from loaderdoctor.report import proof, real_job, run_parts
from loaderdoctor.report.advice import Step

PARTS = {
    "step": "The step",
    "wait": "Waiting for data",
    "startup": "Starting workers",
    "shutdown": "Stopping workers",
    "fetch": "Preparing data",
}
SAMPLED_PARTS = {"read": "Reading samples", "collate": "Collating", "step": "The step"}
_LEVELS = {
    "kernel": "Writes were diverted in Python, and the kernel refused any others.",
    "python": (
        "Writes were diverted in Python only. Compiled code and other programs could write freely here."
    ),
    "off": "The write guard was off: trials wrote to your files.",
}
_NETWORK_LEVELS = {
    "kernel": "The network guard let through only logins and reads.",
    "python": "Only Python's requests were judged. Compiled code and other programs could send freely.",
    "off": "The network was not guarded.",
}
_MUCH_MORE = 1.5
_OVERLAID = {
    "kernel": "Writes went to an overlay that was thrown away, and the kernel refused any others.",
    "python": "Writes went to an overlay that was thrown away. Outside it, only Python's were diverted.",
}


def headline(result: Result) -> str:
    if result.failure is not None:
        return result.failure.message
    if result.verification is not None:
        return proof.verdict(result.verification)
    if unmeasured := real_job.unmeasured(result):
        return unmeasured
    if result.baseline is None:
        return "Interrupted before anything was measured."
    of_the_run, model = run_parts.costlier_than_the_loop(result), Model.of(result)
    if step := result.baseline.assumed_step:
        said = _of_the_loop(result, result.baseline)
        return f"With a step of {duration(step)}: {said[0].lower()}{said[1:]}"
    if of_the_run is None or model is None:
        return _of_the_loop(result, result.baseline)
    loop = "The training loop" if model.loader.trains else "The loop"
    return f"{of_the_run} {loop} spends {percent(result.baseline.data_share or 0)} of its own on data."


def _of_the_loop(result: Result, baseline: Baseline) -> str:
    model = Model.of(result)
    waits = f"waits for data {percent(baseline.wait_share)} of the time"
    # Where no backward pass shows that it trains, "your loop" could be any of several.
    is_one_of_several = sum(one.traits.has_dataset and one.batches_seen > 0 for one in result.loaders) > 1
    if model and is_one_of_several and not model.loader.trains:
        waits = f"over {model.loader.name} {waits}"
    if model and model.verdict == "inconclusive" and not model.has_too_few_batches:
        return f"Not sure: the wait never became steady. On average, your loop {waits}."
    if result.verdict == "inconclusive":
        return (
            f"Not sure: only {plural(baseline.batches_seen, result.unit)} ran. In those, your loop {waits}."
        )
    if model and baseline.environment and model.waits_for_simulators:
        return f"Your loop waits for its simulators {percent(baseline.environment.share)} of the time."
    if model and model.prepares_slowly:
        prepares = (
            f"{percent(baseline.preparation_share)} preparing it and {percent(baseline.wait_share)} waiting"
        )
        how = f": {prepares}" if baseline.wait_share >= 0.01 else ", which it prepares itself"
        return f"Your loop spends {percent(baseline.data_share or 0)} of its time on data{how}."
    if model and not model.loader.traits.has_batches:
        return f"The step is the limit, not loading: {_little_preparing(baseline)}."
    if result.verdict == "compute-bound" and baseline.wait_share >= 0.05 and not baseline.workers:
        return f"The step is the limit. Your loop {waits}, for batches that are too quick to hand to workers."
    if result.verdict == "compute-bound" and baseline.wait_share >= 0.05:
        return (
            "The step is the limit, and the workers keep up. "
            f"Taking their batches costs {percent(baseline.wait_share)}."
        )
    if result.verdict == "compute-bound":
        return f"The step is the limit, not loading: your loop {waits}."
    if baseline.wait_share < 0.05:
        share = f", for about {percent(model.step_slowdown)} of the time" if model else ""
        return f"Loading takes CPUs that your step could use{share}. The loop itself {waits}."
    if baseline.epoch.startup > baseline.epoch.wait + baseline.epoch.shutdown:
        return f"Your loop {waits}, mostly while workers start."
    return f"Your loop {waits}."


def _little_preparing(baseline: Baseline) -> str:
    if not baseline.preparation:
        return "your loop waits for no loader, and was not seen preparing data"
    source = baseline.preparation[0].called_at.source
    return f"your loop spends {percent(baseline.preparation_share)} of its time on data, mostly at `{source}`"


def ceiling(result: Result) -> str | None:
    baseline = result.baseline
    if (
        baseline is None
        or result.from_outside
        or result.verification
        or result.verdict != "input-bound"
        or baseline.wait_share + baseline.preparation_share < 0.05
        or run_parts.costlier_than_the_loop(result)
    ):
        return None
    model = Model.of(result)
    rest = model.seconds_if_free if model else baseline.step_seconds
    if rest <= 0:
        return None
    gain = baseline.seconds_per_batch / rest
    if result.recommendation and result.recommendation.speedup > gain:
        return None  # the step itself got faster
    return f"If loading were free, it would run {ratio(gain)}x faster: {duration(rest)} a {result.unit}."


def how_sure(result: Result) -> str | None:
    return real_job.how_it_was_seen(result) or run_parts.sureness(result)


def where_workers_are_set(result: Result) -> str | None:
    loader = result.tuned_loader
    if loader is None or loader.workers_flag is None or result.recommendation:
        return None
    return f"The loop has {describe_workers(loader.settings)}, set by {loader.workers_flag}."


def main_findings(result: Result) -> list[Finding]:
    """Those that an answer opens with."""
    return [] if result.verification else [one for one in result.findings if one.severity != "note"]


def could_gain_much_more(result: Result, finding: Finding) -> bool:
    """Whether an edit by hand could leave the advised settings far behind."""
    advice = result.recommendation
    if advice is None or advice.cures or finding.is_measured or not finding.saves_share:
        return False
    return (1 - finding.saves_share) * advice.speedup * _MUCH_MORE < 1


def lead_in(finding: Finding) -> str:
    """A danger such as a leak comes first, and yet is not why the loop waits."""
    return "Wrong" if finding.severity == "error" else "Why" if finding.saves_share else "Beware"


def timelines(result: Result) -> list[tuple[str, Timeline]]:
    found: dict[str, Baseline | Recommendation | None] = {
        "As it is": result.baseline,
        "With the change": result.recommendation,
    }
    return [
        (title, owner.timeline)
        for title, owner in found.items()
        if owner and owner.timeline and owner.timeline.seconds > 0
    ]


def excerpt(finding: Finding) -> list[tuple[int, str]]:
    """Numbered lines."""
    if finding.excerpt:
        return list(enumerate(finding.excerpt.lines, finding.excerpt.first_line))
    return (
        [(finding.location.line, finding.location.source)]
        if finding.location and finding.location.source
        else []
    )


def labels(finding: Finding) -> list[str]:
    """What stands under a finding's summary."""
    whose = "that" if finding.loop_key else "the"
    saves = f"about {percent(finding.saves_share)} of {whose} loop's time" if finding.saves_share else ""
    cause = f"follows from {finding.follows_from}" if finding.follows_from else ""
    return list(filter(None, [finding.severity, finding.id, str(finding.location or ""), cause or saves]))


def measured_on(result: Result) -> str | None:
    baseline, loader = result.baseline, result.tuned_loader
    if baseline is None or loader is None or result.from_outside or result.history:
        return None
    clock = "CUDA events" if baseline.clock == "cuda" else "the host clock"
    batches = (
        f"Batches arrive on {', '.join(baseline.batch_devices)}"
        if baseline.batch_devices
        else "Batches hold no tensors"
    )
    step = (
        f"the step runs on {', '.join(baseline.step_devices)}"
        if baseline.step_devices
        else "the step's device is not known, as it has no backward pass"
    )
    count = max(baseline.ranks, len(baseline.per_rank))
    ranks = f", the slowest of {count} ranks" if count > 1 else ""
    where = f" at {loader.iterated_at}" if loader.iterated_at else ""
    return (
        f"{loader.dataset}{where}{ranks}: {duration(baseline.seconds_per_batch)} a {loader.unit}, by "
        f"{clock}. "
        + (f"{batches}; {step}." if loader.traits.has_batches else f"{step[0].upper()}{step[1:]}.")
    )


def projection(baseline: Baseline, unit: str) -> str:
    horizon = baseline.horizon
    if unit not in ("batch", "step", "task"):
        return ""
    if unit == "step":
        return f"The run is taken to have {plural(horizon.batches, unit)}."
    if unit == "task":
        tasks = plural(horizon.batches, unit) + ("" if horizon.batches_known else " (assumed)")
        return f"Times include the pool's start-up, spread over {tasks}."
    epochs = plural(horizon.epochs, "epoch") + ("" if horizon.epochs_known else " (assumed; set --epochs)")
    batches = plural(horizon.batches, "batch") + ("" if horizon.batches_known else " (assumed)")
    return f"Times include worker start-up, over {epochs} of {batches}."


def _for_the_run(result: Result, gain: float | None) -> str:
    """Only a run of a known length is given in minutes."""
    baseline = result.baseline
    if not gain:
        return ""
    is_known = baseline and baseline.horizon.batches_known and baseline.horizon.epochs_known
    seconds = baseline.run_seconds if baseline and is_known else None
    times = f", from {duration(seconds)} to {duration(seconds / gain)}" if seconds else ""
    return f" The whole run: about {ratio(gain)}x{times}."


def promise(result: Result, in_full: bool = True) -> str:
    advice = result.recommendation
    assert advice is not None

    def measured(one: Recommendation) -> str:
        return f"{ratio(one.speedup)}x faster ({ratio(one.interval[0])} to {ratio(one.interval[1])})"

    others = [
        f"the loop over {model.loader.name} {measured(other.recommendation)}"
        for model, other in Model.of_others(result)
        if other.recommendation and not model.loader.trains
    ]
    own = [f"{'training ' * bool(others)}{measured(advice)}"] if advice.speedup != 1 or not others else []
    others = others if in_full or not own else []
    run = _for_the_run(result, advice.run_speedup)
    data = proof.about_the_data(advice.data, advice.compared)
    if result.baseline and result.baseline.assumed_step:
        run += f" That is for a step of {duration(result.baseline.assumed_step)}."
    if advice.memory_saved:
        low, high = map(ratio, advice.interval)
        speed = (
            own if advice.interval[0] > 1 else [f"{ratio(advice.speedup)} times the speed ({low} to {high})"]
        )
        own, run = [f"{size(advice.memory_saved)} less memory in the workers", *speed], ""
    if in_full and (advice.settings_speedup or 0) > 1:
        is_checked = any(row.data and not row.cures and row.status == "ok" for row in result.trials)
        unchecked = "" if is_checked else ", with their data unchecked"
        run += f" Settings alone reach {ratio(advice.settings_speedup or 1)}x{unchecked}."
    return f"Measured {' and '.join([*own, *others])}, {data}.{run}"


def compared(result: Result) -> str:
    return proof.how_much(result.recommendation.compared) if result.recommendation else ""


def no_advice(result: Result) -> tuple[str, list[str], list[Step]] | None:
    """A title, paragraphs and steps, in the place of a change to make."""
    if found := result.verification:
        return found.edit, proof.details(found), []
    best, loader = result.unconfirmed, result.tuned_loader
    if best is None or loader is None:
        because = result.no_recommendation_because
        return ("No setting to change", [because], []) if because else None
    unproved = "" if best.is_rehearsed else " Its data was not checked, so it may be unsafe."
    said = (
        f"The budget ran out. The best so far was {describe(combine(loader.settings, best.settings))}: "
        f"{ratio(best.speedup)}x faster in its first trial.{unproved}"
    )
    command = best.resume_command
    resume = [Step(f"To prove it and get the fix{put_back(command)}:", command, "sh")] if command else []
    return "Unconfirmed", [said], resume


def fix_label(result: Result, finding: Finding) -> str:
    """An error is about the data, and its fix promises no speed."""
    return "Fix:" if finding.is_measured or finding.severity == "error" else "Fix (not measured):"


def gain(advice: Recommendation) -> str:
    """For a headline."""
    if advice.loaders and advice.run_speedup and advice.run_speedup > advice.speedup:
        return f"The whole run can be about {ratio(advice.run_speedup)}x faster."
    if advice.memory_saved and advice.interval[0] <= 1:
        return f"Its workers can do with {size(advice.memory_saved)} less memory."
    return f"It can run {ratio(advice.speedup)}x faster."


def interval_method(recommendation: Recommendation) -> str:
    live = recommendation.live_pairs
    where = ""
    if live:
        where = ", in one process" if live == recommendation.pairs else f", {live} of them in one process"
    return (
        f"The interval is 95%, from {recommendation.pairs} pairs of trials on this machine{where}. "
        "It covers the noise between trials, and only the loop over this loader."
    )


def guard_level(guard: GuardReport) -> str:
    level = _LEVELS[guard.level]
    if guard.overlaid and not guard.no_overlay_because:
        level = _OVERLAID[guard.level]
    elif guard.no_overlay_because and guard.level != "off":
        level += f" There was no overlay, because {guard.no_overlay_because}."
    parts = [level, _NETWORK_LEVELS[guard.network]]
    if guard.allowed_hosts and guard.network != "off":
        parts.append(f"Trials could send anything to {', '.join(guard.allowed_hosts)}.")
    if guard.trackers_off:
        parts.append(f"These trackers were switched off: {', '.join(guard.trackers_off)}.")
    return " ".join(parts)


def guard_advice(guard: GuardReport, may_keep: bool) -> list[str]:
    lines = [
        f"The write guard refused a write to {path}. To let trials write there: {allow_write(path)}"
        for path in guard.refused[:3]
    ]
    lines += [
        f"The write guard diverted a write to {path}, which a program that the script ran could not see. "
        f"To let trials write there: {allow_write(path)}"
        for path in guard.unseen[:3]
    ]
    if guard.held_back:
        more = f", and {len(guard.held_back) - 3} more" if len(guard.held_back) > 3 else ""
        lines.append(f"Held back, and never sent: {', '.join(guard.held_back[:3])}{more}.")
    return lines + [
        f"Trials made {path}, and it was thrown away. "
        f"If that is a download or a cache, keep it: {allow_write(path)}"
        for path in guard.suggest_allow[:3]
        if may_keep
    ]


def notes(result: Result) -> list[str]:
    resumable = " Add --resume, with the same --out, to go on." * (result.kind not in ("verify", "attach"))
    unfinished = [] if result.finished else ["This run was interrupted." + resumable]
    is_told = result.failure is not None and result.failure.allow_write is not None
    may_keep = not (result.verification or result.check)  # or the other version would write there too
    return [
        *unfinished,
        *result.notes,
        *(guard_advice(result.guard, may_keep) if result.guard and not is_told else []),
    ]


def stack(frames: list[Location]) -> str:
    return "\n".join(f"{frame}  {frame.source}" for frame in frames)


def provenance(result: Result) -> str:
    versions = {"loaderdoctor": result.loaderdoctor_version, "Python": result.python, "torch": result.torch}
    used = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    if result.from_outside:
        return f"Process {result.from_outside.pid}, on {result.created}, with {used}."
    return (
        f"{plural(result.script_starts, 'start')} of the script in {duration(result.seconds)}, "
        f"on {result.created}, with {used}."
    )


def why_no_patch(result: Result) -> str:
    reason = result.recommendation.no_patch_because if result.recommendation else None
    return f"There is no patch. {reason}" if reason else ""


def about_the_run(result: Result) -> list[str]:
    lines = [why_no_patch(result), guard_level(result.guard) if result.guard else ""]
    return [*filter(None, lines), provenance(result)]
