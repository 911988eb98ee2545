"""Says why a run gave no measurement."""

import re
import signal

from loaderdoctor.analysis.recording import Recording
from loaderdoctor.result import Failure, Loader
from loaderdoctor.units import duration

_OUTPUT_LINES = 60
_EXCEPTION = re.compile(r"^(?:\[\w+\]:\s*)?([\w.]*(?:Error|Exception|Exit|Interrupt)\b.*)$", re.MULTILINE)
_LOST_PEER = re.compile(r"Connection (closed|reset) by|remote process exited|Broken pipe")
_PROBE_FRAME = re.compile(r'^ *File "[^"\n]*loaderdoctor/probe/[^\n]*\n(?: {4}[^\n]*\n){0,4}', re.MULTILINE)


def script_output(recording: Recording) -> str:
    """The script's own traceback, without the probe's frames in it."""
    text = _PROBE_FRAME.sub("", recording.stderr).strip("\n") or recording.stdout.strip("\n")
    return "\n".join(line[:500] for line in text.splitlines()[-_OUTPUT_LINES:])


def last_error(output: str) -> str:
    errors = _EXCEPTION.findall(output) or output.splitlines()
    return str(errors[-1]).strip()[:200] if errors else ""


def abnormal_end(recording: Recording, hang_timeout: float) -> Failure | None:
    output = script_output(recording)
    if recording.ending == "hang":
        message = f"The loop waited {duration(hang_timeout)} on its loader, and no worker made progress."
        return Failure(kind="hang", message=message, output=output, stacks=recording.stacks)
    if recording.ending == "memory":
        return Failure(kind="memory", message=f"The script was stopped because {recording.shortage}.")
    if recording.ending != "exited" or not recording.exit_status:
        return None
    message = f"The script {_how_it_ended(recording.exit_status)}."
    if recording.refused:
        message += (
            f" The write guard may have refused its write to {recording.refused[-1]}."
            f" To let trials write there for real, add --allow-write {recording.refused[-1]}"
        )
    elif "EOFError: EOF when reading a line" in output:
        message += (
            " It asked for input, and trials have no keyboard. Pipe the answers in: yes | loaderdoctor ..."
        )
    return Failure(kind="crash", message=message, output=output)


def lost_another_machine(recording: Recording) -> bool:
    """Each machine stops its own ranks when it has seen enough, and the others' connections then break."""
    world = max((event["world"] for event in recording.of("rank")), default=1)
    spans_machines = world > len({event["pid"] for event in recording.of("joined")})
    broke = recording.of("settled") or _LOST_PEER.search(recording.stderr)
    return spans_machines and recording.ending == "exited" and bool(recording.exit_status and broke)


def _how_it_ended(status: int) -> str:
    if status > 0:
        return f"ended with exit status {status}"
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return f"was killed by {name}" + (", which often means that memory ran out" if name == "SIGKILL" else "")


def nothing_to_measure(recording: Recording, loaders: list[Loader], pick: str | None) -> Failure:
    output = script_output(recording)
    running = [loader for loader in loaders if loader.batches_seen]
    if not running and (faults := recording.of("fault")):
        message = f"A fault in loaderdoctor kept it from seeing the script's loop: {faults[0]['message']}"
        return Failure(kind="not-watched", message=message, output=output)
    if pick is not None and running:
        seen = "; ".join(f"{one.number}: {one.dataset} at {one.iterated_at}" for one in running)
        return Failure(kind="no-data", message=f"--loader {pick} matched no loop. Pick one of these. {seen}.")
    if recording.ending == "budget":
        message = (
            f"The budget ran out after {duration(recording.seconds)}, before the first batch. Raise --budget."
        )
        return Failure(kind="budget", message=message, output=output)
    if not recording.of("hello"):
        message = (
            "loaderdoctor could not get inside the command's Python. It needs Python 3.9 or later, started "
            "without -I, -E or -S, with PYTHONPATH passed on (a container or ssh drops it)."
        )
        return Failure(kind="not-watched", message=message, output=output)
    if not loaders:
        what = "it built no torch DataLoader, and its own lines sent no task to a pool"
    elif any(loader.number for loader in loaders):
        what = "its DataLoader was empty"
    else:
        what = f"it never iterated the DataLoader that it built at {loaders[0].created_at}"
    message = f"The script loaded no data: {what}. Give it the arguments that make it train."
    if not loaders:
        message += " For any other loop, write: for batch in loaderdoctor.watch(batches)"
    return Failure(kind="no-data", message=message, output=output)
