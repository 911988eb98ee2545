"""A changed file, as a patch and as lines to show."""

import difflib
import os
from pathlib import Path

from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.record.secrets import mask_text
from loaderdoctor.source.refusal import NoSafeEdit

_CONTEXTS = (3, 2, 1)  # lines around a change. `git apply` needs one.


def diffs(path: Path, original: bytes, edited: bytes, encoding: str = "utf-8-sig") -> tuple[bytes, str]:
    before, after = _lines(original), _lines(edited)
    if not path.is_relative_to(Path.cwd().resolve()) or not is_user_file(str(path)):
        raise NoSafeEdit(f"{path.name} lies outside the project's folder, where the sweep ran.")
    name = path.relative_to(Path.cwd().resolve()).as_posix()
    if any(sign in name for sign in '\n\t"'):
        raise NoSafeEdit(f"The name of {name} would not survive a patch.")
    # With no `diff --git` line, git takes paths from the working folder, not the repository's top.
    paths = [side + os.fsencode(name) + b"\t" * (" " in name) for side in (b"a/", b"b/")]
    patches = [_patch(before, after, paths, context) for context in _CONTEXTS]
    patch = next((one for one in patches if not _holds_a_secret(one)), patches[-1])
    return patch, _shown(
        name, *([line.decode(encoding).rstrip() for line in side] for side in (before, after))
    )


def _patch(before: list[bytes], after: list[bytes], paths: list[bytes], context: int) -> bytes:
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, paths[0], paths[1], n=context)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def _holds_a_secret(patch: bytes) -> bool:
    text = patch.decode(errors="replace")
    return mask_text(text) != text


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
