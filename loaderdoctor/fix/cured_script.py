"""The cures of a patch as plain line edits, which `run --with` can make without a parser."""

import difflib
import hashlib
import os
from pathlib import Path

from loaderdoctor.record.cures import CuredFile, CuredScript
from loaderdoctor.record.version import Version


def cured_script(version: Version, keys: dict[str, str]) -> CuredScript:
    try:
        files = [_cured_file(Path(file), content or b"") for file, content in version.files.items()]
    except UnicodeDecodeError:
        return CuredScript(files=None)
    return CuredScript(files=files, keys={old: new for old, new in keys.items() if old != new})


def _cured_file(path: Path, content: bytes) -> CuredFile:
    original = path.read_bytes()
    before, after = original.splitlines(keepends=True), content.splitlines(keepends=True)
    changes = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return CuredFile(
        file=os.path.relpath(path),
        digest=hashlib.sha256(original).hexdigest(),
        edits=[
            (start, end, b"".join(after[new_start:new_end]).decode())
            for action, start, end, new_start, new_end in changes
            if action != "equal"
        ],
    )
