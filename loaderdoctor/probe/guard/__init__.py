"""Diverts the script's writes to a shadow folder, and holds back its requests that change something."""

from __future__ import annotations

import os
import sys

from ..core.imports import ImportWatch
from ..protocol.folder import OWN_FAULT
from ..protocol.plan import Plan


def install(plan: Plan, imports: ImportWatch) -> None:
    try:
        from . import hooks, libraries, modules, ranks, sockets, suspects
        from .changes import Changes
        from .journal import Journal
        from .view import View

        changes = Changes(View(plan, Journal(plan.folder)))
        hooks.install(changes)
        libraries.install(changes, imports)
        modules.install(changes.view)
        suspects.install()
        sockets.install(plan, imports)
        imports.after("torch.distributed", ranks.install)
    except BaseException as error:
        # Python would report a failed sitecustomize and go on, unguarded.
        print(f"{OWN_FAULT} the write guard could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)
