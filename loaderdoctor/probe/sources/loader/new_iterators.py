"""The two ways in which a loader is asked for an iterator."""

from __future__ import annotations

import inspect
from typing import Any, Callable

from ...core.hooks import Hooks
from ...core.sites import stack


def steer_new_iterators(hooks: Hooks, loader_class: Any, hook: Callable[[Any, Any], Any]) -> None:
    """Routes `iter(loader)` through the hook, and `_get_iterator()` too where a subclass calls it itself."""
    plain_iter = inspect.unwrap(loader_class.__iter__).__code__

    def get_iterator(original: Any, loader: Any) -> Any:
        is_routed_already = any(frame.f_code is plain_iter for frame in stack())
        return original(loader) if is_routed_already else hook(original, loader)

    hooks.steer(loader_class, "__iter__", hook)
    hooks.steer(loader_class, "_get_iterator", get_iterator)
