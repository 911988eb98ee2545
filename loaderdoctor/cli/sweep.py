from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target


def sweep(
    context: typer.Context,
    workers: Annotated[
        str | None, typer.Option(metavar="LIST", help="Worker counts to try, such as 0,2,4.")
    ] = None,
    start_method: Annotated[
        str | None, typer.Option(metavar="LIST", help="Any of fork,spawn,forkserver.")
    ] = None,
    omp_threads: Annotated[
        str | None, typer.Option(metavar="LIST", help="OpenMP and BLAS thread counts.")
    ] = None,
    executor: Annotated[
        str | None, typer.Option(metavar="LIST", help="Any of inline,thread,process.")
    ] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Run the whole grid, each candidate in a fresh run.")
    ] = False,
    confirm: Annotated[
        str | None, typer.Option(metavar="N", help="Add this many pairs of fresh runs to the confirmation.")
    ] = None,
    no_cures: Annotated[
        bool, typer.Option("--no-cures", help="Settings only: try no edit of the dataset's code.")
    ] = False,
    no_helpers: Annotated[
        bool, typer.Option("--no-helpers", help="Advise only patches that need no loaderdoctor to train.")
    ] = False,
    loader: options.Loader = None,
    out: options.Out = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from an interrupted sweep of this command.")
    ] = False,
    config: options.ConfigFile = None,
    python: options.Python = None,
    budget: options.Budget = None,
    epochs: options.Epochs = None,
    skip_steps: options.SkipSteps = None,
    step: options.Step = None,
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
    """Diagnose a script, search its loader's settings and cures for its code, and confirm the best.

    Options come before the script. All that follows it is the script's.
    """
    from loaderdoctor.cli.measure import measure

    measure("sweep", target(context), context.params)
