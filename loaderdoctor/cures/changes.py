"""Leaves a cure out if the rest of the script may change what it would keep."""

import ast
import os
from collections.abc import Iterable, Mapping

from loaderdoctor.probe.protocol.parts import Site
from loaderdoctor.probe.protocol.survey import LateChange, Later


class Changes:
    """Each method returns the reason to leave a cure out, or None."""

    def __init__(self, later: Later, by_node: Mapping[ast.AST, LateChange]) -> None:
        self._later, self._by_node = later, by_node

    def to(self, nodes: Iterable[ast.AST]) -> str | None:
        """Looks at what these nodes read, themselves or in the functions that they call."""
        return self.in_words(next((self._by_node[one] for one in nodes if one in self._by_node), None))

    def within(self, nodes: Iterable[ast.AST]) -> str | None:
        return self.to(one for node in nodes for one in ast.walk(node))

    def to_the_way_of_fetching(self) -> str | None:
        """Any change counts that does more than give an array other numbers."""
        found = filter(None, (self._later["changed_fetch"], *self._by_node.values()))
        return self.in_words(next((one for one in found if not one["is_in_place"]), None))

    def in_words(self, change: LateChange | None) -> str | None:
        if doubt := self._later["doubt"]:
            return f"{doubt}, so it is not known what the script changes as it trains."
        return change and f"It depends on {change['name']}, which {_at(change['site'])} may change."

    def to_files(self, are_watched: bool = False) -> str | None:
        """A cure that watches a file looks at its time of change, which shows most writes."""
        found = next(
            (one for one in self._later["files"] if one["may_keep_the_time"] or not are_watched), None
        )
        return found and f"It reads files, and {_at(found['site'])} may write them as the script trains."


def _at(site: Site) -> str:
    return f"{os.path.basename(site['file'])}:{site['line']}"
