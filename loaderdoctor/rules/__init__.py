"""Findings. Each file holds one: its explanation, its check and its fix."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pkgutil import resolve_name

from loaderdoctor.config.budgets import nearest
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.measure.faults import contained
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, OtherLoop, Result, Trial
from loaderdoctor.record.settings import Settings
from loaderdoctor.rules.agreement import Answer, agree, agree_with_cures
from loaderdoctor.rules.rule import FailureRule, ResultRule, Rule

# Causes stand before their symptoms, which settles the order of findings that would save the same time.
_IN_ORDER = [
    "data.fork_shared_handle:CRASH_RULE",
    "memory.shm_exhaustion:CRASH_RULE",
    "memory.fd_exhaustion:CRASH_RULE",
    "memory.memory_growth:CRASH_RULE",
    "data.unpicklable:CRASH_RULE",
    "workers.uneven_ranks:FAILURE_RULE",
    "workers.worker_hang:RULE",
    "workers.loop_hang:RULE",
    "data.mismatched_samples:RULE",
    "data.mutated_samples:RULE",
    "workers.worker_crash:RULE",
    "data.fork_shared_handle:RULE",
    "data.duplicate_samples:RULE",
    "workers.uneven_ranks:RULE",
    "data.narrow_sampler:RULE",
    "data.lost_augmentation:RULE",
    "data.unpaired_draws:RULE",
    "data.stale_shuffle:RULE",
    "data.stale_dataset:RULE",
    "data.stale_files:RULE",
    "data.shifted_indices:RULE",
    "data.repeated_randomness:RULE",
    "memory.replayed_batches:RULE",
    "workers.iterator_per_step:RULE",
    "memory.leaked_workers:RULE",
    "memory.loaded_per_worker:RULE",
    "memory.memory_growth:RULE",
    "memory.memory_growth:WORKER_RULE",
    "fetch.slows_over_time:RULE",
    "step.inline_preparation:RULE",
    "step.slow_environment:RULE",
    "step.loop_stall:RULE",
    "cpus.affinity_cap:RULE",
    "cpus.cpu_quota:RULE",
    "cpus.thread_oversubscription:RULE",
    "data.large_dataset_pickle:RULE",
    "pools.resent_argument:RULE",
    "pools.executor_overhead:RULE",
    "pools.gil_bound:RULE",
    "workers.rank_imbalance:RULE",
    "fetch.slow_sampler:RULE",
    "fetch.slow_first_batch:RULE",
    "memory.lost_cache:RULE",
    "workers.idle_workers:RULE",
    "fetch.per_sample_overhead:RULE",
    "fetch.unused_field:RULE",
    "fetch.discarded_work:RULE",
    "fetch.gc_pauses:RULE",
    "fetch.padding_waste:RULE",
    "fetch.oversized_batch:RULE",
    "fetch.batch_transfer:RULE",
    "fetch.stragglers:RULE",
    "fetch.slow_collate:RULE",
    "fetch.slow_sample_code:RULE",
    "data.io_wait:RULE",
    "gpu.host_sync:RULE",
    "gpu.pageable_transfer:RULE",
    "workers.too_few_workers:RULE",
    "workers.too_many_workers:RULE",
    "workers.worker_restart:RULE",
    "memory.oversized_store:RULE",
    "memory.copy_on_read:RULE",
    "memory.shm_exhaustion:RULE",
    "memory.fd_exhaustion:RULE",
    "data.unpicklable:RULE",
    "memory.growth_from_outside:MEMORY_RULE",
    "memory.growth_from_outside:COPY_RULE",
    "memory.growth_from_outside:DESCRIPTOR_RULE",
]
RULES: list[Rule | FailureRule | ResultRule] = [resolve_name(f"{__name__}.{name}") for name in _IN_ORDER]
EXPLANATIONS = dict(sorted((rule.id, rule.explanation) for rule in RULES))
_OF_THE_STEP = ("inline-preparation", "loop-stall", "slow-environment")  # which two zipped loaders share
# These spoil or end a run.
_BEFORE_SPEED = (
    "replayed-batches",
    "leaked-workers",
    "memory-growth",
    "fd-exhaustion",
    "shm-exhaustion",
    "copy-on-read",
    "loaded-per-worker",
    "oversized-store",
)
_OF_THE_CPUS = ("affinity-cap", "cpu-quota", "thread-oversubscription")
_SEVERITIES = ("error", "warning", "note")
Guard = Callable[[Rule | FailureRule | ResultRule], contextlib.AbstractContextManager[None]]


def check_ids(ids: list[str]) -> None:
    for name in ids:
        if name not in EXPLANATIONS:
            raise UsageError(
                f"There is no finding {name[:100]!r}. The nearest is {nearest(name, EXPLANATIONS)}. "
                "`loaderdoctor explain` lists them all."
            )


def find(result: Result, always: Collection[str] = ()) -> list[Finding]:
    """Gives every finding, or raises: a gate must not pass what a broken rule did not see.

    Those in `always` are kept even where the step hides their cost.
    """
    if faults := _failed_analyses(result):
        raise OwnFault(faults[0])
    return _find(result, always, lambda _: contextlib.nullcontext())


def add_findings(result: Result) -> list[Rule | FailureRule | ResultRule]:
    """Fills in the findings of an answer. A rule that fails becomes a note, and is returned."""
    failed = []

    @contextlib.contextmanager
    def guard(rule: Rule | FailureRule | ResultRule) -> Iterator[None]:
        with contained(result.notes, f"the check for {rule.id}"):
            try:
                yield
            except Exception:
                failed.append(rule)
                raise

    result.findings = _find(result, (), guard)
    result.notes += [note for note in _failed_analyses(result) if note not in result.notes]
    return failed


def _failed_analyses(result: Result) -> list[str]:
    baselines = filter(None, [result.baseline, *(other.baseline for other in result.others)])
    return list(dict.fromkeys(note for baseline in baselines for note in baseline.inside.faults))


def _find(result: Result, always: Collection[str], guard: Guard) -> list[Finding]:
    findings, failure = [], result.failure
    for rule in RULES:
        with guard(rule):
            if isinstance(rule, FailureRule) and failure and (finding := rule.check(failure, result)):
                findings.append((finding, 1.0))
            if isinstance(rule, ResultRule) and (finding := rule.check(result)):
                findings.append((finding, 1.0))
    if model := Model.of(result):
        answer = _answer(result, result.recommendation.settings if result.recommendation else {})
        found = _of_loop(model, [row for row in result.trials if not row.cures], always, answer, guard)
        agree_with_cures(found, result)
        findings += [(one, model.loader.run_share or 1) for one in found]
    for model, other in (pair for pair in Model.of_others(result) if not pair[1].is_minor):
        changes = result.recommendation.loaders.get(model.loader.key, {}) if result.recommendation else {}
        for finding in _of_loop(model, other.trials, (), _answer(other, changes), guard):
            if finding.severity != "note" and finding.id not in _OF_THE_STEP:
                finding.loop_key = other.loop_key
                finding.summary = f"{model.loader.name}: {finding.summary[0].lower()}{finding.summary[1:]}"
                findings.append((finding, model.loader.run_share or 0))
    is_cured = bool(result.recommendation and result.recommendation.cures)
    findings.sort(key=lambda pair: _rank(pair[0], pair[1], is_cured))
    return [finding for finding, _ in findings]


def _rank(finding: Finding, run_share: float, is_cured: bool) -> tuple[int, bool, bool, float]:
    """A cure can make a setting needless, so what the advice answers then comes first."""
    can_wait = finding.severity != "warning" or finding.id not in _BEFORE_SPEED
    is_unanswered = is_cured and not finding.is_measured
    return _SEVERITIES.index(finding.severity), can_wait, is_unanswered, -finding.saves_share * run_share


def _answer(sweep: Result | OtherLoop, changes: Settings) -> Answer | None:
    is_open = isinstance(sweep, Result) and sweep.unconfirmed is not None
    has_ended = sweep.recommendation or sweep.no_recommendation_because
    is_cured = bool(sweep.recommendation and sweep.recommendation.cures)
    return Answer(changes, sweep.trials, is_cured) if has_ended and not is_open else None


def _of_loop(
    model: Model, trials: list[Trial], always: Collection[str], answer: Answer | None, guard: Guard
) -> list[Finding]:
    found: list[tuple[Finding, tuple[str, ...]]] = []
    holds_up = model.waits and model.verdict == "input-bound"
    for rule in RULES:
        if not isinstance(rule, Rule) or model.loader.kind not in rule.kinds:
            continue
        with guard(rule):
            if (finding := rule.check(model, trials)) is None:
                continue
            if finding.severity == "warning" and rule.about_speed and not holds_up and rule.id not in always:
                continue
            if answer is not None:
                agree(finding, rule, model, answer)
            _mark_if_symptom(finding, found)
            found.append((finding, rule.explains))
    return [finding for finding, _ in found]


def _mark_if_symptom(finding: Finding, earlier: list[tuple[Finding, tuple[str, ...]]]) -> None:
    """One cause is told once. A finding that would save far more than its supposed cause is its own."""
    for cause, explains in earlier:
        if cause.id in _OF_THE_CPUS and finding.evidence.get("store"):
            continue  # a line with a known cure is slow on any CPU
        accounts_for_it = cause.severity != "note" and cause.saves_share >= finding.saves_share / 2
        if finding.severity == "warning" and finding.id in explains and accounts_for_it:
            finding.severity, finding.follows_from = "note", cause.id
