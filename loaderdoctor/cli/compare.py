from pathlib import Path
from typing import Annotated

import typer

from loaderdoctor.cli import options


def compare(
    context: typer.Context,
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier result.json.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later one.")],
    threshold: options.Threshold = None,
    strict: options.Strict = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    config: options.ConfigFile = None,
    json: options.Json = False,
) -> None:
    """Say what changed between two saved results, and fail if it got worse."""
    from loaderdoctor.cli.gate import compare_results

    compare_results(old, new, context.params)
