"""Finds the loaders that the script only builds after the loop that is running, as for a final test."""

from __future__ import annotations

import ast

from ..protocol import syntax
from ..protocol.parts import Site
from ..protocol.syntax import called_name, nodes_of
from .scopes import Around, site_in


def find(places: list[Around], only_sharers: bool) -> list[tuple[Site, int]]:
    """Returns each with its last line. `only_sharers` leaves out those whose workers are written out."""
    found = {}
    for place in places:
        file, calls = place.scope.file, [one for one in nodes_of(place.later) if isinstance(one, ast.Call)]
        called = set(map(called_name, calls))
        for node in ast.walk(syntax.tree(file)):
            if isinstance(node, ast.FunctionDef) and node.name in called:
                calls += [one for one in nodes_of(node.body) if isinstance(one, ast.Call)]
        for call in calls:
            counts = (one.value for one in call.keywords if one.arg in ("num_workers", None))
            is_safe = only_sharers and all(isinstance(count, ast.Constant) for count in counts)
            if called_name(call).endswith("DataLoader") and not is_safe:
                found[file, call.lineno] = site_in(file, call), call.end_lineno or call.lineno
    return list(found.values())
