"""Lets the script import a module that it has written or built, which the import system would not find."""

from __future__ import annotations

import os
import stat
import sys
from importlib import machinery
from importlib.util import spec_from_file_location
from typing import Any

from .view import View

_SUFFIXES = (*machinery.EXTENSION_SUFFIXES, *machinery.SOURCE_SUFFIXES)


class DivertedModules:
    def __init__(self, view: View) -> None:
        self._view = view

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> machinery.ModuleSpec | None:
        journal, last = self._view.journal, name.rpartition(".")[2]
        journal.catch_up()
        if journal.names.isdisjoint([last, *(last + suffix for suffix in _SUFFIXES)]):
            return None
        namespace = None
        for folder in sys.path if path is None else path:
            stem = os.path.join(os.path.abspath(folder), last)
            files = [start + suffix for start in (f"{stem}/__init__", stem) for suffix in _SUFFIXES]
            for file in files:
                if os.path.isfile(file):
                    return spec_from_file_location(name, file) if self._is_diverted(file) else None
            if namespace is None and self._is_diverted(stem) and stat.S_ISDIR(os.stat(stem).st_mode):
                namespace = machinery.ModuleSpec(name, None, is_package=True)
                namespace.submodule_search_locations = [stem]
        # A new folder that only shares a library's name must not hide that library.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        if namespace and not any(finder.find_spec(name, path, target) for finder in later):
            return namespace
        return None

    def _is_diverted(self, path: str) -> bool:
        try:
            place = self._view.find(path)
        except OSError:
            return False
        return place.stored not in (None, place.path)


def install(view: View) -> None:
    finders = sys.meta_path
    place = finders.index(machinery.PathFinder) if machinery.PathFinder in finders else len(finders)
    finders.insert(place, DivertedModules(view))
