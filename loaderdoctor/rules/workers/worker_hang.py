from loaderdoctor.record.result import Failure, Finding, Result
from loaderdoctor.rules.rule import FailureRule
from loaderdoctor.rules.workers.stuck import hang_finding

EXPLANATION = """The loop waited on its loader for `--hang-timeout` seconds, and no worker made progress.

Progress is a finished fetch, bytes read, memory taken, or your own loops moving on. A counter in a retry loop
is not. The finding holds each process's stack. Usual causes are a lock or a connection that was copied by
fork, and a request with no time-out. Create locks and clients in each worker, or start workers by spawn."""
_FIX = (
    "Look at what that line waits for. Create locks and connections inside each worker, or use "
    'multiprocessing_context="spawn".'
)


def check(failure: Failure, result: Result) -> Finding | None:
    if failure.kind != "hang" or (failure.hang and not failure.hang.in_loader):
        return None
    return hang_finding(RULE.id, failure, "Loading is stuck", _FIX)


RULE = FailureRule("worker-hang", EXPLANATION, check)
