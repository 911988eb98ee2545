from pathlib import Path
from typing import Annotated

import typer

from loaderdoctor.cli import options


def report(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result.json, or its folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for the reports. Default: the result's.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Write the reports again from a saved result."""
    from loaderdoctor.cli.output import present
    from loaderdoctor.store import RESULT_FILE, ResultFolder, load_result

    saved = load_result(result)
    source = result / RESULT_FILE if result.is_dir() else result
    if out is None and source.name != RESULT_FILE:
        folder = ResultFolder.new(Path("reports"), source.stem)
    else:
        folder = ResultFolder.claim(out or source.parent)
    if (folder.path / RESULT_FILE).resolve() != source.resolve():
        folder.save(saved)
    present(saved, folder, json)
