"""Findings. Each file holds one: its explanation, its check and its fix."""

from collections.abc import Collection

from loaderdoctor.config.budgets import nearest
from loaderdoctor.errors import UsageError
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Result
from loaderdoctor.rules.cpus import affinity_cap, cpu_quota, thread_oversubscription
from loaderdoctor.rules.data import (
    duplicate_samples,
    fork_shared_handle,
    io_wait,
    large_dataset_pickle,
    repeated_randomness,
    stale_shuffle,
    unpicklable,
)
from loaderdoctor.rules.fetch import (
    batch_transfer,
    gc_pauses,
    slow_collate,
    slow_sample_code,
    slow_sampler,
    stragglers,
)
from loaderdoctor.rules.gpu import host_sync, pageable_transfer
from loaderdoctor.rules.memory import copy_on_read, fd_exhaustion, lost_cache, shm_exhaustion
from loaderdoctor.rules.pools import executor_overhead, gil_bound, resent_argument
from loaderdoctor.rules.rule import FailureRule, Rule
from loaderdoctor.rules.workers import (
    idle_workers,
    iterator_per_step,
    loop_hang,
    rank_imbalance,
    too_few_workers,
    too_many_workers,
    uneven_ranks,
    worker_crash,
    worker_hang,
    worker_restart,
)

# Causes stand before their symptoms, which settles the order of findings that would save the same time.
RULES: list[Rule | FailureRule] = [
    fork_shared_handle.CRASH_RULE,
    shm_exhaustion.CRASH_RULE,
    fd_exhaustion.CRASH_RULE,
    unpicklable.CRASH_RULE,
    uneven_ranks.FAILURE_RULE,
    worker_hang.RULE,
    loop_hang.RULE,
    worker_crash.RULE,
    fork_shared_handle.RULE,
    duplicate_samples.RULE,
    uneven_ranks.RULE,
    stale_shuffle.RULE,
    repeated_randomness.RULE,
    iterator_per_step.RULE,
    affinity_cap.RULE,
    cpu_quota.RULE,
    thread_oversubscription.RULE,
    large_dataset_pickle.RULE,
    resent_argument.RULE,
    executor_overhead.RULE,
    gil_bound.RULE,
    rank_imbalance.RULE,
    slow_sampler.RULE,
    lost_cache.RULE,
    idle_workers.RULE,
    gc_pauses.RULE,
    batch_transfer.RULE,
    stragglers.RULE,
    slow_collate.RULE,
    slow_sample_code.RULE,
    io_wait.RULE,
    host_sync.RULE,
    pageable_transfer.RULE,
    too_few_workers.RULE,
    too_many_workers.RULE,
    worker_restart.RULE,
    copy_on_read.RULE,
    shm_exhaustion.RULE,
    fd_exhaustion.RULE,
    unpicklable.RULE,
]
EXPLANATIONS = dict(sorted((rule.id, rule.explanation) for rule in RULES))
_SEVERITIES = ("error", "warning", "note")


def check_ids(ids: list[str]) -> None:
    for name in ids:
        if name not in EXPLANATIONS:
            raise UsageError(
                f"There is no finding {name[:100]!r}. The nearest is {nearest(name, EXPLANATIONS)}. "
                "`loaderdoctor explain` lists them all."
            )


def find(result: Result, always: Collection[str] = ()) -> list[Finding]:
    """Those in `always` are kept even where the step hides their cost."""
    model, failure = Model.of(result), result.failure
    found: list[tuple[Finding, tuple[str, ...]]] = []
    for rule in RULES:
        if isinstance(rule, FailureRule):
            if failure and (finding := rule.check(failure, result)):
                found.append((finding, ()))
        elif model and model.loader.kind in rule.kinds and (finding := rule.check(model, result.trials)):
            is_hidden = rule.about_speed and model.verdict != "input-bound" and rule.id not in always
            if finding.severity == "warning" and is_hidden:
                continue
            _mark_if_symptom(finding, found)
            found.append((finding, rule.explains))
    findings = [finding for finding, _ in found]
    return sorted(findings, key=lambda finding: (_SEVERITIES.index(finding.severity), -finding.saves_share))


def _mark_if_symptom(finding: Finding, earlier: list[tuple[Finding, tuple[str, ...]]]) -> None:
    """One cause is told once. A finding that would save far more than its supposed cause is its own."""
    for cause, explains in earlier:
        accounts_for_it = cause.severity != "note" and cause.saves_share >= finding.saves_share / 2
        if finding.severity == "warning" and finding.id in explains and accounts_for_it:
            finding.severity, finding.follows_from = "note", cause.id
