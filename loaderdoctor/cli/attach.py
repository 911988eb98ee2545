import contextlib
import shlex
import sys
from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.errors import EXIT_INTERRUPTED, UsageError

_LONGEST_SECONDS = 86_400


def _seconds(typed: str | float) -> float:
    with contextlib.suppress(ValueError):
        if 1 <= (seconds := float(str(typed).strip().removesuffix("s"))) <= _LONGEST_SECONDS:
            return seconds
    raise typer.BadParameter(f"Give a number of seconds from 1 to {_LONGEST_SECONDS}, such as 15 or 15s.")


def attach(
    context: typer.Context,
    pid: Annotated[
        int | None, typer.Argument(help="Any process of the job. Leave it out to list your jobs.")
    ] = None,
    duration: Annotated[
        float, typer.Option(metavar="SECONDS", parser=_seconds, help="How long to watch.")
    ] = 15,
    out: options.Out = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Diagnose a job that is already running, from outside. Nothing is injected into it."""
    from loaderdoctor.cli.output import form_of, present
    from loaderdoctor.cli.preparation import interruptible, out_folder, read_config
    from loaderdoctor.real_job.diagnosis import Job
    from loaderdoctor.record.own_files import RESULT_AND_REPORTS
    from loaderdoctor.report.terminal import new_console, say

    if sys.platform != "linux":
        raise UsageError("attach needs Linux's /proc. Use `loaderdoctor monitor` for the next run.")
    if pid is None:
        _list_jobs(json)
        return
    job = Job(pid)
    folder = out_folder(read_config(context.params, only=()), f"attach-{pid}", RESULT_AND_REPORTS)
    say(new_console(stderr=True), f"Watching process {job.top.pid} for {duration:g} s.", "dim")
    with interruptible():
        result = job.diagnose(duration)
    folder.save(result)
    present(result, folder, form_of(json), verbose=verbose)
    if result.failure or not result.finished:
        raise typer.Exit(result.failure.exit_code if result.failure else EXIT_INTERRUPTED)


def _list_jobs(as_json: bool) -> None:
    import json

    from loaderdoctor.real_job import processes
    from loaderdoctor.record.secrets import mask_arguments
    from loaderdoctor.report.terminal import new_console, say_code

    jobs = {one.pid: shlex.join(mask_arguments(processes.words_of(one))) for one in processes.likely_jobs()}
    if as_json:
        print(json.dumps([{"pid": pid, "command": command} for pid, command in jobs.items()]))
        return
    lines = [f"loaderdoctor attach {pid}   # {command[:200]}" for pid, command in jobs.items()]
    say_code(new_console(), "\n".join(lines) or "None of your processes has loaded torch.", style="")
