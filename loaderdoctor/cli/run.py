from pathlib import Path
from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target


def run(
    context: typer.Context,
    result: Annotated[Path, typer.Option("--with", metavar="RESULT", help="The result.json of a sweep.")],
    python: options.Python = None,
    config: options.ConfigFile = None,
) -> None:
    """Run a script for real, with a sweep's recommended settings and cures.

    It runs to its end and writes its own files. Output, signals and exit status pass through.
    """
    from loaderdoctor.config.options import load_config
    from loaderdoctor.record.store import load_result
    from loaderdoctor.system.apply import become_script, plan_for
    from loaderdoctor.system.command import parse_command

    chosen = load_config(config, {"python": python}, Path())
    become_script(
        parse_command(target(context), chosen.python, for_trials=False), plan_for(load_result(result))
    )
