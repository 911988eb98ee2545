"""Stores that open their files for update, or write a lock beside them, even when they only read."""

from __future__ import annotations

import os
from typing import Any

from .changes import Changes

UPDATE = os.O_RDWR | os.O_CREAT
_MODES = {
    "w": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "w-": UPDATE | os.O_EXCL,
    "x": UPDATE | os.O_EXCL,
    "a": UPDATE,
    "r+": os.O_RDWR,
}
_LARGE_MAP_BYTES = 64 << 20
_LMDB_PARAMETERS = ("map_size", "subdir", "readonly")


def hdf5(
    changes: Changes, original: Any, file: Any, name: Any, mode: Any = "r", *args: Any, **kwargs: Any
) -> None:
    if mode in ("a", "r+") and changes.stays_read_only(name):
        mode = "r"
    original(file, changes.divert(name, _MODES.get(mode, os.O_RDONLY)), mode, *args, **kwargs)


def arrow_file(changes: Changes, original: Any, path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    flags = os.O_RDWR if "+" in mode else _MODES.get(mode[:1], os.O_RDONLY)
    return original(changes.divert(path, flags), mode, *args, **kwargs)


def sqlite(changes: Changes, original: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
    from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

    path, options = os.fsdecode(database), None
    if path.startswith("file:"):
        path, options = unquote(urlsplit(path).path), dict(parse_qsl(urlsplit(path).query))
    if path in ("", ":memory:") or (options or {}).get("mode") == "memory":
        return original(database, *args, **kwargs)
    log = os.path.realpath(path) + "-wal"  # holds committed rows; a reader writes beside it too
    has_log = os.path.exists(log)
    if changes.stays_read_only(path):
        options, kwargs = {**(options or {}), "mode": "ro"}, {**kwargs, "uri": True}
        if _logs_ahead(path) and not changes.view.find(log).is_open:
            options["readonly_shm" if has_log else "immutable"] = "1"
        flags = os.O_RDONLY
    else:
        reads_only = options is not None and (options.get("mode") == "ro" or options.get("immutable") == "1")
        flags = os.O_RDONLY if reads_only and not has_log and not _logs_ahead(path) else UPDATE
        if has_log:
            changes.for_writing(log, os.O_RDWR)
    stored = os.fsdecode(changes.divert(path, flags))
    address = stored if options is None else f"file:{quote(stored)}?{urlencode(options)}"
    return original(address, *args, **kwargs)


def _logs_ahead(database: str) -> bool:
    """In that mode even a reader makes files beside the database."""
    try:
        with open(database, "rb") as stream:
            return stream.read(19)[18:] == b"\x02"
    except OSError:
        return False


def lmdb(changes: Changes, original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    given = {**dict(zip(_LMDB_PARAMETERS, args)), **kwargs}
    is_folder = given.get("subdir", True)
    data = os.path.join(path, "data.mdb") if is_folder else path
    reads_only = given.get("readonly", False)
    if not reads_only and "readonly" not in _LMDB_PARAMETERS[: len(args)] and changes.stays_read_only(data):
        reads_only = kwargs["readonly"] = True
    place = changes.view.find(data)
    if place.is_open:
        return original(path, *args, **kwargs)
    if reads_only and place.stored in (None, place.path):
        # The lock file only keeps readers and writers apart, and no trial writes this database.
        return original(path, *args, **{**kwargs, "lock": False})
    if is_folder and given.get("create", True) and not os.path.exists(path):
        os.mkdir(path)
    stored = changes.for_writing(data, UPDATE)
    return original(os.path.dirname(stored) if is_folder else stored, *args, **kwargs)


def memory_map(changes: Changes, original: Any, kind: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy maps for writing by default. A private map guards a large file without a copy."""
    mode = args[1] if len(args) > 1 else kwargs.get("mode", "r+")
    if mode in ("r+", "readwrite") and changes.bytes_to_copy(filename) > _LARGE_MAP_BYTES:
        if len(args) > 1:
            args = (args[0], "c", *args[2:])
        else:
            kwargs["mode"] = "c"
    return original(kind, filename, *args, **kwargs)
