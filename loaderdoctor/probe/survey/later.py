"""Asks the analysis of late changes about the code that was surveyed."""

from __future__ import annotations

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable

from ..effects import Effects, texts
from ..effects.ledger import Change, FileWrite
from ..effects.things import WILD
from ..protocol import calls
from ..protocol.survey import ChangedNode, FileChange, LateChange, Later, span_of
from ..script.scopes import site_in

_A_CHECKPOINT = re.compile(r"state_dict|checkpoint|ckpt|savefig|pretrained|save_model|\blog", re.IGNORECASE)
_ONE_FOR_EACH_SAMPLE = 4  # files of one kind, from which on the others beside them are taken to be read too


def late_change(change: Change) -> LateChange:
    return LateChange(name=change.name, site=site_in(*change.line), is_in_place=change.is_in_place)


def describe(effects: Effects, paths: Iterable[str]) -> Later:
    """`paths` are the files and folders that the surveyed samples named."""
    read = [*effects.files_read, *_with_their_neighbours(paths)]
    return Later(
        doubt=effects.doubt,
        changed=[
            ChangedNode(
                file=file,
                span=span_of(node),
                is_statement=isinstance(node, ast.stmt),
                change=late_change(change),
            )
            for (file, node), change in effects.changed_nodes.items()
        ],
        changed_fetch=late_change(effects.changed_fetch) if effects.changed_fetch else None,
        files=[
            FileChange(
                site=site_in(*one.change.line), may_keep_the_time=calls.may_keep_the_time_of_change(one.call)
            )
            for one in effects.file_writes
            if _may_write(one, read)
        ],
        runs_for_later_objects=effects.runs_for_later_objects,
        is_loader_rebuilt=effects.is_loader_rebuilt,
        builds_other_loaders=effects.builds_other_loaders,
    )


def _with_their_neighbours(paths: Iterable[str]) -> list[str]:
    """A folder is left out, since most are only the way to a file. Listing one is a read of its own."""
    by_ending: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_ending[os.path.splitext(path)[1]] += (
            [] if os.path.isdir(path) and "." not in os.path.basename(path) else [path]
        )
    many = (
        f"{os.path.commonpath(found)}/{WILD}{ending}"
        for ending, found in by_ending.items()
        if len(found) >= _ONE_FOR_EACH_SAMPLE
    )
    return [*many, *(path for found in by_ending.values() for path in found)]


def _may_write(write: FileWrite, read: list[str]) -> bool:
    """Where one of the two paths is not known, any file but a checkpoint or a log may be the one."""
    if read and write.patterns != [WILD]:
        return any(texts.may_be_one_file(one, other) for one in write.patterns for other in read)
    return not _A_CHECKPOINT.search(ast.unparse(write.change.line.node).partition("\n")[0])
