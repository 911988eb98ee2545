from loaderdoctor.record.result import Failure, Finding, Result
from loaderdoctor.rules.rule import FailureRule
from loaderdoctor.rules.workers.stuck import hang_finding

EXPLANATION = """The script made no progress for `--hang-timeout` seconds, outside a loader's `next`.

It stands at a pool, a queue, a lock or a collective call. The finding gives your own line, every stack, and
the error of any thread, task or process that died. A set-up that still computes, reads or writes is no hang.
A sleep, a wait for the network or for another program, and a wait of unknown kind get five times as long."""
_FIXES = {
    "a pool": "See in the report where its workers stand. A time-out on the wait turns it into an error.",
    "a queue": "Make sure that whatever fills or empties the queue still runs, and that it marks its end.",
    "another program": "If its output goes to a pipe, the pipe may be full: use communicate(), not wait().",
    "the other ranks": "Every rank must make the same collective calls in the same order. Compare the lines.",
}


def check(failure: Failure, result: Result) -> Finding | None:
    if failure.kind != "hang" or failure.hang is None or failure.hang.in_loader:
        return None
    fix = _FIXES.get(failure.hang.waits_for or "", "Look at what that line waits for.")
    finding = hang_finding(RULE.id, failure, "The script is stuck", fix)
    if failure.uneven:
        finding.severity, finding.follows_from = "note", "uneven-ranks"
    elif skips := failure.hang.skips_at:
        finding.location, finding.evidence["skips_at"] = skips[0], list(map(str, skips))
        finding.detail += f" At {skips[0]}, one rank can leave out a backward pass that the others wait in."
        finding.fix = (
            "Let all ranks agree before any skips a batch, with all_reduce on a flag. Or step on a zero loss."
        )
    return finding


RULE = FailureRule("loop-hang", EXPLANATION, check)
