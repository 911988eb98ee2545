"""Turns a candidate into a patch, a command, or both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import libcst as cst
import libcst.matchers as match

from loaderdoctor.fix.diffs import diffs
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.fix.invocation import Invocation
from loaderdoctor.fix.origins import Origins
from loaderdoctor.fix.pool_calls import call_plainly
from loaderdoctor.fix.ray_calls import call_directly, send_once
from loaderdoctor.fix.safeguards import lost_inline
from loaderdoctor.fix.source import Source, Sources
from loaderdoctor.fix.spelling import ARGUMENTS, FromModule, class_for, is_executor, process_calls
from loaderdoctor.fix.values import Values
from loaderdoctor.model.bottleneck import Model
from loaderdoctor.record.base import Location
from loaderdoctor.record.candidate import Candidate
from loaderdoctor.record.result import Loader, Result
from loaderdoctor.record.settings import Settings
from loaderdoctor.record.version import Version
from loaderdoctor.source.refusal import NoSafeEdit as NoSafeEdit

_WHY = {
    "os": "lets loading use all of these CPUs",
    "torch": "torch's threads compete with loading for CPUs",
    "threadpoolctl": "the maths libraries' threads compete for CPUs",
    "cv2": "OpenCV's threads compete for CPUs",
}
_PACKAGES = ("threadpoolctl", "loaderdoctor")  # that a patch may import, and the script may not have


@dataclass(frozen=True)
class Fix:
    version: Version  # what `git apply` and the command give
    patch: bytes | None
    diff: str | None  # the changed lines
    patch_text: str | None  # None if it is not UTF-8
    command: str | None  # with secrets masked. None if it is unchanged.
    caveats: list[str]
    dropped: set[str]  # the fields of a batch that it leaves out, by path


def write_fix(
    result: Result,
    typed: list[str],
    python: str,
    candidate: Candidate,
    caps: Mapping[str, int] = {},
    cures: Sequence[Rewrite] = (),
) -> Fix:
    """Changes nothing. `caps` are the most workers that other loaders can safely have, by key."""
    try:
        edit = _Edit(result, candidate, typed, python)
        edit.apply(candidate, caps, cures)
        files = [file for file in edit.files() if file[1] != file[2]]
    except (cst.CSTValidationError, cst.ParserSyntaxError) as reason:
        raise NoSafeEdit(str(reason)) from None
    changes = [diffs(*file) for file in files]
    patch, invocation = b"".join(patch for patch, _ in changes), edit.invocation
    if not patch and invocation.text() is None:
        raise NoSafeEdit("The script's code already asks for these settings.")
    imported = {name for source in edit.sources.values() for name in source.new_packages()}
    names = [name for name in _PACKAGES if name in imported]
    it = "them" if names[1:] else "it"
    needs = [f"The patch imports {' and '.join(names)}. Install {it} where the script runs."] * bool(names)
    words = invocation.typed if invocation.typed != typed else None
    return Fix(
        version=Version({str(path): edited for path, _, edited, _ in files}, words, invocation.variables),
        patch=patch or None,
        diff="\n".join(text for _, text in changes if text) or None,
        patch_text=_as_text(patch),
        command=invocation.text(),
        caveats=list(dict.fromkeys([*needs, *edit.caveats])),
        dropped=edit.dropped,
    )


def _as_text(patch: bytes) -> str | None:
    try:
        return patch.decode() or None
    except UnicodeDecodeError:
        return None


def lost_by_going_inline(result: Result, typed: list[str], loader: Loader) -> list[str]:
    """For a change that has no patch."""
    return lost_inline(Origins(result.loaders, typed).project, loader)


class _Edit:
    def __init__(self, result: Result, candidate: Candidate, typed: list[str], python: str) -> None:
        self._result = result
        self._loaders = list({one.key: one for one in (*result.loaders, candidate.tuned)}.values())
        self._origins, self.sources = Origins(self._loaders, typed), Sources()
        self.invocation = Invocation(typed, python)
        self._values = Values(self._loaders, self._origins, self.sources, self.invocation)
        self.caveats, self.dropped = self._values.caveats, set[str]()

    def files(self) -> Iterator[tuple[Path, bytes, bytes, str]]:
        """Each before and after, and its encoding."""
        for path, source in self.sources.items():
            yield path, source.original, source.edited(), source.module.encoding
        for path, file in self._origins.outside.files.items():
            yield path, file.original, file.edited(), "utf-8-sig"

    def apply(self, candidate: Candidate, caps: Mapping[str, int], cures: Sequence[Rewrite]) -> None:
        editing = Editing(self.sources, self._values.call, set(), self.dropped)
        for cure in cures:
            cure(editing)
        changed = [(one, changes) for one in self._loaders if (changes := candidate.changes_of(one))]
        self._values.apply({one.key: _arguments(one, changes) for one, changes in changed}, caps)
        for loader, changes in changed:
            self._change_the_rest(loader, changes)
        self._values.finish()

    def _model_of(self, loader: Loader) -> Model:
        others = (model for model, _ in Model.of_others(self._result) if model.loader.key == loader.key)
        model = next(others, None) or Model.of(self._result)
        if model is None:
            raise NoSafeEdit("No loop was measured.")
        return model

    def _change_the_rest(self, loader: Loader, changes: Settings) -> None:
        self.invocation.variables.update(changes.get("env", {}))
        in_main, in_worker = process_calls(self._model_of(loader), changes)
        if in_main:
            self._before_the_loop(_known(loader.iterated_at), in_main)
        executor = changes.get("executor")
        if loader.traits.sends_tasks and executor == "inline":
            self._run_inline(loader)
            return
        if loader.traits.tuned_as == "ray":
            place = _known(loader.iterated_at)
            send_once(self.sources.of(place.file), place, loader.dataset, changes.get("send_once", []))
            return
        other = class_for(loader, executor)
        if other and loader.traits.sends_tasks:
            self._values.call(loader).use_pool(other)
        elif other:
            self._values.call(loader).use(other)
        if loader.traits.sends_tasks and "start_method" in changes:
            self._values.call(loader).start_pool_by(changes["start_method"])
        if in_worker:
            lines = _imported(self.sources.of(_known(loader.created_at).file), in_worker)
            self._values.call(loader).set_up_workers(lines)
        siblings = [
            one.name for one in self._loaders if one.is_built_by_the_call_of(loader) and one is not loader
        ]
        if (other or in_worker) and siblings:
            self.caveats.append(
                f"{loader.created_at} builds {' and '.join(siblings)} too, which changes with it."
            )

    def _run_inline(self, loader: Loader) -> None:
        self.caveats += lost_inline(self._origins.project, loader)
        if loader.traits.tuned_as == "ray":
            place = _known(loader.iterated_at)
            call_directly(
                self.sources.of(place.file), place, loader.tasks.references if loader.tasks else None
            )
            return
        source, built = self.sources.find(self._origins.project, self._origins.call(loader))
        stand_in = class_for(loader, "inline")
        if stand_in and not call_plainly(source, cst.ensure_type(built, cst.Call), is_executor(loader)):
            self._values.call(loader).use(stand_in)

    def _before_the_loop(self, place: Location, lines: list[FromModule]) -> None:
        """Before the outermost loop around that line, so that it runs once."""
        source = self.sources.of(place.file)
        found = source.at(
            place, match.SimpleStatementLine() | match.For() | match.While() | match.With() | match.If()
        )
        if not found:
            raise NoSafeEdit(f"{place} holds no statement.")
        around = source.statements_around(found[-1])
        function = next((n for n, one in enumerate(around) if isinstance(one, cst.FunctionDef)), len(around))
        loops = [one for one in around[:function] if isinstance(one, (cst.For, cst.While))]
        for line in _imported(source, lines):
            source.insert_before(loops[-1] if loops else around[0], line)


def _arguments(loader: Loader, changes: Settings) -> Settings:
    """Those of the changes that are values in the loader's or the pool's call."""
    if loader.traits.sends_tasks and changes.get("executor") == "inline":
        return {}
    names = ARGUMENTS[:1] if loader.traits.sends_tasks else ARGUMENTS
    return {name: changes[name] for name in names if name in changes}


def _known(place: Location | None) -> Location:
    if place is None:
        raise NoSafeEdit("No line of yours was seen to build or use it.")
    return place


def _imported(source: Source, calls: list[FromModule]) -> list[str]:
    for call in calls:
        source.require(call.module)
    return [f"{call}  # {_WHY[call.module]}" for call in calls]
