"""Tells the gate which processes are ranks of a job on several machines, and so must reach each other."""

from __future__ import annotations

import os
from typing import Any

from ..core.hooks import around
from ..core.recorder import touch
from ..protocol.folder import PEERS_FOLDER


def install(distributed: Any) -> None:
    if hasattr(distributed, "TCPStore"):
        around(distributed.TCPStore, "__init__", _meet)


def _meet(original: Any, store: Any, host_name: str, port: int, *args: Any, **kwargs: Any) -> None:
    here, world = os.environ.get("LOCAL_WORLD_SIZE"), os.environ.get("WORLD_SIZE")
    spans_machines = here != world if here else host_name not in ("localhost", "127.0.0.1", "::1")
    touch(f"{PEERS_FOLDER}/{os.getpid()} {port} {int(spans_machines)}")
    original(store, host_name, port, *args, **kwargs)
