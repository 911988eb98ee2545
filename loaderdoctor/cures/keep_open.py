"""Opens a file or an archive once in each process."""

import ast
from collections.abc import Iterator
from functools import partial

import libcst as cst

from loaderdoctor.cures import names
from loaderdoctor.cures.cure import WORTH_A_CURE, Cure, LeftOut, Proposal
from loaderdoctor.cures.extraction import Extraction, noun_of
from loaderdoctor.cures.hoist import keep_by_inputs, room_for
from loaderdoctor.cures.parts import Part, part_of
from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.calls import is_a_writing_mode
from loaderdoctor.probe.protocol.syntax import called_name

# Each read of these says where it reads, so one that stays open gives what a new one would.
_READ_BY_NAME = (
    *(
        "zipfile.ZipFile",
        "tarfile.TarFile",
        "h5py.File",
        "numpy.NpzFile",
        "numpy.memmap",
        "zarr.",
        "netCDF4.",
    ),
    *("pyarrow.ParquetFile", "sqlite3.Connection", "xarray."),
    *("rasterio.DatasetReader", "builtins.safe_open", "openslide.", "tifffile.TiffFile"),
)
_OPENS_ONLY_ONCE = ("lmdb.Environment", "builtins.Environment")
_FEWEST_FILES, _MOST_FILES = 4, 64  # that a process may hold open


def propose(survey: Survey) -> Iterator[Proposal]:
    calls = (node for node in survey.seen if isinstance(node, ast.Call) and survey.kind(node) == "handle")
    parts = (
        part_of(survey, [call])
        for call in calls
        if survey.type(call).startswith((*_READ_BY_NAME, *_OPENS_ONLY_ONCE))
    )
    found = [(part, _at_most(part)) for part in parts if part and 2 * len(set(part.keys)) <= len(part.keys)]
    for part, saves in sorted(found, key=lambda pair: -pair[1]):
        if saves >= WORTH_A_CURE and all(survey.kind(one) == "plain" for one in part.given):
            summary = "Open the file once in each process, and not for each sample"
            yield Proposal(summary, survey.place_of(part.nodes[0]), saves, list(part.nodes)).made_by(
                partial(_plan, part)
            )


def _variable(part: Part) -> ast.expr | None:
    parent = part.survey.parent(part.nodes[0])
    return parent.targets[0] if isinstance(parent, ast.Assign) else getattr(parent, "optional_vars", None)


def _uses(part: Part) -> list[ast.AST]:
    variable = _variable(part)
    read = (one for one in ast.walk(part.function) if isinstance(getattr(one, "ctx", None), ast.Load))
    return [one for one in read if variable and ast.unparse(one) == ast.unparse(variable)]


def _at_most(part: Part) -> float:
    """Some formats read their index at the first use, and not as they are opened."""
    survey = part.survey
    around = (survey.project.around(one) for one in (part.nodes[0], *_uses(part)))
    statements = {next(one for one in chain if isinstance(one, ast.stmt)) for chain in around}
    return min(1, survey.share(statements))


def _plan(part: Part, proposal: Proposal) -> Rewrite:
    survey, call = part.survey, part.nodes[0]
    assert isinstance(call, ast.Call)
    part.check_it_is_plain()
    part.check_its_files(proposal, part.paths)
    words = (getattr(one, "value", None) for one in (*call.args, *(one.value for one in call.keywords)))
    if any(map(is_a_writing_mode, words)):
        raise LeftOut("The file is opened for writing.")
    if survey.type(call).startswith(_OPENS_ONLY_ONCE):
        raise LeftOut("LMDB refuses to open a database again in a worker that was forked while it was open.")
    if why := survey.changes.to_files():  # An open file may be locked, or be left half written.
        raise LeftOut(why)
    if survey.model.settings["executor"] == "thread":
        raise LeftOut("The loader's threads would share one handle.")
    block = survey.parent(survey.parent(call))
    if isinstance(survey.parent(call), ast.withitem) and len(getattr(block, "items", ())) > 1:
        raise LeftOut("Its `with` opens other things too.")
    closings = [one for one in map(partial(_closing, survey), _uses(part)) if one]
    is_handed_on = isinstance(survey.parent(call), ast.Return) or any(
        isinstance(survey.parent(use), ast.Return | ast.withitem) for use in _uses(part)
    )
    if is_handed_on:
        raise LeftOut("The open file goes on to code that may close it.")
    room = min(_MOST_FILES, max(_FEWEST_FILES, 2 * room_for(part)))
    variable = _variable(part)
    noun = names.noun_for(variable) if variable else noun_of(part)

    def write(editing: Editing) -> None:
        name = names.new_name(survey, editing, f"open_{noun if len(noun) > 2 else 'file'}")
        extraction = Extraction(
            part, name, "Opened once in each process. Forked workers must not share a handle."
        )
        extraction.more["pid"] = lambda source, _: f"{source.imported('os')}.getpid()"
        keep_by_inputs(extraction, room, editing)
        for closing in closings:
            source, statement = editing.sources.statement(survey.project, closing)
            source.replace(statement, [])
        if isinstance(block, ast.With):
            _leave_open(editing, survey, block)

    return write


def _closing(survey: Survey, use: ast.AST) -> ast.stmt | None:
    call = survey.parent(survey.parent(use))
    if called_name(call) != "close":
        return None
    statement = survey.parent(call)
    if not isinstance(statement, ast.Expr):
        raise LeftOut("The file is closed inside a larger statement.")
    return statement


def _leave_open(editing: Editing, survey: Survey, block: ast.With) -> None:
    source, found = editing.sources.statement(survey.project, block)
    node = cst.ensure_type(found, cst.With)
    item, body = node.items[0], cst.ensure_type(node.body, cst.IndentedBlock)
    if item.asname is None:
        source.replace(node, list(body.body))
        return
    opening = cst.Assign([cst.AssignTarget(item.asname.name)], item.item)
    source.replace(node, [cst.SimpleStatementLine([opening], node.leading_lines, body.header), *body.body])


CURE = Cure("keep-open", propose)
