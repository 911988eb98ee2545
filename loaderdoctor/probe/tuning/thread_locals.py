"""Frees the native objects that fetches in this process have left in thread-local storage.

PyAV keeps its scaler there, with threads of its own. A forked worker has the scaler and lacks the threads,
so it waits for ever. Libraries make such an object again when it is missing, as they must in any new thread.
"""

from __future__ import annotations

import gc
import sys
import threading
from importlib.machinery import EXTENSION_SUFFIXES


class ThreadLocals:
    def __init__(self) -> None:
        self._known = {(id(storage), name) for storage in _storages() for name in vars(storage)}

    def free_new_native_objects(self) -> None:
        for storage in _storages():
            for name, value in list(vars(storage).items()):
                if (id(storage), name) not in self._known and _is_native(value):
                    delattr(storage, name)


def _storages() -> list[threading.local]:
    return [found for found in gc.get_objects() if type(found) is threading.local]


def _is_native(value: object) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    return file.endswith(tuple(EXTENSION_SUFFIXES))
