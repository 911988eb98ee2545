from itertools import takewhile

from loaderdoctor.probe.protocol import is_user_file
from loaderdoctor.result import Failure, Finding, Location, Result
from loaderdoctor.rules.rule import FailureRule

EXPLANATION = """The loop waited on its loader for `--hang-timeout` seconds, and no worker made progress.

Progress is a finished fetch, bytes read, memory taken, or new values in your own functions. The finding
holds each process's stack. Usual causes are a lock or a connection that was copied by fork, and a
request with no time-out. Create locks and clients inside each worker, or start workers by spawn."""


def check(failure: Failure, result: Result) -> Finding | None:
    if failure.kind != "hang":
        return None
    workers_first = sorted(failure.stacks.items(), key=lambda item: not item[0].startswith("worker"))
    # Below a forked worker's own frames lie those of the loop that forked it.
    own = [
        (name, frame)
        for name, frames in workers_first
        for frame in _until_worker_loop(frames)
        if is_user_file(frame.file)
    ]
    return Finding(
        id=RULE.id,
        severity="error",
        summary="Loading is stuck",
        detail=failure.message + (f" The {own[0][0]} stands at `{own[0][1].source}`." if own else ""),
        fix=(
            "Look at what that line waits for. Create locks and connections inside each worker, or use "
            'multiprocessing_context="spawn". If it is only slow, raise --hang-timeout.'
        ),
        location=own[0][1] if own else None,
        evidence={
            "stacks": {
                name: [f"{frame}  {frame.source}" for frame in frames]
                for name, frames in failure.stacks.items()
            }
        },
    )


def _until_worker_loop(frames: list[Location]) -> list[Location]:
    return list(takewhile(lambda frame: not frame.file.endswith("_utils/worker.py"), frames))


RULE = FailureRule("worker-hang", EXPLANATION, check)
