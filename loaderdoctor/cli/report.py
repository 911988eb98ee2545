import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loaderdoctor.cli import options
from loaderdoctor.errors import UsageError

if TYPE_CHECKING:
    from loaderdoctor.cli.output import Form
    from loaderdoctor.record.result import Result


def report(
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULT...", help="A result.json or its folder, or one for each machine."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for the reports. Default: the result's.")
    ] = None,
    json: options.Json = False,
    brief: options.Brief = False,
    verbose: options.Verbose = False,
) -> None:
    """Write the reports again from a saved result, or merge the profiles of several machines."""
    from loaderdoctor.cli.output import form_of, present
    from loaderdoctor.record.own_files import REPORT_FILES, RESULT_AND_REPORTS, RESULT_FILE
    from loaderdoctor.record.store import ResultFolder, foreign_files

    if len(results) > 1:
        _report_merged(results, out, form_of(json, brief), verbose)
        return
    (result,) = results
    saved = _latest(result)
    source = result / RESULT_FILE if result.is_dir() else result
    place, remark = out or (source.parent if source.name == RESULT_FILE else None), ""
    if place and not out and (foreign := foreign_files(place, REPORT_FILES)):
        remark = f"Written to a new folder, so as not to replace your {', '.join(foreign)}.\n"
        place = None
    is_in_place = place is not None and os.path.realpath(place / RESULT_FILE) == os.path.realpath(source)
    if place is None:
        folder = ResultFolder.new(Path("reports"), source.stem)
    else:
        names = REPORT_FILES if is_in_place else RESULT_AND_REPORTS
        folder = ResultFolder.claim(place, names, waits=is_in_place and saved.history is not None)
    if not is_in_place or saved.history:
        folder.save(saved)
    present(saved, folder, form_of(json, brief), verbose=verbose, remark=remark)


def _latest(path: Path) -> "Result":
    """A monitored job's record may have gone on since its result was written."""
    from loaderdoctor.record.secrets.results import mask_result
    from loaderdoctor.record.store import load_result

    saved, folder = load_result(path), path if path.is_dir() else path.parent
    if saved.history is not None:
        from loaderdoctor.real_job.companion import is_running
        from loaderdoctor.real_job.records import bring_up_to_date, read_records

        if saved.history.is_running and (records := read_records(folder)):
            bring_up_to_date(saved, records, is_running(folder))
    mask_result(saved)  # an earlier release masked less
    return saved


def _report_merged(paths: list[Path], out: Path | None, form: "Form", verbose: bool) -> None:
    from loaderdoctor.cli.output import present
    from loaderdoctor.job.merge import merge
    from loaderdoctor.record.store import ResultFolder

    merged = merge({str(path): _latest(path) for path in paths})
    if out is not None and any(out.resolve() in (path.resolve(), path.resolve().parent) for path in paths):
        raise UsageError(f"{out} holds one of the results to merge. Give --out another folder.")
    folder = ResultFolder.claim(out) if out else ResultFolder.new(Path("reports"), "merged")
    folder.save(merged)
    present(merged, folder, form, verbose=verbose)
