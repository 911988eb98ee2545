"""Finds why PyTorch training waits for its data, and measures the fix."""

import importlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from loaderdoctor.record.release import __version__ as __version__

if TYPE_CHECKING:
    from loaderdoctor.api import profile, sweep
    from loaderdoctor.errors import OwnFault, UsageError
    from loaderdoctor.record.result import Result

__all__ = ["OwnFault", "Result", "UsageError", "loading_figures", "profile", "sweep", "watch"]
_LATE = {"profile": "api", "sweep": "api", "Result": "result", "UsageError": "errors", "OwnFault": "errors"}

_Batch = TypeVar("_Batch")


def watch(iterable: Iterable[_Batch]) -> Iterable[_Batch]:
    """Marks a loop that has neither a DataLoader nor a pool: `for batch in loaderdoctor.watch(batches)`.

    Outside a loaderdoctor run it returns `iterable` itself.
    """
    probe = sys.modules.get("_loaderdoctor_probe.start")
    return probe.watch(iterable) if probe else iterable


def loading_figures() -> dict[str, float]:
    """The training loop's wait for data since the last call, for your own logger.

    Outside `loaderdoctor monitor`, and before the next batch, it is empty.
    """
    monitor = sys.modules.get("_loaderdoctor_probe.monitor")
    return monitor.figures_since_last_asked() if monitor else {}


def __getattr__(name: str) -> Any:
    """Imported on first use: a training script that only calls `watch` should not pay for them."""
    if name not in _LATE:
        raise AttributeError(f"module 'loaderdoctor' has no attribute {name!r}")
    with importlib.import_module("loaderdoctor.random_state").kept():
        return getattr(importlib.import_module(f"loaderdoctor.{_LATE[name]}"), name)
