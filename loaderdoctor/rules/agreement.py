"""Makes a finding's fix agree with what the sweep advises."""

from typing import NamedTuple

from loaderdoctor.fix.spelling import workers_setting
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Finding, Reason, Result, Trial
from loaderdoctor.record.settings import Settings, changes_from
from loaderdoctor.rules.rule import WORKER_COUNTS, Rule

_UNDECIDED = (Reason.BUDGET, Reason.UNCHECKED, Reason.GUARD, Reason.OWN_FAULT, Reason.NOT_IN_EFFECT)


class Answer(NamedTuple):
    """Of a sweep that has come to one."""

    changes: Settings  # none, where it advises nothing
    trials: list[Trial]
    is_cured: bool = False


def agree(finding: Finding, rule: Rule, model: Model, answer: Answer) -> None:
    has_its_own_cure = finding.evidence.get("store") is not None
    if not rule.settings or finding.severity == "error" or has_its_own_cure:
        return
    changes, now = answer.changes, model.settings["num_workers"]

    def cures(changed: Settings) -> bool:
        count = changed.get("num_workers", now)
        if rule.id == "too-many-workers":
            return bool(count < now)
        return (
            bool(count > now) if rule.settings == ("num_workers",) else bool(changed.keys() & rule.settings)
        )

    if cures(changes):
        finding.is_measured = True
        if rule.id in WORKER_COUNTS and changes.get("executor") == "thread":
            finding.fix = f"Fetch in {changes['num_workers']} threads, as advised."
        elif rule.id in WORKER_COUNTS:
            finding.fix = f"Set {workers_setting(model.loader, changes['num_workers'])}."
        return
    if answer.is_cured:
        finding.fix = "Make the advised change. With the cured code, no setting for this gained enough."
        return
    rows = [row for row in answer.trials if cures(changes_from(model.settings, row.settings))]
    if not rows or any(row.because in _UNDECIDED for row in rows):
        return
    if any(row.status == "unsafe" for row in rows):
        return  # its rule says so
    blocked = next((row.reason for row in rows if row.reason), "")
    is_timed = any(row.status == "ok" for row in rows)
    tried = (
        "The sweep found no clear gain in a setting for it."
        if is_timed
        else f"No setting cures it. {blocked}"
    )
    finding.fix = f"{rule.other_cure} {tried}".strip()
    if is_timed and not rule.other_cure:
        finding.severity = "note"


def agree_with_cures(findings: list[Finding], result: Result) -> None:
    advised = [
        cure for cure in result.cures if result.recommendation and cure.id in result.recommendation.cures
    ]
    for finding in findings:
        own = [cure.summary for cure in advised if not cure.left_out_because and finding.id in cure.answers]
        if own:
            finding.fix, finding.is_measured = f"{'. '.join(own)}, as advised.", True
