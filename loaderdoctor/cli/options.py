"""Options that several commands share. Values stay text here: the config reader checks them all."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Out = Annotated[
    str | None, _option("--out", "DIR", "Folder for the result. Default: reports/<script>-<time>/.")
]
ConfigFile = Annotated[
    Path | None, _option("--config", "FILE", "TOML file of options. Default: loaderdoctor.toml.")
]
Python = Annotated[
    str | None, _option("--python", "PATH", "The Python to run the script with. It needs only torch.")
]
Budget = Annotated[
    str | None, _option("--budget", "SECONDS", "Stop after this long, with the answer so far. Default: 1800.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result alone on stdout.")]
Brief = Annotated[bool, typer.Option("--brief", help="As --json, but only the answer, in under 2 kB.")]
Loader = Annotated[
    str | None,
    _option("--loader", "WHICH", "The loader to tune: number, dataset class, variable or file:line."),
]
Epochs = Annotated[
    str | None, _option("--epochs", "N", "Epochs of a real run, to weigh start-up. Default: as seen, or 5.")
]
SkipSteps = Annotated[
    str | None, _option("--skip-steps", "N", "Begin measuring after this many steps. Default: 0.")
]
Step = Annotated[
    str | None,
    _option(
        "--step", "DURATION", "Tune for a step of this length, such as 40ms, in place of this machine's."
    ),
]
Window = Annotated[
    str | None, _option("--window", "SECONDS", "How long an unclear trial measures for. Default: 1.5.")
]
HangTimeout = Annotated[
    str | None,
    _option("--hang-timeout", "SECONDS", "Wait with no progress that counts as a hang. Default: 60."),
]
AllowWrite = Annotated[
    list[str] | None, _option("--allow-write", "PATH", "Let trials really write here. May be repeated.")
]
AllowNetwork = Annotated[
    list[str] | None,
    _option("--allow-network", "HOST", "Let trials send this host anything, uploads too. May be repeated."),
]
PartialGuard = Annotated[
    bool, typer.Option("--partial-guard", help="Go on where only what Python writes and sends can be caught.")
]
NoGuard = Annotated[
    bool, typer.Option("--no-guard", help="Let trials write and send anything, over your checkpoints too.")
]
NoOverlay = Annotated[
    bool, typer.Option("--no-overlay", help="Guard files without an overlay, as on a host that refuses one.")
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also print every finding and trial.")]
Threshold = Annotated[
    str | None, _option("--threshold", "SHARE", "How much worse counts as a regression. Default: 10%.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Fail when the answer is inconclusive.")]
Junit = Annotated[Path | None, _option("--junit", "FILE", "Write JUnit XML here.")]
Markdown = Annotated[Path | None, _option("--markdown", "FILE", "Write a pull-request comment here.")]
