"""Tells the files that loaderdoctor wrote from the user's, by what is in them."""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

RESULT_FILE, PATCH_FILE = "result.json", "fix.patch"
CHECK_FILE, JUNIT_FILE = "check.md", "junit.xml"
DIGESTS_FILE = ".loaderdoctor-written"  # a name and a digest for each report that was written to its folder
CHECK_MARK = "<!-- loaderdoctor check -->"

# How each has begun since the first release. A changed opening needs the earlier one beside it.
_REPORT_OPENINGS = {
    "report.md": rb"# loaderdoctor (sweep|profile|verify|monitor|attach)(: .*)?\r?\n\r?\n\*\*",
    "report.html": rb"<!doctype html>\s*<html[^>]*>\s*<head>\s*(<(meta|link) .*\s*)+<title>loaderdoctor: ",
    "throughput.svg": rb'<svg [^>]* aria-label="Throughput against workers\. The fastest row is ',
    "trials.csv": rb"settings,executor,num_workers,start_method,persistent_workers,prefetch_factor,",
    "timeline.perfetto.json": rb'\{"traceEvents":\[\{"ph":"M","name":"process_name","pid":1,'
    rb'"args":\{"name":"(As it is|With the change)"',
    "stacks.speedscope.json": rb'\{"\$schema": "[^"]*", "exporter": "loaderdoctor"',
}
_OPENINGS = {
    **_REPORT_OPENINGS,
    RESULT_FILE: rb'\{\s*"schema_version": \d+,\s*"loaderdoctor_version": ',
    CHECK_FILE: re.escape(CHECK_MARK.encode()),
    JUNIT_FILE: rb'<\?xml [^>]*>\s*<testsuites name="loaderdoctor"',
}
REPORT_FILES = tuple(_REPORT_OPENINGS)
RESULT_AND_REPORTS = (RESULT_FILE, *REPORT_FILES)
CHECK_FILES = (CHECK_FILE, JUNIT_FILE)
_HEAD_BYTES = 1 << 22  # report.md opens with the whole command line


def head(path: Path) -> bytes:
    """Nothing for what loaderdoctor never leaves behind: a link, a folder, a pipe or an unreadable file."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return b""
        with path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)
    except OSError:
        return b""


def opens_like(name: str, path: Path) -> bool:
    """Whether `path` begins as loaderdoctor's file of that name does."""
    return name in _OPENINGS and re.match(_OPENINGS[name], head(path)) is not None


def digest_line(name: str, content: bytes) -> bytes:
    return f"{name} {hashlib.sha256(content).hexdigest()}\n".encode()


def was_edited(path: Path) -> bool:
    """Whether loaderdoctor wrote a file of that name there, and this is not what it wrote."""
    lines = head(path.with_name(DIGESTS_FILE)).splitlines(keepends=True)
    written = [line for line in lines if line.startswith(os.fsencode(path.name) + b" ")]
    try:
        return bool(written) and path.is_file() and digest_line(path.name, path.read_bytes()) not in written
    except OSError:
        return True


def is_patch_of(shown: str | None, path: Path) -> bool:
    """A patch bears no mark. It is known by the lines that its result shows as `recommendation.diff`."""
    patch = head(path).decode("ascii", "ignore")
    if not shown or not patch.startswith("--- a/"):
        return False
    lines = [line for line in patch.split("\n") if not line.startswith(("--- a/", "+++ b/"))]
    for found, told in zip(_net_changes(lines), _net_changes(shown.split("\n")), strict=True):
        # The result has its secrets masked, so a line counts only up to its first mask.
        openings = [line.partition("***")[0] for line in told]
        if len(found) != len(told) or not all(any(a.startswith(b) for a in found) for b in openings):
            return False
    return True


def _net_changes(lines: Iterable[str]) -> tuple[list[str], list[str]]:
    """The lines added and removed, whatever the file's encoding and however the diff was aligned."""
    signed: dict[str, Counter[str]] = {"+": Counter(), "-": Counter()}
    for line in lines:
        if line[:1] in signed and (text := re.sub(r"[^!-~]", "", line[1:])):
            signed[line[0]][text] += 1
    return list((signed["+"] - signed["-"]).elements()), list((signed["-"] - signed["+"]).elements())
