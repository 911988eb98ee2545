import importlib.util
import sys
from pathlib import Path
from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target
from loaderdoctor.errors import UsageError


def monitor(
    context: typer.Context,
    advice: Annotated[
        Path | None, typer.Option("--with", metavar="RESULT", help="Apply the fix in a sweep's result.json.")
    ] = None,
    out: options.Out = None,
    jsonl: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append the wait here, as JSON Lines.")
    ] = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Log the wait for TensorBoard here.")
    ] = None,
    python: options.Python = None,
    config: options.ConfigFile = None,
) -> None:
    """Train for real, to the end, and keep a record of the wait for data.

    Output, signals and exit status are the script's own. `loaderdoctor report` reads the record at any time.
    """
    from loaderdoctor.cli.preparation import DEFAULT_PARENT, read_config
    from loaderdoctor.probe.protocol.history import RECORD_FOLDER
    from loaderdoctor.real_job import companion
    from loaderdoctor.real_job.logs import Logs
    from loaderdoctor.real_job.records import bring_up_to_date, claim_beside_other_runs, read_records
    from loaderdoctor.record.store import ResultFolder, load_result
    from loaderdoctor.report.files import write_reports
    from loaderdoctor.session import new_result
    from loaderdoctor.system.apply import become_script, plan_for
    from loaderdoctor.system.command import parse_command

    chosen = read_config(context.params)
    command = parse_command(target(context), chosen.python, for_trials=False)
    plan = plan_for(load_result(advice) if advice else None)
    _check_the_logs(jsonl, tensorboard)
    if chosen.out:
        folder = claim_beside_other_runs(wanted := Path(chosen.out).expanduser())
        if folder.path != wanted:
            print(
                f"loaderdoctor: {wanted} holds another run, so this record goes to {folder.path}.",
                file=sys.stderr,
            )
    else:
        folder = ResultFolder.new(DEFAULT_PARENT, command.name)
        (folder.path / RECORD_FOLDER).mkdir()
    result = new_result("monitor", command)
    path, result.script_starts = folder.path.absolute(), 1
    bring_up_to_date(result, [], True, command.typed)
    folder.save(result)
    folder.close()

    def write(is_running: bool) -> None:
        bring_up_to_date(result, read_records(path), is_running, command.typed)
        again = ResultFolder.claim(path)
        try:
            again.save(result)
            write_reports(result, again)
        finally:
            again.close()

    companion.start_beside(path, Logs(jsonl, tensorboard), write)
    become_script(command, plan, record=str(path / RECORD_FOLDER))


def _check_the_logs(jsonl: Path | None, tensorboard: Path | None) -> None:
    """Before the training begins: later, nothing of ours may disturb it."""
    if tensorboard and importlib.util.find_spec("tensorboard") is None:
        raise UsageError("--tensorboard needs that package. Install it: pip install tensorboard")
    try:
        if tensorboard:
            tensorboard.mkdir(parents=True, exist_ok=True)
        if jsonl:
            with jsonl.open("a+b") as file:
                file.seek(0)
                if file.read(1) not in (b"", b"{"):
                    raise UsageError(
                        f"{jsonl} holds something other than JSON Lines. Give --jsonl another file."
                    )
    except OSError as error:
        raise UsageError(f"Cannot write to {error.filename}: {error.strerror}. Give another path.") from None
