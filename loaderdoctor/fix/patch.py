"""Turns a recommendation into a patch, a command, or both. It never writes to the user's files."""

import os
import re

import libcst as cst
import libcst.matchers as match

from loaderdoctor.fix.calls import SETTINGS, CallEdit
from loaderdoctor.fix.edits import process_lines
from loaderdoctor.fix.invocation import Invocation
from loaderdoctor.fix.ray_calls import call_directly
from loaderdoctor.fix.source import NoSafeEdit, Source
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record import secrets
from loaderdoctor.record.base import Location
from loaderdoctor.record.result import Result
from loaderdoctor.record.settings import Settings


def make_patch(result: Result, typed: list[str], python: str = "python") -> bytes | None:
    """Also fills in the recommendation's `diff` and `command`, or its `no_patch_because`."""
    advice, model = result.recommendation, Model.of(result)
    if advice is None or model is None:
        return None
    try:
        edit = _Edit(result, model, python)
        edit.apply(advice.settings)
        diffs = [source.diffs() for source in edit.sources.values()]
    except (NoSafeEdit, cst.CSTValidationError, cst.ParserSyntaxError) as reason:
        advice.no_patch_because = str(reason)
        return None
    shown = "\n".join(text for _, text in diffs if text)
    advice.diff = secrets.mask_text(shown, secrets.known_secrets(typed, os.environ)) or None
    if python != "python" or typed[:1] == ["--"]:  # another environment than loaderdoctor's own
        imported = [
            name
            for name in ("threadpoolctl", "loaderdoctor")
            if re.search(rf"(?m)^\+ (import|from) {name}", shown)
        ]
        needs = [f"The patch imports {name}. Install it where the script runs." for name in imported]
        advice.verify += [need for need in needs if need not in advice.verify]
    advice.command = edit.invocation.text() if edit.invocation.is_changed else None
    return b"".join(patch for patch, _ in diffs) or None


class _Edit:
    def __init__(self, result: Result, model: Model, python: str) -> None:
        self._model = model
        self._others = [one for one in result.loaders if one.key != model.loader.key]
        self.sources: dict[str, Source] = {}
        script = next(
            (word for word in result.command if word.endswith(".py") and os.path.isfile(word)), None
        )
        self.invocation = Invocation(result.command, python, self._source(script) if script else None)

    def _source(self, file: str) -> Source:
        real = os.path.realpath(file)
        if real not in self.sources:
            self.sources[real] = Source(file)
        return self.sources[real]

    def apply(self, changes: Settings) -> None:
        loader = self._model.loader
        for name, value in changes.get("env", {}).items():
            self.invocation.set_variable(name, value)
        in_main, in_worker = process_lines(self._model, changes)
        if in_main:
            self._before_the_loop(_known(loader.iterated_at), in_main)
        if loader.traits.tuned_as == "ray":
            if changes.get("executor") != "inline":
                raise NoSafeEdit("Only you know from which line on that argument stays the same.")
            call_directly(self._source(_known(loader.iterated_at).file), _known(loader.iterated_at))
        elif in_worker or changes.keys() & {"executor", *SETTINGS}:
            place = _known(loader.created_at)
            if any(other.created_at == place for other in self._others):
                raise NoSafeEdit(f"{place} builds another loader too, which was not measured.")
            source = self._source(place.file)
            CallEdit(source, loader, self.invocation).apply(changes, _without_imports(source, in_worker))

    def _before_the_loop(self, place: Location, lines: list[str]) -> None:
        """Before the outermost loop around that line, so that it runs once."""
        source = self._source(place.file)
        found = source.at(
            place, match.SimpleStatementLine() | match.For() | match.While() | match.With() | match.If()
        )
        if not found:
            raise NoSafeEdit(f"{place} holds no statement.")
        around = source.statements_around(found[-1])
        function = next((n for n, one in enumerate(around) if isinstance(one, cst.FunctionDef)), len(around))
        loops = [one for one in around[:function] if isinstance(one, (cst.For, cst.While))]
        for line in _without_imports(source, lines):
            source.insert_before(loops[-1] if loops else around[0], line)


def _known(place: Location | None) -> Location:
    if place is None:
        raise NoSafeEdit("No line of yours was seen to build or use it.")
    return place


def _without_imports(source: Source, lines: list[str]) -> list[str]:
    """Each line calls a function of one module, whose import goes to the top of the file."""
    calls = [line.rpartition("; ")[2] for line in lines]
    for call in calls:
        source.require(f"import {call.partition('.')[0]}")
    return calls
