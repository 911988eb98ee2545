"""One module per command. They import the heavy parts late, so that --help is quick."""

import sys
from typing import Annotated

import typer

from loaderdoctor import __version__
from loaderdoctor.cli import (
    attach,
    check,
    compare,
    demo,
    explain,
    machine,
    monitor,
    profile,
    report,
    run,
    schema,
    sweep,
    verify,
)
from loaderdoctor.cli.exit_codes import Commands, exit_code_of
from loaderdoctor.cli.target import ScriptCommand

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=ScriptCommand)(sweep.sweep)
app.command(cls=ScriptCommand)(profile.profile)
app.command(cls=ScriptCommand)(verify.verify)
app.command(cls=ScriptCommand)(run.run)
app.command(cls=ScriptCommand)(monitor.monitor)
app.command()(attach.attach)
app.command(cls=ScriptCommand)(check.check)
app.command()(compare.compare)
app.command()(report.report)
app.command()(explain.explain)
app.command()(machine.machine)
app.command()(schema.schema)
app.command()(demo.demo)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"loaderdoctor {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find why PyTorch training waits for its data, and measure the fix.

    Start with: loaderdoctor sweep train.py
    """


def main() -> None:
    sys.exit(exit_code_of(lambda: app(prog_name="loaderdoctor")))
