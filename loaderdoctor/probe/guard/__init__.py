"""Diverts the script's writes to a shadow folder, where its reads and listings find them."""

from __future__ import annotations

import os
import sys

from ..imports import ImportWatch


def install(folder: str, writable: list[str], imports: ImportWatch) -> None:
    try:
        from . import hooks, libraries
        from .changes import Changes
        from .journal import Journal
        from .view import View

        changes = Changes(View(folder, writable, Journal(folder)))
        hooks.install(changes)
        libraries.install(changes, imports)
    except BaseException as error:
        # Python would report a failed sitecustomize and go on, unguarded.
        print(f"loaderdoctor: the write guard could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)
