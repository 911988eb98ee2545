from loaderdoctor.measure.uneven import in_words
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.hangs import UnevenRanks
from loaderdoctor.record.result import Failure, Finding, Result, Severity, Trial
from loaderdoctor.rules.rule import ANY_LOOP, FailureRule, Rule

EXPLANATION = """Ranks get different numbers of batches, so one waits for gradients that never come.

It counts each rank's batches in the same epoch. It is an error where the run hung or broke for it, and a
warning where the trial ended first. It is silent under `Join`, and where the ranks are seen to leave the
epoch together. Give every rank as many shards and samples, or cut each epoch to a fixed number of batches."""


def _finding(uneven: UnevenRanks, severity: Severity, outcome: str) -> Finding:
    is_starved = min(uneven.batches.values()) == 0
    return Finding(
        id=RULE.id,
        severity=severity,
        summary="The ranks get different numbers of batches",
        detail=f"{in_words(uneven)} {outcome}",
        fix=("There are too few shards or samples for every rank to get one. " if is_starved else "")
        + "Give all ranks equally many, end each epoch after a fixed number of batches, "
        "or put the loop inside `with model.join():`.",
        location=uneven.location,
        evidence={"batches_per_rank": uneven.batches, "unfinished_ranks": uneven.unfinished},
    )


def check(model: Model, trials: list[Trial]) -> Finding | None:
    if model.baseline.uneven is None:
        return None
    outcome = "A loop that runs to the end of each rank's data will hang. One that counts its steps will not."
    return _finding(model.baseline.uneven, "warning", outcome)


def check_failure(failure: Failure, result: Result) -> Finding | None:
    if failure.uneven is None:
        return None
    return _finding(failure.uneven, "error", "One rank went on, while another waited for its gradients.")


RULE = Rule("uneven-ranks", EXPLANATION, check, ANY_LOOP, about_speed=False)
FAILURE_RULE = FailureRule(RULE.id, EXPLANATION, check_failure)
