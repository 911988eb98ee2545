"""Reads a script's error messages. The kernel tells no one but the caller what it has refused."""

import re

DENIED = re.compile(
    r"[Pp]ermission denied(?! \(publickey|, please)|Read-only file system|readonly database|"
    r"unable to open database"
)
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
# These only say that another process failed. That one's own words come before them.
_RELAYED = re.compile(r"CalledProcessError|ChildFailedError|ProcessExitedException")
_CHAINED = ("During handling of the above", "The above exception was", "Original Traceback", "-- Process")
_RANK = re.compile(r"^\[\w+\]: ?")
_LAST_LINES = 12


def final(output: str) -> list[str]:
    """The lines that say why the script ended, last first. A warning that it lived through is not one."""
    lines = [_RANK.sub("", line) for line in output.splitlines()]
    said = [line for line in reversed(lines) if line.strip() and not line[0].isspace()]
    found: list[str] = []
    for place, line in enumerate(said):
        if not line.startswith("Traceback (most recent call last)"):
            found.append(line)
        elif any(map(_RELAYED.search, found[-_LAST_LINES * 4 :])) and not _is_chained(said, place):
            return found + final("\n".join(reversed(said[place + 1 :])))
        elif not _is_chained(said, place):
            return found
    return found[:_LAST_LINES]


def _is_chained(said: list[str], place: int) -> bool:
    return place + 1 < len(said) and said[place + 1].startswith(_CHAINED)


def is_relayed(lines: list[str]) -> bool:
    return any(map(_RELAYED.search, lines))


def paths_in(line: str) -> list[str]:
    """As Python, the shell, and the usual programs and libraries word it. The likeliest comes first."""
    quoted = re.findall("['\"\u2018`]([^'\"\u2018\u2019`]+)['\"\u2019`]", line)
    if paths := [text for text in reversed(quoted) if not DENIED.search(text)]:
        return paths
    parts = [part.strip() for part in line.split(": ")[1:]]
    words = [word.strip("()[],.:") if word[0] != "." else word for part in parts for word in part.split()]
    with_slash = [word for word in words if "/" in word or re.search(r"\w\.[A-Za-z]\w*$", word)]
    # As in "sh: 1: cannot create log: Permission denied".
    before_reason = [part.split()[-1] for part in parts[:-1] if part and not _is_wording(part)]
    return list(dict.fromkeys([*reversed(with_slash), *reversed(before_reason)]))


def _is_wording(part: str) -> bool:
    if _EXCEPTION.match(part) or re.fullmatch(r"(line )?\d+", part):
        return True
    return " " in part and not part.startswith("cannot create ")
