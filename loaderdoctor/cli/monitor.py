import sys
from pathlib import Path
from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target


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
    logs = Logs(jsonl, tensorboard)
    logs.prepare()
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
    bring_up_to_date(result, [], True)
    folder.save(result)
    folder.close()

    def write(is_running: bool) -> None:
        bring_up_to_date(result, read_records(path), is_running)
        result.notes += logs.notes
        again = ResultFolder.claim(path, waits=True)
        try:
            again.save(result)
            write_reports(result, again)
        finally:
            again.close()

    companion.start_beside(path, logs, write)
    become_script(command, plan, record=str(path / RECORD_FOLDER))
