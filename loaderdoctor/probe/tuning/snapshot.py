"""Undoes what fetching in the loop's own process did to the dataset, so that later workers start clean.

A fetch may open a file or fill a cache. Workers that were forked after that would share the one, and be
faster than real ones for the other. A model that the dataset or the collator refers to is left out, since
the loop changes it with every step.
"""

from __future__ import annotations

import gc
import operator
import weakref
from typing import Any, Callable

from ..inspect import handles, state
from ..inspect.sharing import is_shared
from ..protocol.parts import Summary
from ..values import graph
from ..watch.flow.values import is_trained
from .thread_locals import ThreadLocals

_MAX_ITEMS = 5_000_000


class Snapshot:
    def __init__(self, loader: Any, may_undo: bool) -> None:
        dataset = loader.dataset
        self._dataset: Callable[[], Any] = lambda: dataset
        self._collate_fn = loader.collate_fn
        self._summary = self._summarise()
        self._files = handles.open_files() if may_undo else None
        self._thread_locals = ThreadLocals() if may_undo else None
        self._copies: list[tuple[Any, Any]] = []
        self._empty_caches: list[Any] = []
        room = _MAX_ITEMS
        if may_undo:
            for _, value in graph.walk(self._roots, is_trained):
                if is_trained(value):
                    continue
                held: Any = value if type(value) in (list, dict, set) else getattr(value, "__dict__", None)
                if hasattr(type(value), "cache_info"):
                    self._empty_caches += [] if value.cache_info().currsize else [value]
                elif type(held) in (list, dict, set) and graph.package_of(value) not in graph.CLOSED_PACKAGES:
                    room -= len(held)
                    self._copies += [(held, held.copy())] if room > 0 else []

    @property
    def _roots(self) -> dict[str, Any]:
        return graph.roots_of(self._dataset(), self._collate_fn)

    def let_go(self) -> None:
        """The script may mean to free the dataset. A change can then be seen, and no longer undone."""
        self._copies = []
        if type(dataset := self._dataset()).__weakrefoffset__:
            self._dataset = weakref.ref(dataset)

    def _summarise(self) -> Summary:
        summary = state.summarise_all(self._roots, is_leaf=is_trained)
        del summary["generators"], summary["origins"]  # fetching may draw from them
        return summary

    def _is_unchanged(self) -> bool:
        has_new_files = self._files is not None and bool(handles.open_files() - self._files)
        return not has_new_files and (self._dataset() is None or self._summarise() == self._summary)

    def changed_values(self) -> list[str]:
        """But for those that workers see too."""
        changed = state.changed(self._summary, self._summarise())["values"]
        found = graph.walk(self._roots, is_trained) if changed else ()
        return [path for path, value in found if path in changed and not is_shared(value)]

    def restore(self) -> bool:
        """Returns whether the dataset is as it was, and no file has been left open."""
        if not self._is_unchanged():
            self._undo()
        if self._thread_locals:
            self._thread_locals.free_new_native_objects()
        # Garbage may hold a file. A worker that frees a decoder waits for ever for threads that it lacks.
        gc.collect()
        return self._is_unchanged()

    def _undo(self) -> None:
        for cache in self._empty_caches:
            cache.cache_clear()
        for held, copy in self._copies:
            if len(held) != len(copy) or any(map(operator.is_not, _members(held), _members(copy))):
                held.clear()
                (held.extend if type(held) is list else held.update)(copy)
        self._copies = []


def _members(container: Any) -> Any:
    return container.values() if type(container) is dict else container
