"""Notices that the script connects to a Ray cluster that the trial did not start."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...core.hooks import around
from ...core.imports import ImportWatch
from ...core.recorder import is_touched, observer, recorder, touch
from ...protocol import events
from ...protocol.folder import TEMPORARY_FOLDER


def install(imports: ImportWatch) -> None:
    """However the address is given, and on auto-init too, Ray connects through one of these two."""
    imports.after("ray._private.worker", _watch_drivers)
    imports.after("ray.util.client", _watch_clients)


@contextmanager
def _doubt_counts() -> Iterator[None]:
    """Where the probe cannot tell, a second run is not safe."""
    try:
        yield
    except Exception:
        recorder.emit(events.JoinedCluster(is_sure=False))
        raise


def _watch_drivers(worker: Any) -> None:
    def connect(original: Any, *args: Any, **kwargs: Any) -> Any:
        with _doubt_counts():
            node = args[0] if args else kwargs["node"]
            if kwargs.get("mode") in (None, worker.SCRIPT_MODE):
                _note(node)
        return original(*args, **kwargs)

    with _doubt_counts():
        around(worker, "connect", connect)


def _note(node: Any) -> None:
    sign = f"ray-{node.session_name}"  # the script's other processes may join the instance that it started
    if node.is_head():
        touch(sign)
    elif not is_touched(sign):
        recorder.emit(events.JoinedCluster(is_sure=True))
        _keep_logs_in_the_trial(node)


@observer
def _keep_logs_in_the_trial(node: Any) -> None:
    """Ray's C++ would open the driver's log in the cluster's folder, and aborts when the guard refuses."""
    node._logs_dir = f"{recorder.folder}/{TEMPORARY_FOLDER}"


def _watch_clients(client: Any) -> None:
    def connect(original: Any, *args: Any, **kwargs: Any) -> Any:
        recorder.emit(events.JoinedCluster(is_sure=True))
        return original(*args, **kwargs)

    with _doubt_counts():
        around(client._ClientContext, "connect", connect)
