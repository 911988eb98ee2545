"""Hands the shadow path to libraries that open files from compiled code, where `open` never sees it."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import posix
import re
import stat
import sys
from typing import Any, Callable

from ..core.imports import ImportWatch
from ..protocol.folder import STALE, UNSEEN
from . import databases
from .changes import Changes
from .connections import stop_trial
from .databases import UPDATE
from .view import mode_of

_READ, _REPLACE = os.O_RDONLY, os.O_WRONLY | os.O_CREAT | os.O_TRUNC

# Module, function, the place and the name of its path argument, and how it opens that path.
_PATH_ARGUMENTS = (
    ("torch.serialization", "_open_zipfile_writer_file.__init__", 1, "name", _REPLACE),
    ("torch.serialization", "load", 0, "f", _READ),
    ("torch.jit._script", "RecursiveScriptModule.save", 1, "f", _REPLACE),
    ("torch.jit._serialization", "load", 0, "f", _READ),
    ("torch.distributed.rendezvous", "FileStore", 0, "file_name", UPDATE),
    ("safetensors.torch", "save_file", 1, "filename", _REPLACE),
    ("safetensors.torch", "load_file", 0, "filename", _READ),
    ("safetensors.torch", "safe_open", 0, "filename", _READ),
    ("safetensors", "safe_open", 0, "filename", _READ),
    ("tokenizers", "Tokenizer.save", 1, "path", _REPLACE),
    ("tokenizers", "Tokenizer.from_file", 0, "path", _READ),
    ("pyarrow.parquet.core", "ParquetWriter.__init__", 1, "where", _REPLACE),
    ("pyarrow.parquet.core", "ParquetFile.__init__", 1, "source", _READ),
    ("pyarrow.parquet.core", "ParquetDataset.__init__", 1, "path_or_paths", _READ),
    ("cv2", "imwrite", 0, "filename", _REPLACE),
    ("cv2", "imread", 0, "filename", _READ),
    ("ctypes", "CDLL.__init__", 1, "name", _READ),
    ("importlib.machinery", "SourceFileLoader.get_data", 1, "path", _READ),
    ("importlib.machinery", "SourceFileLoader.path_stats", 1, "path", _READ),
)
_OWN_HOOKS = (
    ("h5py._hl.files", "File.__init__", databases.hdf5),
    ("_sqlite3", "connect", databases.sqlite),
    ("lmdb", "open", databases.lmdb),
    ("lmdb", "Environment", databases.lmdb),
    ("pyarrow", "OSFile", databases.arrow_file),
    ("pyarrow", "memory_map", databases.arrow_file),
    ("numpy", "memmap.__new__", databases.memory_map),
)
_WORDS = r"[^\s;|&<>()'\"=]+"


def install(changes: Changes, imports: ImportWatch) -> None:
    def wrap(module: str, dotted: str, hook: Callable[..., Any]) -> None:
        imports.after(module, lambda loaded: _wrap(loaded, dotted, functools.partial(hook, changes)))

    for module, dotted, place, name, flags in _PATH_ARGUMENTS:
        wrap(module, dotted, functools.partial(_with_path, place, name, flags))
    for module, dotted, hook in _OWN_HOOKS:
        wrap(module, dotted, hook)
    wrap("importlib.machinery", "ExtensionFileLoader.create_module", _extension)
    wrap("huggingface_hub.file_download", "hf_hub_download", _download)
    wrap("huggingface_hub.file_download", "try_to_load_from_cache", _download)
    wrap("huggingface_hub._snapshot_download", "snapshot_download", _download)
    wrap("subprocess", "Popen.__init__", _program)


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
    if isinstance(original, type):
        setattr(owner, name, _passing_for(original, diverted))
    elif name == "__new__" or (path and isinstance(vars(owner).get(name), staticmethod)):
        setattr(owner, name, staticmethod(diverted))
    else:
        setattr(owner, name, diverted)


def _passing_for(original: type, build: Callable[..., Any]) -> type:
    """A compiled class cannot be patched. This one builds it, and serves in annotations and `isinstance`."""
    behaviour: dict[str, Any] = {
        "__call__": lambda _, /, *args, **kwargs: build(*args, **kwargs),
        "__instancecheck__": lambda _, value: isinstance(value, original),
        "__getattr__": lambda _, name: getattr(original, name),
    }
    kind: type = type("PassesFor", (type,), behaviour)(original.__name__, (), {"_diverts": True})
    kind.__module__ = original.__module__
    return kind


def _with_path(
    place: int, name: str, flags: int, changes: Changes, original: Any, /, *args: Any, **kwargs: Any
) -> Any:
    if len(args) > place:
        args = (*args[:place], changes.divert(args[place], flags), *args[place + 1 :])
    elif name in kwargs:
        kwargs[name] = changes.divert(kwargs[name], flags)
    return original(*args, **kwargs)


def _extension(changes: Changes, original: Any, loader: Any, spec: Any) -> Any:
    stored = changes.divert(spec.origin, _READ)
    if stored != spec.origin:
        spec = copy.copy(spec)
        spec.origin = stored
    return original(loader, spec)


def _download(changes: Changes, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The script may hand the result to any compiled library, so it gets the path that those can open."""
    path = original(*args, **kwargs)
    if not isinstance(path, str) or posix.access(path, os.F_OK):
        return path
    diverted = changes.view.shadow + os.path.abspath(path)
    return diverted if posix.access(diverted, os.F_OK) else path


def _program(changes: Changes, original: Any, process: Any, args: Any, *more: Any, **kwargs: Any) -> None:
    note_program(changes, args, kwargs.get("cwd"))
    if kwargs.get("cwd") is not None:
        kwargs["cwd"] = changes.divert(kwargs["cwd"], _READ)
    original(process, args, *more, **kwargs)


def note_program(changes: Changes, command: Any, folder: Any = None) -> None:
    """A program that is not Python sees the disk's own version of a diverted file, and may not complain."""
    text = " ".join(map(str, command)) if isinstance(command, (list, tuple)) else str(command)
    if sys.executable in text or re.match(r"\S*python", text):
        return
    changes.ran_mkdir |= "mkdir" in text
    if changes.journal.version[0]:
        for word in re.findall(_WORDS, text):
            with contextlib.suppress(OSError, ValueError, TypeError):
                path = os.path.join(folder or "", word)
                if changes.view.may_differ(path) and (place := changes.view.find(path)).stored != place.path:
                    is_stale = not place.is_open and stat.S_ISREG(mode_of(place.path))
                    changes.journal.add(STALE if is_stale else UNSEEN, place.path)
                    if is_stale:
                        stop_trial(os.path.dirname(changes.view.shadow))
