"""The change for someone who has only the report: code to copy, and the patch to save."""

import base64
import re
from dataclasses import dataclass, field

from loaderdoctor.record.result import Recommendation
from loaderdoctor.report.text import printable

MOST_OLD_LINES = 3  # More are folded away, or they would push the new code off the screen.
_LANGUAGES = {"py": "python", "yaml": "yaml", "yml": "yaml", "json": "json", "toml": "toml"}


@dataclass
class Hunk:
    place: str
    removed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)

    @property
    def language(self) -> str:
        suffix = re.search(r"\.(\w+), [^,]*$", self.place)
        return _LANGUAGES.get(suffix[1].lower(), "") if suffix else ""


def hunks(diff: str) -> list[Hunk]:
    """From `Recommendation.diff`, without its signs."""
    found: list[Hunk] = []
    for line in diff.split("\n"):
        sign, _, rest = line.partition(" ")
        if sign not in ("+", "-"):
            found.append(Hunk(line.removeprefix("@@ ")))
            continue
        found = found or [Hunk("")]
        (found[-1].added if sign == "+" else found[-1].removed).append(rest)
    return found


def patch_address(advice: Recommendation) -> str | None:
    """Base64 keeps line ends and control characters, which HTML would change."""
    if not advice.patch:
        return None
    return "data:application/octet-stream;base64," + base64.b64encode(advice.patch.encode()).decode()


def patch_as_text(advice: Recommendation) -> str | None:
    """None if a block of Markdown would change a byte of it."""
    patch = advice.patch
    return patch[:-1] if patch and patch.endswith("\n") and printable(patch) == patch else None


def without_patch(advice: Recommendation) -> str:
    if "***" in (advice.diff or ""):
        opening = (
            "Secrets are shown as ***, so put them back in what you copy. The patch is not in this report"
        )
    else:
        opening = "The patch is not in this report"
    beside = f"ask for {advice.patch_file}, or " if advice.patch_file else ""
    return f"{opening}: {beside}copy the new lines to the places named, last first."
