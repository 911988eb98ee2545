"""Finds a config or result that would take too much memory or time, before it does.

Each function names the limit that is passed, or returns None.
"""

import re
from collections.abc import Collection
from itertools import accumulate
from typing import Any

MAX_LEVELS = 32
MAX_NAME_LENGTH = 100
MAX_CONFIG_TABLES = 50_000
MAX_OPTION_VALUES = 20_000
MAX_RESULT_VALUES = 1_000_000
MAX_RESULT_LISTS = 200_000
MAX_RESULT_RECORDS = 50_000
MAX_TRIALS = 5_000
_CHECKSUMS_A_LIST = 500

TOO_DEEP = f"is nested over {MAX_LEVELS} levels deep"
# Every closing quote is optional, so that an unclosed string is read once and not from each quote on.
_TOML_TEXT = re.compile(
    r'"""(?:[^"\\]+|\\.|"(?!""))*"{0,5}'
    r"|'''(?:[^']+|'(?!''))*'{0,5}"
    r'|"(?:[^"\\\n]+|\\.)*"?'
    r"|'[^'\n]*'?"
    r"|#[^\n]*",
    re.DOTALL,
)


def excess_in_toml_text(text: str) -> str | None:
    """tomllib needs a kilobyte for each table, and memory by the square of the parts of one key."""
    bare = _TOML_TEXT.sub("", text)
    most_dots = max(piece.count(".") for piece in re.split(r"[=,\n]", bare))
    depths = accumulate(1 if sign in "[{" else -1 for sign in re.findall(r"[][{}]", bare))
    if max(most_dots, max(depths, default=0)) > MAX_LEVELS:
        return TOO_DEEP
    if sum(map(bare.count, ".[{")) > MAX_CONFIG_TABLES:
        return f"has over {MAX_CONFIG_TABLES:,} tables, arrays and dots in keys"
    return None


def excess_in_options(table: dict[str, Any]) -> str | None:
    return _excess(table, MAX_OPTION_VALUES)


def excess_in_json_text(content: bytes) -> str | None:
    """Parsing turns three bytes into a table of sixty. A value and its name have four quotes at most."""
    if max(content.count(b"{") + content.count(b"["), content.count(b'"') // 4) > MAX_RESULT_VALUES:
        return f"has over {MAX_RESULT_VALUES:,} values"
    return None


def excess_in_result(stored: dict[str, Any]) -> str | None:
    trials = stored.get("trials")
    if isinstance(trials, list) and len(trials) > MAX_TRIALS:
        return f"has over {MAX_TRIALS:,} trials"
    return _excess(stored, MAX_RESULT_VALUES, _checksum_lists(stored))


def _checksum_lists(stored: dict[str, Any]) -> set[int]:
    """Each rank has a thousand whole numbers. They are cheap, and a merged run may fill a file with them."""
    baseline = stored.get("baseline")
    ranks = baseline.get("per_rank") if isinstance(baseline, dict) else None
    return {
        id(rank[name])
        for rank in (ranks[:MAX_RESULT_RECORDS] if isinstance(ranks, list) else ())
        for name in ("samples", "indices")
        if isinstance(rank, dict) and _holds_checksums(rank.get(name))
    }


def _holds_checksums(value: Any) -> bool:
    return isinstance(value, list) and len(value) <= _CHECKSUMS_A_LIST and set(map(type, value)) <= {int}


def _has_a_long_name(record: dict[str, Any]) -> bool:
    """pydantic copies such a name into the error of each value beneath it."""
    return any(len(name) > MAX_NAME_LENGTH and isinstance(one, (dict, list)) for name, one in record.items())


def _excess(top: Any, most_values: int, uncounted: Collection[int] = ()) -> str | None:
    """Lists and records have lower limits, because pydantic keeps an error for each part that one lacks."""
    level, values, lists, records = [top], 0, 0, 0
    for _ in range(MAX_LEVELS):
        values += sum(map(len, level))
        lists += sum(isinstance(holder, list) for holder in level)
        records += sum(isinstance(holder, dict) for holder in level)
        for noun, found, most in (
            ("values", values, most_values),
            ("lists", lists, MAX_RESULT_LISTS),
            ("records", records, MAX_RESULT_RECORDS),
        ):
            if found > most:
                return f"has over {most:,} {noun}"
        if any(_has_a_long_name(holder) for holder in level if isinstance(holder, dict)):
            return f"gives a list or table a name of over {MAX_NAME_LENGTH} characters"
        level = [
            member
            for holder in level
            for member in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(member, (dict, list)) and id(member) not in uncounted
        ]
    return TOO_DEEP if level else None
