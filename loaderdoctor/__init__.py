"""Finds why PyTorch training waits for its data, and measures the fix."""

import sys
from collections.abc import Iterable
from typing import TypeVar

__version__ = "0.1.0"
__all__ = ["watch"]

_Batch = TypeVar("_Batch")


def watch(iterable: Iterable[_Batch]) -> Iterable[_Batch]:
    """Marks a loop that has neither a DataLoader nor a pool: `for batch in loaderdoctor.watch(batches)`.

    Outside a loaderdoctor run it returns `iterable` itself.
    """
    probe = sys.modules.get("_loaderdoctor_probe.start")
    return probe.watch(iterable) if probe else iterable
