"""Archives and databases that hold many samples in one file."""

from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.store import KEPT, Advice, Store

_UNPACKING = r"^(gzip|bz2|lzma|_compression|compression)\."
_LMDB = r"^(builtins|lmdb(\.\w+)?)\."  # its compiled classes name no module
_BY_ROWID = Advice(
    "List the rowids once, in __init__, in the order that the query has now, and select each sample by its "
    "rowid. For a lookup by another column, give that column an index.",
    KEPT,
)


def _tar(seen: Evidence) -> Advice | None:
    if seen.spends(r"^webdataset"):
        return None
    if seen.spends(_UNPACKING):
        return Advice(
            "A compressed tar file has no random access, so each sample unpacks it from the start. "
            "Unpack it once, to a plain tar file or a folder.",
            KEPT,
        )
    if seen.spends(r"^tarfile\.(TarFile\.)?(_?getmembers?|getnames|_load)$"):
        return Advice(
            "A tar file has no index, so its members are searched for each sample. Open it once in each "
            "process, build {member.name: member for member in archive}, and give extractfile the member.",
            KEPT,
        )
    return None


def _lmdb(seen: Evidence) -> Advice | None:
    cursor = _LMDB + r"(Cursor|Transaction\.cursor)\b"
    has_a_cursor = seen.names(cursor) or seen.call(cursor)
    if not has_a_cursor or seen.code.calls("get", "getmulti", "set_key", "set_range", "value", "item"):
        return None
    return Advice(
        "The keys are walked for each sample. List them once, in __init__, and get each sample by its key.",
        KEPT,
    )


STORES = [
    Store("tar file", r"^tarfile\.", advise=_tar),
    Store(
        "ZIP archive",
        r"^zipfile\.(ZipFile\.)?(__init__|_RealGetContents|namelist)",
        opening=r"^zipfile\.(ZipFile\.)?(__init__|_RealGetContents)",
    ),
    Store(
        "compressed file",
        _UNPACKING,
        read_less=Advice(
            "A compressed file has no random access. Unpack it once, and read by offset from that.", KEPT
        ),
    ),
    Store(
        "LMDB database",
        rf"^lmdb\.|{_LMDB}(Environment|Transaction|Cursor)\b",
        typed_as=r"^lmdb\.",
        advise=_lmdb,
        opening=rf"^lmdb\.open|{_LMDB}Environment$",
        keep_open=(
            "Open it once, with readonly=True and lock=False, in a function of its path that has "
            "@functools.cache, and have every dataset call that. A second open fails, even after a fork."
        ),
    ),
    Store(
        "SQLite database",
        r"^_?sqlite3\.",
        opening=r"sqlite3\.connect",
        read_less=_BY_ROWID._replace(change=f"The query scans the table. {_BY_ROWID.change}"),
        otherwise=_BY_ROWID,
    ),
]
