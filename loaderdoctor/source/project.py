"""The user's Python files, as syntax trees that know their parents and their imports."""

import ast
import functools
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from loaderdoctor.probe.protocol.syntax import parse
from loaderdoctor.record.base import Location
from loaderdoctor.source.refusal import NoSafeEdit

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_MOST_FILES = 60


class Project:
    def __init__(self, files: list[str], scripts: list[str]) -> None:
        """These are known to have run. The others are found by their imports."""
        self.scripts = [Path(os.path.realpath(file)) for file in scripts]
        self._entries = list(dict.fromkeys(Path(os.path.realpath(file)) for file in (*files, *scripts)))
        self._modules: dict[Path, ast.Module | None] = {}
        self._paths: dict[ast.AST, Path] = {}
        self._lines: dict[Path, list[str]] = {}
        self.parents: dict[ast.AST, ast.AST] = {}

    def module(self, file: str | Path) -> ast.Module | None:
        path = Path(os.path.realpath(file))
        if path not in self._modules:
            self._modules[path] = None
            try:
                text = importlib.util.decode_source(path.read_bytes())
            except (OSError, SyntaxError, ValueError):
                return None
            if (module := parse(text)) is None:
                return None
            self._modules[path] = module
            self._paths[module], self._lines[path] = path, text.split("\n")
            self.parents.update(
                (child, one) for one in ast.walk(module) for child in ast.iter_child_nodes(one)
            )
        return self._modules[path]

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def module_of(self, node: ast.AST) -> ast.AST:
        return [node, *self.around(node)][-1]

    def path_of(self, node: ast.AST) -> Path:
        return self._paths[self.module_of(node)]

    def place_of(self, node: ast.expr | ast.stmt) -> Location:
        path = self.path_of(node)
        return Location(file=str(path).removeprefix(os.getcwd() + os.sep), line=node.lineno)

    def span_of(self, node: ast.expr | ast.stmt) -> tuple[tuple[int, int], ...]:
        """Lines and columns, in characters."""
        lines = self._lines[self.path_of(node)]
        ends = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset)
        return tuple((line, len(lines[line - 1].encode()[:column].decode())) for line, column in ends)

    def calls_at(self, place: Location) -> list[ast.Call]:
        """Those that reach over that line, outermost first."""
        module = self.module(place.file)
        if module is None:
            raise NoSafeEdit(f"{place.file} could not be read as Python.")
        line = "".join(self._lines[self._paths[module]][place.line - 1 : place.line])
        if place.source.partition("***")[0] not in line:
            raise NoSafeEdit(f"{place} has changed since it was measured.")
        calls = (one for one in ast.walk(module) if isinstance(one, ast.Call))
        return [one for one in calls if one.lineno <= place.line <= (one.end_lineno or 0)]

    def imported(self, name: str, level: int, by: ast.AST) -> ast.Module | None:
        folders = list(self.path_of(by).parents)
        beside = [entry.parent for entry in reversed(self._entries)]
        for root in folders[level - 1 : level] if level else [*beside, Path.cwd(), *folders[:4]]:
            stem = root.joinpath(*name.split("."))
            for file in (Path(f"{stem}.py"), stem / "__init__.py"):
                if os.path.isfile(file):
                    return self.module(file)
        return None

    @functools.cached_property
    def modules(self) -> list[ast.Module]:
        found = list(filter(None, map(self.module, self._entries)))
        for module in found:
            for name, level in _imports(module) if len(found) < _MOST_FILES else ():
                if (other := self.imported(name, level, module)) and other not in found:
                    found.append(other)
        return found

    @functools.cached_property
    def calls(self) -> list[ast.Call]:
        """In all the files."""
        return [one for module in self.modules for one in ast.walk(module) if isinstance(one, ast.Call)]


def _imports(module: ast.Module) -> Iterator[tuple[str, int]]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or "", node.level
            yield from ((f"{node.module or ''}.{alias.name}", node.level) for alias in node.names)
