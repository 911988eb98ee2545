"""Adds to each finding the source lines around its place."""

import linecache
import textwrap

from loaderdoctor.record import secrets
from loaderdoctor.record.result import Result
from loaderdoctor.record.traces import Excerpt

_AROUND, _WIDTH = 2, 200


def add_excerpts(result: Result, root: str = "") -> None:
    for finding in result.findings:
        if place := finding.location:
            first = max(1, place.line - _AROUND)
            text = "".join(linecache.getlines(root + place.file)[first - 1 : place.line + _AROUND])
            lines = [line[:_WIDTH] for line in textwrap.dedent(secrets.mask_text(text)).split("\n")]
            # The file may have been edited meanwhile.
            opening = secrets.mask_text(place.source)[:40]
            if opening and any(opening in line for line in lines[place.line - first :][:1]):
                finding.excerpt = Excerpt(first_line=first, lines=lines[: None if lines[-1] else -1])
