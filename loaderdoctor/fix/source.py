"""One of the user's files, and edits to a copy of it that keep its format and comments."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import libcst as cst
import libcst.matchers as match
from libcst.metadata import MetadataWrapper, ParentNodeProvider, PositionProvider

from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.record.base import Location

_TWO_BLANKS = [cst.EmptyLine(indent=False)] * 2


class NoSafeEdit(Exception):
    """Says why, in a sentence."""


def last_name(node: cst.CSTNode) -> str:
    return (
        node.attr.value
        if isinstance(node, cst.Attribute)
        else node.value
        if isinstance(node, cst.Name)
        else ""
    )


class Source:
    def __init__(self, file: str) -> None:
        self.path = Path(os.path.realpath(file))
        try:
            self._original = self.path.read_bytes()
            wrapper = MetadataWrapper(cst.parse_module(self._original))
        except (OSError, SyntaxError, ValueError, cst.ParserSyntaxError, RecursionError):
            raise NoSafeEdit(f"{file} could not be read as Python.") from None
        self.module = wrapper.module
        self._positions, self._parents = (
            wrapper.resolve(PositionProvider),
            wrapper.resolve(ParentNodeProvider),
        )
        self._replaced: dict[cst.CSTNode, Any] = {}
        self._inserted: dict[cst.CSTNode, list[cst.BaseStatement]] = defaultdict(list)
        self._imports: dict[str, str] = {}  # statements, and their modules

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def find(self, pattern: Any) -> Sequence[Any]:
        return match.findall(self.module, pattern)

    def at(self, place: Location, pattern: Any) -> list[Any]:
        """What matches and reaches over that line, outermost first."""
        line = "".join(self.module.code.split("\n")[place.line - 1 : place.line])
        if place.source.partition("***")[0] not in line:
            raise NoSafeEdit(f"{place} has changed since it was measured.")
        return [
            node
            for node in self.find(pattern)
            if self._positions[node].start.line <= place.line <= self._positions[node].end.line
        ]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def statements_around(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """Innermost first."""
        chain = [node, *self.ancestors(node)]
        return [one for one in chain if isinstance(self._parents.get(one), (cst.Module, cst.IndentedBlock))]

    def names_for(self, name: str) -> set[str]:
        aliases = self.find(match.ImportAlias(name=match.Name(name), asname=match.AsName()))
        return {name, *(self.code(alias.asname.name) for alias in aliases)}

    def unused_name(self, name: str) -> str:
        return self.unused_name(f"{name}_") if self.find(match.Name(name)) else name

    def replace(self, node: cst.CSTNode, new: Any) -> None:
        self._replaced[node] = new

    def insert_before(self, statement: cst.CSTNode, code: str) -> None:
        self._inserted[statement].append(cst.parse_statement(code))

    def require(self, module: str, name: str | None = None) -> None:
        self._imports[f"from {module} import {name}" if name else f"import {module}"] = module

    def new_packages(self) -> set[str]:
        """Those that the edits import, and the file did not."""
        return {self._imports[line].partition(".")[0] for line in self._missing_imports()[1]}

    def _missing_imports(self) -> tuple[int, list[str]]:
        """Where they go, and the statements."""
        touched = [self.statements_around(node)[-1] for node in (*self._replaced, *self._inserted)]
        body = list(self.module.body)
        first = min((place for place, one in enumerate(body) if any(one is t for t in touched)), default=0)
        is_import = match.SimpleStatementLine(body=[match.Import() | match.ImportFrom()])
        present = [place for place in range(first) if match.matches(body[place], is_import)]
        known = {line for place in present for line in self._one_by_one(body[place])}
        return present[-1] + 1 if present else first, [line for line in self._imports if line not in known]

    def _one_by_one(self, line: cst.CSTNode) -> Iterator[str]:
        """A line of imports, as one statement for each name."""
        statement = cst.ensure_type(line, cst.SimpleStatementLine).body[0]
        opening = self.code(statement).partition("import ")[0]
        for alias in match.findall(statement, match.ImportAlias()):
            if isinstance(alias, cst.ImportAlias) and not alias.asname:
                yield f"{opening}import {alias.evaluated_name}"

    def edited(self) -> bytes:
        place, missing = self._missing_imports()
        needed = map(cst.parse_statement, missing)
        edited = self.module.visit(_Editor(self._replaced, self._inserted))
        return edited.with_changes(body=[*edited.body[:place], *needed, *edited.body[place:]]).bytes

    def diffs(self) -> tuple[bytes, str]:
        """The patch, and its changed lines for display."""
        before, after = (_lines(text) for text in (self._original, self.edited()))
        if before == after:
            return b"", ""
        if not self.path.is_relative_to(Path.cwd().resolve()) or not is_user_file(str(self.path)):
            raise NoSafeEdit(f"{self.path.name} lies outside the project's folder, where the sweep ran.")
        name = self.path.relative_to(Path.cwd().resolve()).as_posix()
        if any(sign in name for sign in '\n\t"') or self.module.bytes != self._original:
            raise NoSafeEdit(f"The name or the bytes of {name} would not survive a patch.")
        # With no `diff --git` line, git takes paths from the working folder, not the repository's top.
        paths = [side + os.fsencode(name) + b"\t" * (" " in name) for side in (b"a/", b"b/")]
        lines = difflib.diff_bytes(difflib.unified_diff, before, after, paths[0], paths[1])
        patch = b"".join(
            line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
        )
        return patch, _shown(
            name, *([line.decode(self.module.encoding).rstrip() for line in side] for side in (before, after))
        )


def _lines(text: bytes) -> list[bytes]:
    *whole, last = text.split(b"\n")
    return [line + b"\n" for line in whole] + [last] * bool(last)


def _shown(name: str, before: list[str], after: list[str]) -> str:
    shown = []
    for action, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, before, after, False
    ).get_opcodes():
        lines = [f"- {line}" for line in before[start:end] if line] + [
            f"+ {line}" for line in after[new_start:new_end] if line
        ]
        if action != "equal" and lines:
            shown += [f"@@ {name}, {'before ' * (action == 'insert')}line {start + 1}", *lines]
    return "\n".join(shown)


class _Editor(cst.CSTTransformer):
    def __init__(
        self, replaced: dict[cst.CSTNode, Any], inserted: dict[cst.CSTNode, list[cst.BaseStatement]]
    ) -> None:
        self._replaced = replaced
        self._inserted = inserted

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if original_node not in self._inserted:
            return self._replaced.get(original_node, updated_node)
        new, own = list(self._inserted[original_node]), list(updated_node.leading_lines)
        blanks = next((place for place, line in enumerate(own) if line.comment), len(own))
        if isinstance(new[0], cst.FunctionDef):
            new[0], own = new[0].with_changes(leading_lines=_TWO_BLANKS), [*_TWO_BLANKS[blanks:], *own]
        else:  # a comment stays with its own statement
            new[0], own = new[0].with_changes(leading_lines=own[:blanks]), own[blanks:]
        return cst.FlattenSentinel([*new, updated_node.with_changes(leading_lines=own)])
