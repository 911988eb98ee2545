"""Packs a loader and its step for another process, classes from a notebook cell included."""

import io
import linecache
import marshal
import mmap
import multiprocessing
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from loaderdoctor.api.module_changes import module_changes
from loaderdoctor.errors import UsageError

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}


def _reopen(name: str, mode: str, options: dict[str, Any], position: int) -> Any:
    file = open(name, mode, **options)  # noqa: SIM115 - the dataset keeps it
    file.seek(position)
    return file


def _generator(state: Any) -> Any:
    return sys.modules["torch"].Generator().set_state(state)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what `__main__` defines, and copes with a few things that forked workers would simply inherit."""

    def __init__(self, file: io.BufferedWriter) -> None:
        super().__init__(file)
        self.definitions: dict[str, Any] = {}
        self.files: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (type, types.FunctionType)) and value.__module__ == "__main__":
            own = value.__name__
            self.definitions.update({own: value} if vars(sys.modules["__main__"]).get(own) is value else {})
        if isinstance(value, types.CodeType):  # cloudpickle drops its file's name, which findings need
            self.files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        # Only a whole map has the mmap itself as its base.
        if type(value).__name__ == "memmap" and isinstance(value.base, mmap.mmap) and value.filename:
            mode, order = "r" if value.mode == "r" else "c", "C" if value.flags.c_contiguous else "F"
            return type(value), (
                os.fspath(value.filename),
                value.dtype,
                mode,
                value.offset,
                value.shape,
                order,
            )
        if type(value) in _LOCKS:
            return _LOCKS[type(value)], ()
        if isinstance(value, (io.FileIO, io.BufferedReader, io.TextIOWrapper)) and not value.closed:
            name = getattr(value, "name", None)
            if isinstance(name, (str, os.PathLike)) and os.path.isfile(name) and not value.writable():
                options: dict[str, Any] = {"buffering": 0} if isinstance(value, io.FileIO) else {}
                options.update({"encoding": value.encoding} if isinstance(value, io.TextIOWrapper) else {})
                return _reopen, (os.path.abspath(name), value.mode, options, value.tell())
        if type(value) is sys.modules["torch"].Generator and value.device.type == "cpu":
            return _generator, (value.get_state(),)
        return super().reducer_override(value)


def pack(loader: Any, step: Callable[[Any], object] | None, folder: Path) -> None:
    """`driver.py` unpacks it."""
    twin = loader
    if getattr(loader, "_iterator", None) is not None:  # persistent workers stay with the caller
        twin = object.__new__(type(loader))
        vars(twin).update(vars(loader), _iterator=None)
    try:
        with (folder / "parcel").open("wb") as file:
            packer = _Packer(file)
            packer.dump(twin)
            definitions = dict(packer.definitions)  # not the step's: a worker has no use for the model
            packer.dump((step, definitions))
            packer.dump(list(module_changes()))
        with (folder / "definitions").open("wb") as file:
            _Packer(file).dump(definitions)
    except OSError as error:
        raise UsageError(
            f"Cannot copy the loader to {folder}: {error.strerror}. Set TMPDIR to a larger disk."
        ) from None
    except Exception as error:
        raise UsageError(
            f"The loader or the step cannot be copied to another process ({type(error).__name__}: {error}). "
            "Open such a thing lazily in __getitem__, or put the loop in a script for `loaderdoctor sweep`."
        ) from error
    cells = {name: linecache.getlines(name) for name in packer.files if not os.path.exists(name)}
    method = multiprocessing.get_start_method(allow_none=True)
    (folder / "surroundings").write_bytes(
        pickle.dumps((sys.path, cells, method, sys.modules["torch"].get_num_threads()))
    )
