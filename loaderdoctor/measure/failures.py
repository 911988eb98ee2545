"""Says why a run gave no measurement."""

import os
import re
import shlex
import signal

from loaderdoctor.measure import tracebacks
from loaderdoctor.measure.recording import Obstruction, Recording
from loaderdoctor.measure.tracebacks import last_error as last_error
from loaderdoctor.measure.uneven import in_words, uneven_ranks
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.folder import OUT_OF_REACH
from loaderdoctor.record.hangs import Death, Hang, UnevenRanks
from loaderdoctor.record.result import Failure, Loader
from loaderdoctor.record.units import duration, size

_OUTPUT_LINES = 60
_MAX_DEATHS = 5
_LOST_PEER = re.compile(r"Connection (closed|reset) by|remote process exited|Broken pipe")
_BROKEN_COLLECTIVE = re.compile(f"{_LOST_PEER.pattern}|gloo|NCCL|Timed out")
_PROBE_FRAME = re.compile(r'^ *File "[^"\n]*loaderdoctor/probe/[^\n]*\n(?: {4}[^\n]*\n){0,4}', re.MULTILINE)
_NOT_INSIDE = "loaderdoctor could not get inside the command's Python."


def script_output(recording: Recording) -> str:
    """The script's own traceback, without the probe's frames in it."""
    text = _PROBE_FRAME.sub("", recording.stderr).strip("\n") or recording.stdout.strip("\n")
    return "\n".join(line[:500] for line in text.splitlines()[-_OUTPUT_LINES:])


def allow_write(path: str) -> str:
    return f"--allow-write {'~/' + shlex.quote(path[2:]) if path.startswith('~/') else shlex.quote(path)}"


def guard_message(obstruction: Obstruction) -> str:
    where = "anywhere in this folder, over your files too," if obstruction.allow == "." else "there for real,"
    guard, cure = "write guard", f"To let trials write {where} add {allow_write(obstruction.allow)}"
    if obstruction.is_network:
        guard = "network guard"
        cure = f"To let trials send that host anything, add --allow-network {shlex.quote(obstruction.allow)}"
    if obstruction.is_certain:
        return f"loaderdoctor's {guard} stopped the script: it {obstruction.deed}. {cure}"
    return f"That may be the doing of loaderdoctor's {guard}, which {obstruction.deed}. {cure}"


def _with_flag(failure: Failure, obstruction: Obstruction | None) -> Failure:
    if obstruction and obstruction.is_network:
        failure.allow_network = obstruction.allow
    elif obstruction:
        failure.allow_write = obstruction.allow
    return failure


def abnormal_end(recording: Recording) -> Failure | None:
    output, obstruction = script_output(recording), recording.obstruction
    if recording.ending == "hang":
        return _hang(recording, output)
    if short := recording.shortage:
        why = f"it was about to use up the {short.resource}: {size(short.free)} was left"
        return Failure(
            kind="memory", message=f"The script was stopped because {why}.", ran_out_of=short.resource
        )
    if not recording.of(events.PassBegan) and (message := _why_not_watched(recording)):
        return Failure(kind="not-watched", message=message, output=output)
    if recording.ending == "exited" and obstruction and obstruction.is_certain:
        return _with_flag(
            Failure(kind="guard", message=guard_message(obstruction), output=output), obstruction
        )
    if recording.ending != "exited" or not recording.exit_status:
        return None
    message = f"The script {how_it_ended(recording.exit_status)}."
    if obstruction:
        message += f" {guard_message(obstruction)}"
    elif "EOFError: EOF when reading a line" in output:
        message += (
            " It asked for input, and trials have no keyboard. Pipe the answers in: yes | loaderdoctor ..."
        )
    uneven = _fatally_uneven(recording) if _BROKEN_COLLECTIVE.search(recording.stderr) else None
    return _with_flag(Failure(kind="crash", message=message, output=output, uneven=uneven), obstruction)


def _why_not_watched(recording: Recording) -> str | None:
    for line in f"{recording.stderr}\n{recording.stdout}".splitlines():
        if OUT_OF_REACH in line:
            return line[line.index(OUT_OF_REACH) :]
    is_the_end = recording.ending == "unwatched" or not recording.of(events.TorchImported)
    return f"{_NOT_INSIDE} {recording.unwatched}" if recording.unwatched and is_the_end else None


def _fatally_uneven(recording: Recording) -> UnevenRanks | None:
    uneven = uneven_ranks(recording)
    return uneven if uneven and uneven.has_parted and not uneven.allows_for_it else None


def _hang(recording: Recording, output: str) -> Failure:
    hang = recording.hang
    assert hang is not None
    hang.deaths = [*_recorded_deaths(recording), *hang.deaths][:_MAX_DEATHS]
    uneven = None if hang.in_loader or hang.deaths else _fatally_uneven(recording)
    lasted = duration(hang.seconds)
    if hang.in_loader:
        symptom = f"The loop waited {lasted} on its loader, and no worker made progress."
    else:
        what = f" for {hang.waits_for}" if hang.waits_for else ""
        symptom = f"The script waited {lasted}{what}, with no progress."
    message = " ".join(filter(None, [in_words(uneven) if uneven else _cause(hang), symptom]))
    return Failure(
        kind="hang", message=message, output=output, stacks=recording.stacks, hang=hang, uneven=uneven
    )


def _recorded_deaths(recording: Recording) -> list[Death]:
    children = [
        Death(who=f"Process {event.child}", error=how_it_ended(event.status))
        for event in recording.of(events.ChildDied)
    ]
    tasks = [
        Death(
            who="A task",
            error=f"died of {event.error}",
            location=tracebacks.last_user_line(event.output),
        )
        for event in recording.of(events.TaskFailed)
    ]
    return [*tracebacks.deaths(recording.stderr + "\n" + recording.stdout), *children, *tasks]


def _cause(hang: Hang) -> str | None:
    if hang.forked_after_openmp:
        return "A process that was forked after OpenMP had started waits for threads that it does not have."
    if hang.retries_after is not None:
        return "A loop retries without end" + (
            f", after {hang.retries_after}." if hang.retries_after else "."
        )
    return f"{hang.deaths[0].who} {hang.deaths[0].error.rstrip('.')}." if hang.deaths else None


def lost_another_machine(recording: Recording) -> bool:
    """Each machine stops its own ranks when it has seen enough, and the others' connections then break."""
    world = max((event.world for event in recording.of(events.Rank)), default=1)
    spans_machines = world > max(1, len({event.pid for event in recording.of(events.JoinedRanks)}))
    broke = recording.of(events.Settled) or _LOST_PEER.search(recording.stderr)
    return spans_machines and recording.ending == "exited" and bool(recording.exit_status and broke)


def how_it_ended(status: int) -> str:
    if status > 0:
        return f"ended with exit status {status}"
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return f"was killed by {name}" + (", which often means that memory ran out" if name == "SIGKILL" else "")


def nothing_to_measure(recording: Recording, loaders: list[Loader], pick: str | None) -> Failure:
    output = script_output(recording)
    running = [loader for loader in loaders if loader.batches_seen]
    if not running and (faults := recording.of(events.Fault)):
        message = f"A fault in loaderdoctor kept it from seeing the script's loop: {faults[0].message}"
        return Failure(kind="own-fault", message=message, output=output)
    if pick is not None and running:
        seen = "; ".join(f"{one.number}: {one.dataset} at {one.iterated_at}" for one in running)
        return Failure(kind="no-data", message=f"--loader {pick} matched no loop. Pick one of these. {seen}.")
    if recording.ending == "budget":
        return Failure(
            kind="budget", message=_out_of_budget(recording), output=output, stacks=recording.stacks
        )
    if not recording.of(events.Hello):
        message = (
            f"{_NOT_INSIDE} It needs Python 3.9 or later, started without -I, -E or -S, "
            'with PYTHONPATH passed on. In a wrapper, add to it: export PYTHONPATH="$PYTHONPATH:your/folder"'
        )
        return Failure(kind="not-watched", message=message, output=output)
    if not loaders:
        what = "it built no torch DataLoader, and its own lines sent no task to a pool"
    elif any(loader.number for loader in loaders):
        what = "its DataLoader was empty"
    else:
        what = f"it never iterated the DataLoader that it built at {loaders[0].created_at}"
    if recording.obstruction:
        advice = guard_message(recording.obstruction)
    else:
        advice = "Give it the arguments that make it train."
        advice += "" if loaders else " For any other loop, write: for batch in loaderdoctor.watch(batches)"
    failure = Failure(kind="no-data", message=f"The script loaded no data: {what}. {advice}", output=output)
    return _with_flag(failure, recording.obstruction)


def skipped_too_many(steps: int, recording: Recording) -> Failure:
    what = "The budget ran out" if recording.ending == "budget" else "The script ended"
    cure = "Lower it, or raise --budget." if recording.ending == "budget" else "Lower it."
    return Failure(
        kind="no-data", message=f"{what} before --skip-steps {steps} left a step to measure. {cure}"
    )


def _out_of_budget(recording: Recording) -> str:
    hang, ran_out = recording.hang, f"The budget ran out after {duration(recording.seconds)}"
    if not recording.of(events.Hello):
        return f"{ran_out}, and no Python had started that loaderdoctor could see. Check the command."
    line = next(iter(hang.stands_at.values()), None) if hang else None
    where = f" at `{line.source}` ({os.path.basename(str(line))})" if line else ""
    if hang and hang.seconds >= recording.seconds / 3:
        return (
            f"{ran_out}, before the first batch. "
            f"The script had stood still for {duration(hang.seconds)}{where}. Check what it waits for."
        )
    return f"{ran_out}, before the first batch. The script was still at work{where}. Raise --budget."
