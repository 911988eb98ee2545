"""Knows each of the script's loaders by a key that is the same in every run."""

from __future__ import annotations

import multiprocessing
import weakref
from typing import Any

from . import frameworks
from .protocol import LOADER, is_user_file
from .recorder import recorder
from .sites import definition_site, site_key, stack

_WRAPPER_DEPTH = 6


class KnownLoader:
    """A DataLoader, a pool or a watched iterable."""

    def __init__(
        self, key: str, created: dict[str, Any] | None, dataset: str, samples: int | None, kind: str = LOADER
    ) -> None:
        self.key = key
        self.created = created
        self.dataset = dataset
        self.samples = samples
        self.kind = kind
        self.call = "DataLoader"  # what the user's line calls to build it
        self.fixed: dict[str, str] = {}  # settings that this line cannot express, and why
        self.verify: list[str] = []
        self.iterated = False

    def describe(self, **facts: Any) -> None:
        own = {
            name: vars(self)[name]
            for name in ("key", "created", "dataset", "samples", "call", "fixed", "verify")
        }
        recorder.emit("loader", **{"source": self.kind, "stream": False, "fetch": None, **own, **facts})


class LoaderRegistry:
    """Adds no attribute to a loader: Lightning and accelerate rebuild loaders from their attributes."""

    def __init__(self) -> None:
        self._by_id: dict[int, KnownLoader] = {}
        self._by_dataset: dict[int, KnownLoader] = {}
        self._paths: dict[str, list[Any]] = {}
        self._siblings: dict[str, list[KnownLoader]] = {}

    def know(self, loader: Any) -> KnownLoader:
        known = self._by_id.get(id(loader))
        if known is None:
            known = self._rebuilt_from(loader) or self._identify(loader)
            self.alias(loader, known)
            self._by_dataset[id(loader.dataset)] = known
        return known

    def alias(self, loader: Any, known: KnownLoader) -> None:
        self._by_id[id(loader)] = known
        weakref.finalize(loader, self._by_id.pop, id(loader), None).atexit = False

    def _rebuilt_from(self, loader: Any) -> KnownLoader | None:
        """A framework's copy is still the loader that the user wrote, and is changed at that line."""
        framework, original = frameworks.rebuilder()
        if framework is None:
            return None
        parts = (self._by_dataset.get(id(part)) for part in _wrapped_datasets(loader.dataset))
        known = self._by_id.get(id(original)) or next(filter(None, parts), None)
        if known is not None and framework == "accelerate":
            known.fixed.setdefault("thread", "accelerate rebuilds the loader as a plain DataLoader.")
        return known

    def _identify(self, loader: Any) -> KnownLoader:
        origin, dataset = frameworks.origin(loader), dataset_name(loader.dataset)
        samples = None if is_stream(loader) else length(loader.dataset)
        family = f"{site_key(origin.site)}:{dataset}"
        siblings = self._siblings.setdefault(family, [])
        # One line may build a training and a validation loader, or the same loader anew each epoch.
        # Streams have no length to tell them apart, so there the lines that led here must match.
        path = (
            [(f.f_code, f.f_lineno) for f in stack() if is_user_file(f.f_code.co_filename)]
            if samples is None
            else []
        )
        for sibling in siblings:
            if sibling.iterated and sibling.samples == samples and self._paths[sibling.key] == path:
                sibling.iterated = False
                return sibling
        known = KnownLoader(f"{family}:{len(siblings)}", origin.site, dataset, samples)
        known.call, known.fixed, known.verify = origin.call, origin.fixed, origin.verify
        siblings.append(known)
        self._paths[known.key] = path
        return known


def is_stream(loader: Any) -> bool:
    return bool(loader._dataset_kind)


def length(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:
        return None


def _wrapped_datasets(dataset: Any) -> list[Any]:
    """A dataset and those inside it, as in Subset and ConcatDataset, outermost first."""
    chain = [dataset]
    while len(chain) < _WRAPPER_DEPTH:
        attributes = getattr(chain[-1], "__dict__", {})
        parts = attributes.get("datasets")
        inner = parts[0] if isinstance(parts, (list, tuple)) and parts else attributes.get("dataset")
        if inner is None or type(inner).__module__ == "builtins":
            break
        chain.append(inner)
    return chain


def dataset_name(dataset: Any) -> str:
    names = [type(part).__name__ for part in _wrapped_datasets(dataset)]
    return "(".join(names) + ")" * (len(names) - 1)


def fetch_site(loader: Any) -> dict[str, Any] | None:
    """Where the innermost of the user's own datasets reads a sample."""
    methods = ("__iter__",) if is_stream(loader) else ("__getitems__", "__getitem__")
    sites = (
        definition_site(getattr(type(part), method, None))
        for part in reversed(_wrapped_datasets(loader.dataset))
        for method in methods
    )
    return next((site for site in sites if site), None)


def start_method(loader: Any) -> tuple[str, str]:
    """How the loader's workers start, and who chose that."""
    if loader.multiprocessing_context is not None:
        return loader.multiprocessing_context.get_start_method(), "multiprocessing_context"
    default = multiprocessing.get_all_start_methods()[0]
    method = multiprocessing.get_start_method(allow_none=True) or default
    if method == default:
        return method, "Python's default"
    in_child = multiprocessing.parent_process() is not None
    return method, "the parent process (mp.spawn or the like)" if in_child else "set_start_method"


def loader_settings(loader: Any) -> dict[str, Any]:
    threaded = any(kind.__name__ == "ThreadedDataLoader" for kind in type(loader).__mro__)
    return {
        "executor": "inline" if not loader.num_workers else "thread" if threaded else "process",
        "num_workers": int(loader.num_workers),
        "start_method": start_method(loader)[0],
        "persistent_workers": bool(loader.persistent_workers),
        "prefetch_factor": loader.prefetch_factor or 2,
        "pin_memory": bool(loader.pin_memory),
    }


def iterator_settings(iterator: Any) -> dict[str, Any]:
    """What a live iterator really does, to check the settings that it was given."""
    workers = getattr(iterator, "_workers", [])
    settings = {
        "executor": "process" if workers else "thread" if hasattr(iterator, "_pool") else "inline",
        "num_workers": len(workers) or int(iterator._num_workers),
        "persistent_workers": bool(iterator._persistent_workers),
        "prefetch_factor": getattr(iterator, "_prefetch_factor", None) or 2,
        "pin_memory": bool(iterator._pin_memory),
    }
    if workers:
        settings["start_method"] = workers[0]._popen.method
    return settings
