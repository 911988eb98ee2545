from pathlib import Path
from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target


def verify(
    context: typer.Context,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An edit that is not applied yet.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Or: your files as they are, against this commit.")
    ] = None,
    loader: options.Loader = None,
    out: options.Out = None,
    config: options.ConfigFile = None,
    python: options.Python = None,
    budget: options.Budget = None,
    epochs: options.Epochs = None,
    window: options.Window = None,
    hang_timeout: options.HangTimeout = None,
    allow_write: options.AllowWrite = None,
    allow_network: options.AllowNetwork = None,
    partial_guard: options.PartialGuard = False,
    no_guard: options.NoGuard = False,
    no_overlay: options.NoOverlay = False,
    json: options.Json = False,
    brief: options.Brief = False,
    verbose: options.Verbose = False,
) -> None:
    """Is your own edit faster, and does every loader still give the same data?

    Your files stay as they are. Exit 0: the same data. 1: other data, or the edit breaks the script.
    3: it could not be checked.
    """
    from loaderdoctor.cli.edit import verify_edit

    verify_edit(target(context), context.params)
