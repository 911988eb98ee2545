"""Decides whether the write guard is why a script failed, and which --allow-write would cure that."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loaderdoctor.probe.protocol.folder import READ_ONLY, REFUSED, STALE, UNSEEN
from loaderdoctor.system.guard import complaints
from loaderdoctor.system.guard.writes import Entry, outermost_missing

_NOT_WRITABLE = re.compile(r"(?i)read.?only|permission denied|bad file descriptor|no write intent|not writ")
_OVERLAY_ERRORS = re.compile(r"Value too large for defined|Invalid cross-device link|or resource busy")
_MISSING = re.compile(r"(?i)no such file|not found|not exist|nonexistent|(cannot|can't|unable to|failed to) ")
_SEEN_BY_THE_GUARD = re.compile(r"FileNotFoundError: \[Errno 2\] No such file or directory: ")
_COULD_NOT_OPEN = re.compile(r"(?i)(error|failed|cannot|can't|could not|unable)( \w+)? (open|creat|writ)")
_WRITING = re.compile(r"(?i)writ|sav(e|ing)|output|dump|export")
# These cannot use a placeholder. Into one, `cp -r` would go a level deeper.
_MAKES_IT_ANEW = re.compile(
    r"^(cp|mv): cannot create directory|^(gzip|pigz|xz|zstd|bzip2|bunzip2|ln|tar|sed): "
)
_WILL_BE_RENAMED = re.compile(r"\.(tmp|temp|part|partial|incomplete)$")
_NAMES_NO_FILE = "PermissionError: [Errno 13] Permission denied"  # as for a port
_CHANGES_ITS_FOLDER = re.compile(r"(?i)remove|move|rename|unlink|busy|cross-device|database|temporary")
_IS_IN_THE_WAY = re.compile(r"File exists|already exists")
_MAKES_A_FOLDER = re.compile(r"(?i)mkdir|create directory|create leading dir|work tree dir")
_HAS_A_REASON = re.compile(r"(?i)errno|os error|no such file|not exist|not found|no space")
_CANNOT_EXECUTE = 126
_CALLER_LINES = 10

_REFUSAL = "refused a write to {}"
_TOO_LARGE = "copies no file over 1 GiB, so it refused a write to {}"
_HIDDEN = "diverted {}, and compiled code or another program could not see it"
_STALE = "diverted {}, and another program was about to read the old version"
_PINNED = "had to make {} beforehand, and that was in a program's way"
_BEYOND_THE_OVERLAY = "could not catch a change to {}"


class Suspicion(NamedTuple):
    path: str
    deed: str  # what the guard did, with a place for the path
    line: str = ""  # the script's complaint
    is_certain: bool = True

    @property
    def needs_its_parent(self) -> bool:
        return bool(_MAKES_IT_ANEW.search(self.line) or _WILL_BE_RENAMED.search(os.path.basename(self.path)))


@dataclass
class Scene:
    """One trial's guard, as it stood."""

    working_folder: str
    shadow: str
    journal: list[Entry]
    allowed: list[str]
    is_closed: Callable[[str], bool]  # whether the kernel refuses writes there
    is_overlaid: Callable[[str], bool]

    def refusals(self, output: str) -> list[Suspicion]:
        """Whether or not the script lived through them."""
        lines = filter(complaints.DENIED.search, output.splitlines())
        named = [self._refusal(line, self._paths_in(line)) for line in lines]
        return [*self._journalled(REFUSED, _TOO_LARGE), *filter(None, named)]

    def unseen(self) -> list[Suspicion]:
        return self._journalled(UNSEEN, _HIDDEN)

    def cause(self, output: str, status: int | None, suspects: list[str]) -> Suspicion | None:
        """`suspects` are the paths that the failing lines had in hand."""
        if stale := self._journalled(STALE, _STALE):
            return stale[0]
        if status == _CANNOT_EXECUTE or "in _execute_child" in output[-1000:]:
            return None  # its own "Permission denied" is about a program's mode
        last, refusals = complaints.final(output), self.refusals(output)
        for line in last:
            paths = self._paths_in(line) + ([] if line == _NAMES_NO_FILE else suspects)
            if found := next(self._causes(line, paths, refusals), None):
                return found
            was_writing = _WRITING.search("\n".join(output.splitlines()[-_CALLER_LINES:]))
            gives_no_reason = _COULD_NOT_OPEN.search(line) and not _HAS_A_REASON.search(line)
            if was_writing and gives_no_reason and (found := self._refusal(line, paths)):
                return found
        if self.unseen() and complaints.is_relayed(last):
            return self.unseen()[-1]
        doubts = [*self.unseen(), *refusals]
        return doubts[-1]._replace(is_certain=False) if doubts else None

    def is_folder(self, suspicion: Suspicion) -> bool:
        return os.path.isdir(self.shadow + suspicion.path) or bool(_MAKES_A_FOLDER.search(suspicion.line))

    def _causes(self, line: str, paths: list[str], refusals: list[Suspicion]) -> Iterator[Suspicion]:
        if _NOT_WRITABLE.search(line):
            large = self._journalled(REFUSED, _TOO_LARGE) + self._journalled(READ_ONLY, _TOO_LARGE)
            for one in reversed(large):
                if not complaints.paths_in(line) or any(Path(one.path).is_relative_to(p) for p in paths):
                    yield one._replace(line=line)
        if _MISSING.search(line):
            for path in paths:
                yield from (one for one in refusals if _are_in_line(one.path, path) and _is_void(path))
                if not _SEEN_BY_THE_GUARD.search(line) and self._is_hidden(path):
                    yield Suspicion(path, _HIDDEN, line)
        if complaints.DENIED.search(line) and (refusal := self._refusal(line, paths)):
            yield refusal
        if _IS_IN_THE_WAY.search(line) and not line.startswith("FileExistsError"):
            for path in paths:
                if path in self.allowed and self.is_closed(os.path.dirname(path)):
                    yield Suspicion(path, _PINNED, line)
        if "Directory not empty" in line:
            for path in paths:
                holds_allowed = any(Path(path) in Path(inner).parents for inner in self.allowed)
                if holds_allowed and self.is_overlaid(path):
                    yield Suspicion(path, _BEYOND_THE_OVERLAY, line)
        if _OVERLAY_ERRORS.search(line):
            for path in filter(self.is_overlaid, paths):
                if _user_could_write(path):
                    yield Suspicion(path, _BEYOND_THE_OVERLAY, line)

    def _refusal(self, line: str, paths: list[str]) -> Suspicion | None:
        for path in paths:
            place = (
                os.path.dirname(path) if _CHANGES_ITS_FOLDER.search(line) or path in self.allowed else path
            )
            is_within_reach = _MAKES_A_FOLDER.search(line) or os.path.isdir(os.path.dirname(path))
            if self.is_closed(place) and is_within_reach and _user_could_write(path):
                return Suspicion(path, _REFUSAL, line)
        return None

    def _is_hidden(self, path: str) -> bool:
        places = (path, os.path.dirname(path))
        return any(_is_missing(place) and os.path.lexists(self.shadow + place) for place in places)

    def _journalled(self, action: str, deed: str) -> list[Suspicion]:
        return [Suspicion(entry.path, deed) for entry in self.journal if entry.action == action]

    def _paths_in(self, line: str) -> list[str]:
        typed = [path for path in complaints.paths_in(line) if "\0" not in path]
        return [os.path.realpath(os.path.join(self.working_folder, path)) for path in typed]


def _is_missing(path: str) -> bool:
    return not os.path.lexists(path)


def _is_void(path: str) -> bool:
    """A placeholder too."""
    return _is_missing(path) or (os.path.isfile(path) and not os.path.getsize(path))


def _are_in_line(one: str, other: str) -> bool:
    return Path(one).is_relative_to(other) or Path(other).is_relative_to(one)


def _user_could_write(path: str) -> bool:
    missing = outermost_missing(path)
    return os.access(os.path.dirname(missing) if missing else path, os.R_OK | os.W_OK)


def path_to_allow(suspicion: Suspicion, is_folder: bool, allowed: list[str]) -> str:
    """As little as will work, and more only if that much has been tried."""
    path, parent = suspicion.path, os.path.dirname(suspicion.path)
    if given := next((top for top in allowed if Path(path).is_relative_to(top)), None):
        return os.path.dirname(given)
    if outermost_missing(parent):
        return str(outermost_missing(parent))
    if suspicion.needs_its_parent or (_CHANGES_ITS_FOLDER.search(suspicion.line) and not is_folder):
        return parent
    if not _is_missing(path) or is_folder:
        return path
    # A new file often has another name in each run.
    has_renamed = any(os.path.dirname(top) == parent and _is_missing(top) for top in allowed)
    is_too_much = any(home.is_relative_to(parent) for home in (Path.cwd(), Path.home()))
    return path if is_too_much and not has_renamed else parent
