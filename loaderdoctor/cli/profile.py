import typer

from loaderdoctor.cli import options
from loaderdoctor.cli.target import target


def profile(
    context: typer.Context,
    loader: options.Loader = None,
    out: options.Out = None,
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
    """Diagnose a script from one short run, with no search.

    Options come before the script. All that follows it is the script's.
    """
    from loaderdoctor.cli.measure import measure

    measure("profile", target(context), context.params)
