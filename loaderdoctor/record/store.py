"""Reads and writes results on disk, without ever replacing a file that loaderdoctor did not write."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from loaderdoctor.errors import UsageError
from loaderdoctor.record import input_limits, own_files
from loaderdoctor.record.own_files import (
    CHECK_FILE,
    DIGESTS_FILE,
    PATCH_FILE,
    RESULT_AND_REPORTS,
    RESULT_FILE,
)
from loaderdoctor.record.result import SCHEMA_VERSION, Result
from loaderdoctor.record.secrets.results import mask_result

MAX_RESULT_BYTES = 50_000_000
_UNFINISHED = ".loaderdoctor-partial"
_NUMBERS = re.compile(r"\[\n([-+.e\d,\s]+)\]")  # a list of them goes on one line


def load_result(path: Path) -> Result:
    path = path / RESULT_FILE if path.is_dir() else path
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_RESULT_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Give a run's folder or result.json."
        ) from None
    if len(content) > MAX_RESULT_BYTES:
        raise _over_a_limit(path, "is over 50 MB")
    if excess := input_limits.excess_in_json_text(content):
        raise _over_a_limit(path, excess)
    try:
        stored = json.loads(content)
    except RecursionError:
        raise _over_a_limit(path, input_limits.TOO_DEEP) from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON ({error}). Give a run's folder or result.json.") from None
    version = stored.get("schema_version") if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise UsageError(f"{path} is not a loaderdoctor result: it has no schema_version.")
    if version > SCHEMA_VERSION:
        raise UsageError(f"{path} has format {version}, newer than this release reads. Upgrade loaderdoctor.")
    if excess := input_limits.excess_in_result(stored):
        raise _over_a_limit(path, excess)
    try:
        return Result.model_validate(stored)
    except ValidationError as error:
        # error.errors() would build a table for each of what may be a million errors.
        listed = error.json(include_url=False, include_context=False, include_input=False)
        first, _ = json.JSONDecoder().raw_decode(listed, 1)
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path} is damaged at {where}: {first['msg']}. Run the sweep again.") from None


def _over_a_limit(path: Path, excess: str) -> UsageError:
    return UsageError(f"{path} {excess}, the limit for a result. Check that it is the right file.")


def result_json(result: Result) -> str:
    # Not pydantic's own writer, which refuses the stand-ins for file names that are not UTF-8.
    text = json.dumps(result.model_dump(), indent=2)
    return _NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[1].split())}]", text) + "\n"


def result_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Result.model_json_schema()}
    schema["required"] = ["schema_version", *schema["required"]]
    schema["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    del schema["properties"]["loaderdoctor_version"]["default"]
    return json.dumps(schema, indent=1) + "\n"


def write_whole(path: Path, content: str | bytes) -> None:
    """Whole or not at all, whenever this process dies."""
    partial = path.with_name(_UNFINISHED)
    partial.unlink(missing_ok=True)
    with partial.open("xb") as stream:
        stream.write(content if isinstance(content, bytes) else content.encode(errors="backslashreplace"))
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)


def is_foreign(path: Path, like: str | None = None) -> bool:
    """Whether something is there that is not loaderdoctor's own file of that name, or of the name `like`."""
    name = like or path.name
    if own_files.was_edited(path):
        return True
    if not os.path.lexists(path) or own_files.opens_like(name, path):
        return False
    if name == PATCH_FILE:
        return not _describes(_result_at(path.with_name(RESULT_FILE)), path)
    # A formatter may have rearranged a result that is committed.
    return name != RESULT_FILE or path.is_symlink() or _result_at(path) is None


def foreign_files(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if is_foreign(folder / name)]


def _result_at(file: Path) -> Result | None:
    try:
        return load_result(file) if os.path.isfile(file) else None
    except UsageError:
        return None


def _describes(result: Result | None, patch: Path) -> bool:
    advice = result.recommendation if result else None
    return advice is not None and own_files.is_patch_of(advice.diff, patch)


class FolderInUse(UsageError):
    """Another loaderdoctor holds it."""


class ResultFolder:
    """A folder that this process alone writes results to, for as long as it lives."""

    def __init__(self, path: Path, waits: bool = False) -> None:
        self.path = path
        self._lock = _lock(path, waits)

    @classmethod
    def new(cls, parent: Path, name: str) -> "ResultFolder":
        stem = f"{re.sub(r'[^0-9A-Za-z_.-]+', '_', name)[:80]}-{time.strftime('%Y%m%d-%H%M%S')}"
        _make(parent)
        for attempt in count(1):
            path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            except OSError as error:
                raise _unwritable(parent, error) from None
            return cls(path)
        raise AssertionError

    @classmethod
    def claim(
        cls, path: Path, names: Iterable[str] = RESULT_AND_REPORTS, waits: bool = False
    ) -> "ResultFolder":
        """`names` are the files that may be written, so that a refusal comes before anything runs.

        A monitor's folder is only ever held for a moment, so its writers wait for each other.
        """
        _make(path)
        folder = cls(path, waits)
        try:
            _check_is_for_results(path)
            if foreign := foreign_files(path, names):
                raise would_replace(path, foreign)
        except UsageError:
            folder.close()
            raise
        return folder

    def save(self, result: Result) -> None:
        """Masks its secrets first, in place, so that the reports that follow hold none either."""
        mask_result(result)
        # A patch is known by its result, so it must not outlive that.
        if not _describes(result, self.path / PATCH_FILE):
            self.write(PATCH_FILE, None)
        self.write(RESULT_FILE, result_json(result))

    def write(self, name: str, content: str | bytes | None) -> None:
        """None removes what an earlier run left under that name."""
        if is_foreign(self.path / name):
            if content is None:
                return
            raise would_replace(self.path, [name])
        try:
            if content is None:
                (self.path / name).unlink(missing_ok=True)
            else:
                self._write_and_note(name, content)
        except OSError as error:
            raise _unwritable(self.path, error) from None

    def _write_and_note(self, name: str, content: str | bytes) -> None:
        """The digest goes first and earlier ones stay, so a crash never makes a report look edited."""
        data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
        digests, line = own_files.head(self.path / DIGESTS_FILE), own_files.digest_line(name, data)
        if name != RESULT_FILE and line not in digests:  # a formatter may rearrange a result
            write_whole(self.path / DIGESTS_FILE, digests + line)
        write_whole(self.path / name, data)

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _check_is_for_results(path: Path) -> None:
    # A check of several scripts has its results in folders of their own.
    holds_a_check = own_files.opens_like(CHECK_FILE, path / CHECK_FILE)
    if (
        set(os.listdir(path)) - {_UNFINISHED, DIGESTS_FILE}
        and not holds_a_check
        and not _result_at(path / RESULT_FILE)
    ):
        raise UsageError(
            f"{path} has files in it and is not a loaderdoctor result, so it was left alone. "
            "Give --out a new or empty folder."
        )


def would_replace(folder: Path, names: list[str]) -> UsageError:
    return UsageError(
        f"loaderdoctor did not write {', '.join(names)} in {folder} as it is now, so that was left alone. "
        "Move it, or give --out a new or empty folder."
    )


def _unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot write results to {path}: {error.strerror}. Give --out another folder.")


def _make(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def _lock(path: Path, waits: bool) -> int | None:
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise FolderInUse(
            f"Another loaderdoctor is writing to {path}. Wait, or give --out another."
        ) from None
    except OSError:
        pass  # some network file systems have no locks
    return descriptor
