"""Diverts the script's writes to a shadow folder, where its reads and listings find them."""

from __future__ import annotations

import os
import sys

from ..core.imports import ImportWatch
from ..protocol.folder import OWN_FAULT
from ..protocol.plan import Plan


def install(plan: Plan, imports: ImportWatch) -> None:
    try:
        from . import hooks, libraries, modules, suspects
        from .changes import Changes
        from .journal import Journal
        from .view import View

        changes = Changes(View(plan, Journal(plan.folder)))
        hooks.install(changes)
        libraries.install(changes, imports)
        modules.install(changes.view)
        suspects.install()
    except BaseException as error:
        # Python would report a failed sitecustomize and go on, unguarded.
        print(f"{OWN_FAULT} the write guard could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)
