"""Findings. Each file holds one: its explanation, its check and its fix."""

from loaderdoctor.analysis.model import Model
from loaderdoctor.result import Finding, Result
from loaderdoctor.rules.cpus import affinity_cap, cpu_quota, thread_oversubscription
from loaderdoctor.rules.data import duplicate_samples, io_wait, large_dataset_pickle, unpicklable
from loaderdoctor.rules.pools import executor_overhead, gil_bound, resent_argument
from loaderdoctor.rules.rule import FailureRule, Rule
from loaderdoctor.rules.workers import (
    rank_imbalance,
    too_few_workers,
    too_many_workers,
    worker_crash,
    worker_hang,
    worker_restart,
)

# Causes stand before their symptoms, which settles the order of findings that would save the same time.
RULES: list[Rule | FailureRule] = [
    worker_hang.RULE,
    worker_crash.RULE,
    unpicklable.CRASH_RULE,
    duplicate_samples.RULE,
    affinity_cap.RULE,
    cpu_quota.RULE,
    thread_oversubscription.RULE,
    large_dataset_pickle.RULE,
    resent_argument.RULE,
    gil_bound.RULE,
    executor_overhead.RULE,
    rank_imbalance.RULE,
    io_wait.RULE,
    too_few_workers.RULE,
    too_many_workers.RULE,
    worker_restart.RULE,
    unpicklable.RULE,
]
EXPLANATIONS = dict(sorted((rule.id, rule.explanation) for rule in RULES))
_SEVERITIES = ("error", "warning", "note")


def find(result: Result) -> list[Finding]:
    model, findings = Model.of(result), []
    for rule in RULES:
        if isinstance(rule, FailureRule):
            findings.append(rule.check(result.failure, result) if result.failure else None)
        elif model is not None and model.loader.kind in rule.kinds:
            findings.append(rule.check(model, result.trials))
    found = [finding for finding in findings if finding is not None]
    return sorted(found, key=lambda finding: (_SEVERITIES.index(finding.severity), -finding.saves_share))
