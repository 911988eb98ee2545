"""The one way in which the probe patches a library."""

from __future__ import annotations

import functools
from typing import Any, Callable


def around(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Route `owner.name(...)` through `hook(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, patched)
