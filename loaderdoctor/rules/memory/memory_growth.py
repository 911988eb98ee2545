import re

from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.piling import Keeper, MemoryGrowth
from loaderdoctor.record.result import Failure, Finding, Result, Severity, Trial
from loaderdoctor.record.units import duration, percent, plural, size
from loaderdoctor.rules.memory import replayed_batches
from loaderdoctor.rules.rule import ANY_STEP, FailureRule, Rule

EXPLANATION = """The loop's process keeps batches, outputs or autograd graphs, and grows at each step.

Memory is read as the steps go on, on the GPU too, and the script's variables are counted a few times to
find the one that grows. The usual causes are a sum or a list of losses that are not detached, a recurrent
state that is carried over, outputs that are collected, and a cache with no limit. Growth that levels off
does not count, nor does a buffer that the source limits. Growth that no variable accounts for is a warning
only if memory would run out. In workers, only the dataset's caches are followed."""
# Graphs and views are kept by mistake, and data perhaps on purpose.
_BY_MISTAKE, _ON_PURPOSE, _FOR_A_CACHE = 100e6, 500e6, 2e9
_OF_THE_ROOM = 0.25
_SEEN_IF_UNEXPLAINED = 200e6
_MOSTLY = 0.5
_OF_THE_USE = 0.1  # below which the growth is not why memory ran out
_RAN_OUT = re.compile(r"MemoryError|out of memory|(can't|[Cc]annot) allocate memory|memory ran out")
_FEWEST_READINGS, _MANY_FILES = 4, 130  # More files than any usual limit of a cache.
_A_DAY = 86_400
_OPEN_ENDED = 5  # times the steps that are known
_FIND_THE_KEEPER = (
    "Look for a list, a sum or a cache that the loop adds to. `loaderdoctor profile` names the variable, "
    "with --skip-steps if the growth begins late."
)


def check(model: Model, trials: list[Trial]) -> Finding | None:
    found = model.baseline.inside.over_time.memory
    if found is None:
        return None
    keeper, total = found.keeper, found.per_step * found.steps_ahead
    room = found.room if found.on_device else model.machine.memory_available // model.baseline.ranks
    to_limit = max(0, round((room - found.used) / found.per_step)) if room else None
    runs_out = to_limit is not None and found.steps_seen + to_limit <= found.steps_ahead
    if keeper is None:
        if found.per_step * found.steps_seen < _SEEN_IF_UNEXPLAINED:
            return None
        # A real run's length is not known, and its growth was seen for longer than a trial's.
        is_near = not found.was_traced and to_limit is not None and to_limit * model.period < _A_DAY
        is_serious = runs_out or is_near
    else:
        may_reach = total * (1 if found.is_length_known or not _is_a_mistake(keeper) else _OPEN_ENDED)
        is_serious = runs_out or may_reach >= min(_bearable(keeper), _OF_THE_ROOM * (room or float("inf")))
        if not is_serious and total < _BY_MISTAKE and not _is_a_mistake(keeper):
            return None
    finding = _finding(
        found, "warning" if is_serious else "note", _detail(found, to_limit, runs_out), to_limit
    )
    replay = replayed_batches.check(model, trials)
    if replay and replay.severity == "warning" and replay.location == finding.location:
        finding.severity, finding.follows_from = "note", replay.id
    return finding


def check_workers(model: Model, trials: list[Trial]) -> Finding | None:
    if finding := keeps_files_open(model):
        return finding
    loader, inside = model.loader, model.baseline.inside
    cache = max(inside.filled, key=lambda one: one.size, default=None)
    if cache is None or not cache.size or loader.stream or not loader.samples:
        return None
    fetched = cache.fetches * (loader.batch_size or 1)
    # Samples that found their entry there already show how many keys there are.
    hits = fetched - cache.entries
    keys = min(loader.samples, max(cache.entries, fetched**2 / (2 * hits))) if hits > 0 else loader.samples
    each_gets_all = model.settings["persistent_workers"] and inside.order.shuffled_by is not None
    copies = model.settings["num_workers"] if each_gets_all else 1
    total, free = keys * cache.size / cache.entries * copies, model.machine.memory_available
    if hits > fetched / 2 or total < min(_FOR_A_CACHE, _OF_THE_ROOM * (free or float("inf"))):
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"The workers' memory grows: {cache.path} keeps what each of them loads",
        detail=f"One worker's copy held {size(cache.size)} after {plural(cache.fetches, 'batch')}. With no "
        f"limit, the copies come to as much as {size(total)}, and {size(free)} was free.",
        fix=_cure(Keeper(path=cache.path, kind="cache", entries=cache.entries)),
        location=loader.fetched_at or loader.created_at,
        evidence={"projected_bytes": total, "kept_in": cache.path, "kept": "cache", "in_workers": True},
    )


def keeps_files_open(model: Model) -> Finding | None:
    """A decoder's memory is its library's, so no count of the cache shows it. The worker's own figures do."""
    cache = max(model.baseline.inside.filled, key=lambda one: one.entries, default=None)
    readings = next((one.over_time for one in model.baseline.workers), [])
    if cache is None or len(readings) < _FEWEST_READINGS:
        return None
    (_, memory, files), (_, _, lately), (seconds, last_memory, last_files) = readings[1], *readings[-2:]
    if last_files - files < _MANY_FILES or last_files <= lately:
        return None
    return Finding(
        id=RULE.id,
        severity="warning",
        summary=f"The workers' memory grows: {cache.path} keeps what each of them opens",
        detail=f"After {duration(seconds)}, one worker held {last_files:,} open files and "
        f"{size(last_memory)}, up from {files:,} and {size(memory)}. It was still opening more.",
        fix=f"Give {cache.path} a limit, and close what leaves it.",
        location=model.loader.fetched_at or model.loader.created_at,
        evidence={"kept_in": cache.path, "kept": "open files", "open_files": last_files, "in_workers": True},
    )


def check_crash(failure: Failure, result: Result) -> Finding | None:
    found = failure.growth
    ran_out = failure.ran_out_of == "memory" or _RAN_OUT.search(f"{failure.message} {failure.output}")
    if found is None or not ran_out or found.per_step * found.steps_seen < _OF_THE_USE * found.used:
        return None
    detail = f"Memory ran out after about {plural(found.steps_seen, 'step')}, with {size(found.used)} in use."
    return _finding(found, "error", detail, 0)


def _finding(found: MemoryGrowth, severity: Severity, detail: str, to_limit: int | None) -> Finding:
    keeper = found.keeper
    return Finding(
        id=RULE.id,
        severity=severity,
        summary=f"{'GPU memory' if found.on_device else 'Memory'} grows by {size(found.per_step)} a step"
        + ("" if found.rank is None else f" in rank {found.rank}")
        + (f": {keeper.path} {_deed(keeper)}" if keeper else ""),
        detail=detail,
        fix=_cure(keeper) if found.was_traced else _FIND_THE_KEEPER,
        location=(keeper and keeper.location) or found.location,
        evidence={
            "bytes_per_step": found.per_step,
            "steps_seen": found.steps_seen,
            "steps_to_limit": to_limit,
            "projected_bytes": found.per_step * found.steps_ahead,
            "kept_in": keeper and keeper.path,
            "kept": keeper and keeper.kind,
            "line": keeper and keeper.location and keeper.location.source,
            "on_device": found.on_device,
        },
    )


def _is_a_mistake(keeper: Keeper) -> bool:
    return keeper.kind in ("graph", "graphs") or keeper.viewed_share >= _MOSTLY


def _bearable(keeper: Keeper) -> float:
    is_a_cache = keeper.kind == "cache" or (keeper.kind == "batches" and keeper.path != "itertools.cycle")
    return _BY_MISTAKE if _is_a_mistake(keeper) else _FOR_A_CACHE if is_a_cache else _ON_PURPOSE


def _deed(keeper: Keeper) -> str:
    if keeper.kind in ("graph", "graphs"):
        return "keeps the autograd graph of every step"
    return "keeps every batch" if keeper.kind == "batches" else "keeps growing"


def _detail(found: MemoryGrowth, to_limit: int | None, runs_out: bool) -> str:
    span = "a pass" if found.ends_with_the_pass else "the run" if found.is_length_known else ""
    steps = plural(found.steps_ahead, "step")
    seen = "was watched" if found.was_traced else "grew"
    text = (
        f"It {seen} for {plural(found.steps_seen, 'step')}. At that pace it comes to "
        f"{size(found.per_step * found.steps_ahead)} in {f'the {steps} of {span}' if span else steps}"
    )
    if to_limit is None:
        return f"{text}."
    return f"{text}, and memory {'runs' if runs_out else 'would run'} out after {to_limit:,} more."


def _cure(keeper: Keeper | None) -> str:
    if keeper is None:
        return (
            "No variable that was counted accounts for it, so it may be a library's, or may yet level off. A "
            "memory profiler such as memray shows what holds it."
        )
    source = keeper.location.source if keeper.location else ""
    if keeper.kind == "graph" and not any(sign in source for sign in ("+", ".update(", ".add(")):
        return f"Detach {keeper.path} before the next step uses it, and drop any retain_graph=True."
    if keeper.kind in ("graph", "graphs"):
        return (
            "Keep value.detach() or value.item(), and not the tensor itself. Evaluate under torch.no_grad()."
        )
    if keeper.viewed_share >= _MOSTLY:
        return (
            f"Keep a copy, by .clone() or .copy(). Each entry is a view of a larger array, whose other parts "
            f"are {percent(keeper.viewed_share)} of that memory."
        )
    if keeper.path == "itertools.cycle":
        return replayed_batches.CURE_FOR_CYCLE
    if keeper.kind == "cache":
        return f"Give {keeper.path} a limit, as lru_cache(maxsize=...) does, or keep it in a mapped file."
    return (
        f"Keep only the figures that you need from each step, or give {keeper.path} a limit, as "
        "deque(maxlen=...) does. What must all be kept can go to a file."
    )


RULE = Rule("memory-growth", EXPLANATION, check, ANY_STEP, about_speed=False)
WORKER_RULE = Rule(RULE.id, EXPLANATION, check_workers, about_speed=False)
CRASH_RULE = FailureRule(RULE.id, EXPLANATION, check_crash)
