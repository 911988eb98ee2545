"""The user's dataset code as syntax trees, with what the probe saw each part do."""

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from loaderdoctor.cures.changes import Changes
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.survey import ChangedNode, Seen, Value, span_of
from loaderdoctor.probe.protocol.syntax import called_name
from loaderdoctor.record.base import Location
from loaderdoctor.source.project import Project

Code = ast.expr | ast.stmt
Report = TypeVar("Report", bound=Seen | ChangedNode)


class Survey:
    def __init__(self, found: events.Surveyed, model: Model, findings: Iterable[str]) -> None:
        self.found, self.model, self.findings = found, model, set(findings)
        loader = model.loader
        places = [loader.created_at, loader.iterated_at, loader.fetched_at, *loader.called_from]
        files = [*(one["file"] for one in found.nodes), *(place.file for place in places if place)]
        self.project = Project(list(dict.fromkeys(files)), [])
        self.seen: dict[ast.AST, Seen] = self._by_node(found.nodes)
        changed: dict[ast.AST, ChangedNode] = self._by_node(found.later["changed"])
        self.changes = Changes(found.later, {node: one["change"] for node, one in changed.items()})

    def _by_node(self, reports: Sequence[Report]) -> dict[ast.AST, Report]:
        by_place = {(one["file"], one["is_statement"], *one["span"]): one for one in reports}
        found: dict[ast.AST, Report] = {}
        for file in {one["file"] for one in reports}:
            for node in ast.walk(self.project.module(file) or ast.Pass()):
                if isinstance(node, Code) and (
                    report := by_place.get((file, isinstance(node, ast.stmt), *span_of(node)))
                ):
                    found[node] = report
        return found

    @functools.cached_property
    def functions(self) -> list[ast.FunctionDef]:
        found = {self.function_of(node) for node in self.seen}
        return sorted(found, key=lambda one: (self.project.path_of(one), one.lineno))

    def function_of(self, node: ast.AST) -> ast.FunctionDef:
        return next(one for one in self.project.around(node) if isinstance(one, ast.FunctionDef))

    def parent(self, node: ast.AST) -> ast.AST:
        return self.project.parents[node]

    def is_method(self, function: ast.FunctionDef) -> bool:
        first = [one.arg for one in function.args.args[:1]]
        return isinstance(self.parent(function), ast.ClassDef) and first == ["self"]

    def value(self, node: ast.AST) -> Value | None:
        return self.seen[node]["value"] if node in self.seen else None

    def kind(self, node: ast.AST) -> str:
        value = self.value(node)
        return value["kind"] if value else ""

    def type(self, node: ast.AST) -> str:
        value = self.value(node)
        return value["type"] if value else ""

    def runs(self, node: ast.AST) -> int:
        return self.seen[node]["runs"] if node in self.seen else 0

    def share(self, nodes: Iterable[ast.AST]) -> float:
        """Of a sample's time."""
        return sum(self.seen[one]["nanoseconds"] for one in nodes if one in self.seen) / max(
            1, self.found.nanoseconds
        )

    def within(self, nodes: Iterable[ast.AST]) -> Iterator[Seen]:
        return (self.seen[one] for node in nodes for one in ast.walk(node) if one in self.seen)

    def doubt(self, nodes: Iterable[ast.AST]) -> str:
        """The innermost says most."""
        return next((one["doubt"] for one in reversed(list(self.within(nodes))) if one["doubt"]), "")

    def place_of(self, node: Code) -> Location:
        return self.project.place_of(node)

    def overlap(self, ours: Sequence[ast.AST], theirs: Sequence[ast.AST]) -> bool:
        """In the text, or because one calls the function that holds the other."""
        inside = {one for node in ours for one in ast.walk(node)}
        # Not by any node: all reads share one `ast.Load`.
        is_in_the_text = any(
            one in inside for node in theirs for one in ast.walk(node) if isinstance(one, Code)
        )
        return is_in_the_text or self._calls(ours, theirs) or self._calls(theirs, ours)

    def _calls(self, outer: Sequence[ast.AST], inner: Sequence[ast.AST]) -> bool:
        beneath = self.beneath(outer)
        return any(node in self.seen and self.function_of(node) in beneath for node in inner)

    def beneath(self, nodes: Sequence[ast.AST]) -> list[ast.FunctionDef]:
        """The functions that they may call, at any depth."""
        named = {called_name(one) for node in nodes for one in ast.walk(node)}
        named.update(name for one in self.within(nodes) for name in one["reads"])
        return [one for one in self.functions if one.name in named]

    @property
    def processes(self) -> int:
        """That may each keep a copy, also once workers are added."""
        model = self.model
        return max(model.settings["num_workers"], round(model.cpus), 1) * model.baseline.ranks
