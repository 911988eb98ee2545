"""Tells SQL that only reads from SQL that may change something."""

from __future__ import annotations

import re

from .messages import Objection

# A comment that starts with ! is code to MySQL.
_TEXT = re.compile(r"""(?s)'(?:[^'\\]|\\[^']|\\(?='))*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*(?!!).*?\*/""")
_READS = re.compile(
    r"SELECT|WITH|VALUES|TABLE|SHOW|DESC|DESCRIBE|EXPLAIN|USE|DECLARE|FETCH|MOVE|CLOSE|PREPARE|EXECUTE|"
    r"DEALLOCATE|BEGIN|START|COMMIT|END|ROLLBACK|SAVEPOINT|RELEASE|SET|RESET|DISCARD|LISTEN|UNLISTEN"
)
_CHANGES = re.compile(
    r"^(CREATE|DROP|ALTER|TRUNCATE|REPLACE|GRANT|REVOKE|LOAD|COPY)\b|"
    r"\b(INSERT|(?<!FOR )UPDATE|DELETE|MERGE|INTO|NEXTVAL|SETVAL)\b"
)
_COPIES_OUT = re.compile(r"COPY\b.*\bTO STDOUT\b")
_DOUBTFUL = re.compile(r"^SET (@@)?(GLOBAL|PERSIST|PASSWORD)|^START (?!TRANSACTION)|^PREPARE \w+ FROM")
_CALL = re.compile(r"(\w+)\(")
_ACTS = re.compile(r"(PG_|LO_)?(INSERT|UPDATE|DELETE|UPSERT|CREATE|DROP|LOG|ADD|MARK|SAVE|CLAIM|RECORD)_\w+")
# A SELECT with no table is how stored functions are called, so there each function must be known.
_KNOWN = re.compile(
    r"(CURRENT|TO|PG_GET|PG_IS|HAS|JSON|JSONB|ARRAY)_\w+|PG_\w+_(SIZE|PID)|PG_ADVISORY_UNLOCK_ALL|PG_SLEEP|"
    r"SELECT|VERSION|DATABASE|SCHEMA|USER|NOW|SET_CONFIG|CAST|CONVERT|COALESCE|(VAR)?CHAR|RAND(OM)?|SLEEP|"
    r"GENERATE_SERIES|UNNEST|REPEAT|CONNECTION_ID"
)


def objection_to(text: str) -> Objection | None:
    for part in _TEXT.sub(" ", text).upper().split(";"):
        statement = " ".join(part.split()).lstrip("( ")
        if not statement:
            continue
        first = re.split(r"\W", statement, maxsplit=1)[0]
        copies_out = _COPIES_OUT.match(statement)
        if change := _CHANGES.search(statement[len(first) :] if copies_out else statement):
            return Objection(change[0] if _READS.fullmatch(first) else first, is_a_change=True)
        calls = _CALL.findall(statement)
        only_calls = first == "SELECT" and " FROM " not in statement
        may_act = any(map(_ACTS.fullmatch, calls)) or (only_calls and not all(map(_KNOWN.fullmatch, calls)))
        if may_act or _DOUBTFUL.search(statement) or not (copies_out or _READS.fullmatch(first)):
            return Objection(first[:20] or "SQL")
    return None
