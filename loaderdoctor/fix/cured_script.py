"""The cures of a patch as plain line edits, which `run --with` can make without a parser."""

import difflib
import hashlib
import os
from pathlib import Path

from loaderdoctor.record import secrets
from loaderdoctor.record.cures import CuredFile, CuredScript
from loaderdoctor.record.version import Version


def cured_script(version: Version, keys: dict[str, str], typed: list[str]) -> CuredScript:
    known = secrets.known_secrets(typed, os.environ)
    try:
        files = [_cured_file(Path(file), content or b"") for file, content in version.files.items()]
    except UnicodeDecodeError:
        return CuredScript(files=None)
    is_fit = all(secrets.mask_text(text, known) == text for file in files for _, _, text in file.edits)
    return CuredScript(
        files=files if is_fit else None, keys={old: new for old, new in keys.items() if old != new}
    )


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
