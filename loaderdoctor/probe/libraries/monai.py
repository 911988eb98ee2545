"""How a MONAI transform is taken apart."""

from __future__ import annotations

import functools
import re
from typing import Any

READER = "monai.data.dataset"  # Its datasets only look a row up, and hand it to the transform.
# These run code that they were given, or write files.
_MAY_DO_ANYTHING = re.compile(r"Lambda|Compose|TorchVision|TorchIO|CuCIM|Save|Write|Stats|Delay")


def is_composed(transform: Any) -> bool:
    """A lazy one joins its steps into one resampling, which has other values than the steps in turn."""
    kind = type(transform)
    return (kind.__module__, kind.__name__) == (
        "monai.transforms.compose",
        "Compose",
    ) and transform.lazy is False


def stretch_of(transform: Any, start: int, end: int) -> list[Any]:
    """The Compose runs them itself, since it maps a step over the list that an earlier one gives."""
    return [functools.partial(transform, start=start, end=end)] if start < end else []


def doubt_about(step: Any) -> str | None:
    """Returns why its result may not be kept, which is empty if it may. None for a step of other code."""
    kind = type(step)
    if not kind.__module__.startswith("monai.transforms."):
        return None
    if any(base.__name__ == "RandomizableTrait" for base in kind.__mro__):
        return f"{kind.__name__} draws at random"
    return f"it is not known what {kind.__name__} does" if _MAY_DO_ANYTHING.search(kind.__name__) else ""
