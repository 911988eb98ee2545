from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.result import Failure, Finding, Loader, Result, Severity, Trial
from loaderdoctor.rules.rule import FailureRule, Rule

EXPLANATION = """Part of the dataset cannot be pickled, so workers cannot start by spawn or forkserver.

That is how they start on macOS, inside `mp.spawn`, and by default from Python 3.14. It is a note while
fork works, and an error when the script crashed on it. Replace lambdas with top-level functions, and
open files, locks and connections on first use."""


def _finding(loader: Loader, severity: Severity) -> Finding | None:
    if loader.pickle is None or not loader.pickle.unpicklable:
        return None
    first = loader.pickle.unpicklable[0]
    consequence = "so workers cannot start" if severity == "error" else "so workers can start only by fork"
    return Finding(
        id=RULE.id,
        severity=severity,
        summary=f"{first.path} cannot be pickled, {consequence}",
        detail=f"{first.reason}. spawn, forkserver and Python 3.14's default all pickle it.",
        fix="Use a top-level function in place of a lambda, and open files and locks on first use.",
        location=loader.created_at,
        evidence={"attributes": {part.path: part.reason for part in loader.pickle.unpicklable}},
    )


def check(model: Model, trials: list[Trial]) -> Finding | None:
    # Workers that did start without fork show that it can be pickled after all.
    started = model.baseline.workers and model.settings["start_method"] != "fork"
    return None if started else _finding(model.loader, "note")


def check_crash(failure: Failure, result: Result) -> Finding | None:
    if failure.kind != "crash" or "pickl" not in failure.output.lower():
        return None
    spawning = [
        one
        for one in result.loaders
        if one.settings["num_workers"] and one.settings.get("start_method") != "fork"
    ]
    return next(filter(None, (_finding(loader, "error") for loader in spawning)), None)


RULE = Rule("unpicklable", EXPLANATION, check)
CRASH_RULE = FailureRule(RULE.id, EXPLANATION, check_crash)
