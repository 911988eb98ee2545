from pathlib import Path

import typer

from loaderdoctor.cli import options

_EXAMPLE = Path(__file__).parent.parent / "examples" / "slow_training.py"


def demo(
    context: typer.Context,
    out: options.Out = None,
    python: options.Python = None,
    budget: options.Budget = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Sweep a slow example that ships with loaderdoctor. Needs no download."""
    from loaderdoctor.cli.measure import measure_example

    measure_example(_EXAMPLE, context.params)
