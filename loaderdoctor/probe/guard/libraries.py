"""Hands the shadow path to libraries that open files from compiled code, where `open` never sees it."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from ..imports import ImportWatch
from .changes import Changes
from .view import mode_of

_READ, _REPLACE, _UPDATE = os.O_RDONLY, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.O_RDWR | os.O_CREAT
_HDF5_MODES = {
    "w": _REPLACE,
    "w-": _UPDATE | os.O_EXCL,
    "x": _UPDATE | os.O_EXCL,
    "a": _UPDATE,
    "r+": os.O_RDWR,
}
_LARGE_MAP_BYTES = 64 << 20

# Module, function, the place and the name of its path argument, and how it opens that path.
_PATH_ARGUMENTS = (
    ("torch.serialization", "_open_zipfile_writer_file.__init__", 1, "name", _REPLACE),
    ("torch.serialization", "load", 0, "f", _READ),
    ("torch.jit._script", "RecursiveScriptModule.save", 1, "f", _REPLACE),
    ("torch.jit._serialization", "load", 0, "f", _READ),
    ("torch.distributed.rendezvous", "FileStore", 0, "file_name", _UPDATE),
    ("safetensors.torch", "save_file", 1, "filename", _REPLACE),
    ("safetensors.torch", "load_file", 0, "filename", _READ),
    ("cv2", "imwrite", 0, "filename", _REPLACE),
    ("cv2", "imread", 0, "filename", _READ),
)


def install(changes: Changes, imports: ImportWatch) -> None:
    def wrap(module: str, dotted: str, hook: Callable[..., Any]) -> None:
        imports.after(module, lambda loaded: _wrap(loaded, dotted, hook))

    for module, dotted, place, name, flags in _PATH_ARGUMENTS:
        wrap(module, dotted, functools.partial(_with_path, changes, place, name, flags))
    wrap("h5py._hl.files", "File.__init__", functools.partial(_hdf5, changes))
    wrap("_sqlite3", "connect", functools.partial(_sqlite, changes))
    wrap("numpy", "memmap.__new__", functools.partial(_memory_map, changes))
    wrap("subprocess", "Popen.__init__", functools.partial(_program, changes))


def _wrap(owner: Any, dotted: str, hook: Callable[..., Any]) -> None:
    *path, name = dotted.split(".")
    for part in path:
        owner = getattr(owner, part, None)
    original: Any = getattr(owner, name, None)
    if original is None or hasattr(original, "_diverts"):
        return  # another version of the library; the kernel's guard still stands

    @functools.wraps(original, updated=())
    def diverted(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    vars(diverted)["_diverts"] = True
    setattr(owner, name, staticmethod(diverted) if name == "__new__" else diverted)


def _divert(changes: Changes, path: Any, flags: int) -> Any:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return path
    if flags != _READ:
        return changes.for_writing(path, flags)
    if not changes.journal.version[0] or (not changes.view.may_differ(path) and mode_of(os.fsdecode(path))):
        return path
    place = changes.view.find(path)
    return place.stored or changes.view.shadow + place.path


def _with_path(
    changes: Changes, place: int, name: str, flags: int, original: Any, /, *args: Any, **kwargs: Any
) -> Any:
    if len(args) > place:
        args = (*args[:place], _divert(changes, args[place], flags), *args[place + 1 :])
    elif name in kwargs:
        kwargs[name] = _divert(changes, kwargs[name], flags)
    return original(*args, **kwargs)


def _hdf5(
    changes: Changes, original: Any, file: Any, name: Any, mode: Any = "r", *args: Any, **kwargs: Any
) -> None:
    original(file, _divert(changes, name, _HDF5_MODES.get(mode, _READ)), mode, *args, **kwargs)


def _sqlite(changes: Changes, original: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
    from urllib.parse import quote, unquote, urlsplit

    path, query = os.fsdecode(database), None
    if path.startswith("file:"):
        path, query = unquote(urlsplit(path).path), urlsplit(path).query
    if path in ("", ":memory:") or "mode=memory" in (query or ""):
        return original(database, *args, **kwargs)
    log = os.path.realpath(path) + "-wal"  # holds committed rows; a reader writes beside it too
    reads_only = (
        query is not None and ("mode=ro" in query or "immutable=1" in query) and not os.path.exists(log)
    )
    if os.path.exists(log):
        changes.for_writing(log, os.O_RDWR)
    stored = os.fsdecode(_divert(changes, path, _READ if reads_only and not _logs_ahead(path) else _UPDATE))
    return original(stored if query is None else f"file:{quote(stored)}?{query}", *args, **kwargs)


def _logs_ahead(database: str) -> bool:
    """In that mode even a reader makes files beside the database."""
    try:
        with open(database, "rb") as stream:
            return stream.read(19)[18:] == b"\x02"
    except OSError:
        return False


def _memory_map(changes: Changes, original: Any, kind: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy maps for writing by default. A private map guards a large file without a copy."""
    mode = args[1] if len(args) > 1 else kwargs.get("mode", "r+")
    if mode in ("r+", "readwrite") and isinstance(filename, (str, os.PathLike)):
        place = changes.view.find(filename)
        on_disk = place.stored == place.path and not place.is_open
        if on_disk and os.path.getsize(filename) > _LARGE_MAP_BYTES:
            args, kwargs = (
                ((args[0], "c", *args[2:]), kwargs) if len(args) > 1 else (args, {**kwargs, "mode": "c"})
            )
    return original(kind, filename, *args, **kwargs)


def _program(changes: Changes, original: Any, process: Any, args: Any, *more: Any, **kwargs: Any) -> None:
    changes.ran_mkdir |= "mkdir" in str(args) and sys.executable not in str(args)
    if kwargs.get("cwd") is not None:
        kwargs["cwd"] = _divert(changes, kwargs["cwd"], _READ)
    original(process, args, *more, **kwargs)
