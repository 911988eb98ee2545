from typing import Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target


def check(
    context: typer.Context,
    against: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Measure this commit and the working tree in turn.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RESULT", help="Compare with this stored result.")
    ] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Measure, and write the baseline.")
    ] = False,
    threshold: options.Threshold = None,
    strict: options.Strict = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    loader: options.Loader = None,
    out: options.Out = None,
    config: options.ConfigFile = None,
    python: options.Python = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="SECONDS", help="Go on for this long while the answer is unclear. Default: about 90."
        ),
    ] = None,
    epochs: options.Epochs = None,
    window: options.Window = None,
    hang_timeout: options.HangTimeout = None,
    allow_write: options.AllowWrite = None,
    allow_network: options.AllowNetwork = None,
    partial_guard: options.PartialGuard = False,
    no_guard: options.NoGuard = False,
    no_overlay: options.NoOverlay = False,
    json: options.Json = False,
) -> None:
    """Fail if loading got slower, the data broke, or a budget is exceeded.

    Give a script, the name of one in the config, or nothing for all that the config names.
    """
    from loaderdoctor.cli.gate import check_scripts

    check_scripts(target(context), context.params)
