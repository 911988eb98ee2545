"""Switches experiment trackers off, whatever the script's own code asks of them."""

from __future__ import annotations

import functools
import os
from typing import Any

from ..core.hooks import around
from ..core.imports import ImportWatch
from ..core.recorder import recorder, touch
from ..protocol.trackers import SIGN, TRACKERS, VARIABLES


def install(imports: ImportWatch) -> None:
    around(type(os.environ), "__setitem__", _keep_variables)
    for tracker in TRACKERS:
        imports.after(tracker.module, functools.partial(_switch_off, tracker))


def _keep_variables(original: Any, environment: Any, name: Any, value: Any) -> None:
    """Removing one must stay possible, or `os.environ.clear()` would never end."""
    original(environment, name, VARIABLES.get(name, value))


def _switch_off(tracker: Any, module: Any) -> None:
    for dotted, arguments in tracker.arguments.items():
        holder, _, name = dotted.rpartition(".")
        owner = getattr(module, holder, None) if holder else module
        if hasattr(owner, name):
            around(owner, name, functools.partial(_with_arguments, arguments))
    if tracker.name == "MLflow":
        from .mlflow_store import NoStore

        around(module, "_get_store", functools.partial(NoStore.in_place_of, recorder.folder))
    touch(SIGN + tracker.name)


def _with_arguments(forced: dict[str, Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **{**kwargs, **forced})
