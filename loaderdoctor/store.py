"""Reads and writes results on disk, without ever overwriting what is not one."""

import json
import os
import re
import sys
import time
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from loaderdoctor.errors import UsageError
from loaderdoctor.result import SCHEMA_VERSION, Result

RESULT_FILE, PATCH_FILE = "result.json", "fix.patch"
MAX_RESULT_BYTES = 50_000_000
CHECK_FILE, CHECK_MARK = "check.md", "<!-- loaderdoctor check -->"
_UNFINISHED = ".loaderdoctor-partial"
_NUMBERS = re.compile(r"\[\n([-+.e\d,\s]+)\]")  # a list of them goes on one line


def load_result(path: Path) -> Result:
    path = path / RESULT_FILE if path.is_dir() else path
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_RESULT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the result.json of a sweep.") from None
    if len(content) > MAX_RESULT_BYTES:
        raise UsageError(f"{path} is over 50 MB, the limit for a result. Check that it is the right file.")
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}). Give the result.json of a sweep.") from None
    version = stored.get("schema_version") if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise UsageError(f"{path} is not a loaderdoctor result: it has no schema_version.")
    if version > SCHEMA_VERSION:
        raise UsageError(f"{path} has format {version}, newer than this release reads. Upgrade loaderdoctor.")
    try:
        return Result.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path} is damaged at {where}: {first['msg']}. Run the sweep again.") from None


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


def _holds_a_check(path: Path) -> bool:
    """That of several scripts, whose results are in folders of their own."""
    try:
        with (path / CHECK_FILE).open("rb") as stream:
            return stream.read(len(CHECK_MARK)) == CHECK_MARK.encode()
    except OSError:
        return False


class ResultFolder:
    """A folder that this process alone writes results to, for as long as it lives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = _lock(path)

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
    def claim(cls, path: Path) -> "ResultFolder":
        _make(path)
        folder = cls(path)
        if set(os.listdir(path)) - {_UNFINISHED} and not _holds_a_check(path):
            try:
                load_result(path / RESULT_FILE)
            except UsageError:
                folder.close()
                raise UsageError(
                    f"{path} has files in it and is not a loaderdoctor result, so it was left alone. "
                    "Give --out a new or empty folder."
                ) from None
        return folder

    def save(self, result: Result) -> None:
        self.write(RESULT_FILE, result_json(result))

    def write(self, name: str, content: str | bytes | None) -> None:
        """None removes what an earlier run left under that name."""
        try:
            if content is None:
                (self.path / name).unlink(missing_ok=True)
            else:
                write_whole(self.path / name, content)
        except OSError as error:
            raise _unwritable(self.path, error) from None

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot write results to {path}: {error.strerror}. Give --out another folder.")


def _make(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def _lock(path: Path) -> int | None:
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise UsageError(f"Another loaderdoctor is writing to {path}. Wait, or give --out another.") from None
    except OSError:
        pass  # some network file systems have no locks
    return descriptor
