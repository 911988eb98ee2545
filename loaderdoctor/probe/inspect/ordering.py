"""Whether the script asks for a shuffled order."""

from __future__ import annotations

import re
from types import ModuleType
from typing import Any

from ..core.sites import definition_site
from ..protocol.parts import Ordering
from ..values import graph

_SHUFFLING = re.compile(r"shuffl|randperm|permutation|Random\w*Sampler|^choice$|^multinomial$", re.IGNORECASE)
_SWITCH = re.compile(r"shuffle$|^(is_)?train$")


def samplers_of(loader: Any) -> list[Any]:
    """The loader's sampler and those inside it, outermost first."""
    chain = [loader._index_sampler]
    for _ in range(4):
        inner = getattr(chain[-1], "__dict__", {})
        chain += [inner[name] for name in ("batch_sampler", "sampler") if inner.get(name) is not None][:1]
    return chain


def _shuffles(value: Any) -> bool:
    own = getattr(value, "__dict__", {})
    settings = [
        own,
        *(getattr(member, "__dict__", {}) for member in own.values() if not isinstance(member, ModuleType)),
    ]
    switches = [
        v for some in settings for k, v in some.items() if _SWITCH.search(str(k)) and isinstance(v, int)
    ]
    if switches and not any(switches):
        return False
    if isinstance(own.get("shuffle"), int):
        return bool(own["shuffle"])
    method = getattr(type(value), "__iter__", None)
    names = method.__code__.co_names if method and definition_site(method) else ()
    return any(map(_SHUFFLING.search, (type(value).__name__, *names)))


def describe(loader: Any) -> Ordering:
    stream = bool(loader._dataset_kind)
    parts = [value for _, value in graph.walk({"": loader.dataset})] if stream else samplers_of(loader)
    shufflers = [part for part in parts if _shuffles(part)]
    sites = (definition_site(getattr(type(part), "__iter__", None)) for part in reversed(samplers_of(loader)))
    return {
        "shuffled_by": type(shufflers[-1]).__name__ if shufflers else None,
        "has_set_epoch": any(hasattr(type(part), "set_epoch") for part in (*shufflers, loader.dataset)),
        "is_a_subset": any("indices" in getattr(part, "__dict__", {}) for part in samplers_of(loader)),
        "sampler": type(samplers_of(loader)[-1]).__name__,
        "sampler_site": next(filter(None, sites), None),
    }
