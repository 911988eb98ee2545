"""Reads a DataLoader's dataset and settings."""

from __future__ import annotations

import multiprocessing
from typing import Any

from ..core.sites import definition_site
from ..protocol.parts import Site
from ..values.kinds import is_of

_WRAPPER_DEPTH = 6


def is_stream(loader: Any) -> bool:
    return bool(loader._dataset_kind)


def length(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:
        return None


def wrapped_datasets(dataset: Any) -> list[Any]:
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


def behind_helpers(value: Any) -> Any:
    """A helper that a cure puts around a dataset hands every name on to it."""
    while is_of(value, "loaderdoctor.cache.wrappers", "Wrapper"):
        value = vars(value)["_dataset"]
    return value


def dataset_name(dataset: Any) -> str:
    names = [type(part).__name__ for part in wrapped_datasets(dataset)]
    return "(".join(names) + ")" * (len(names) - 1)


def fetch_site(loader: Any) -> Site | None:
    """Where the innermost of the user's own datasets reads a sample."""
    methods = ("__iter__",) if is_stream(loader) else ("__getitems__", "__getitem__")
    sites = (
        definition_site(getattr(type(part), method, None))
        for part in reversed(wrapped_datasets(loader.dataset))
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
