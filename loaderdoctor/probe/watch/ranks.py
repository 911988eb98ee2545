"""Says which rank of a distributed run this process is. It makes no collective call."""

from __future__ import annotations

import sys
from typing import Any

from ..core.hooks import around
from ..core.imports import ImportWatch
from ..core.recorder import observer, recorder, touch
from ..protocol import events
from ..protocol.folder import RANKS_FILE

_MODELS = {
    "torch.nn.parallel.distributed": ("DistributedDataParallel", True),
    "torch.distributed.device_mesh": ("DeviceMesh", False),
}
_replicates: set[bool] = set()


def install(imports: ImportWatch) -> None:
    def note(module: Any) -> None:
        name, replicates = _MODELS[module.__name__]

        def built(original: Any, *args: Any, **kwargs: Any) -> None:
            _replicates.add(replicates)
            original(*args, **kwargs)

        if hasattr(module, name):
            around(getattr(module, name), "__init__", built)

    for name in _MODELS:
        imports.after(name, note)
    imports.after(
        "torch.distributed.algorithms.join", lambda module: around(module.Join, "__enter__", _allow_uneven)
    )
    imports.after(
        "torch.distributed.distributed_c10d", lambda module: around(module, "_update_default_pg", _join)
    )


def _allow_uneven(original: Any, join: Any) -> Any:
    if getattr(join, "_enable", True):
        recorder.emit(events.AllowsUneven())
    return original(join)


def _join(original: Any, group: Any) -> None:
    """A rank counts even if it iterates no loader, as when another hands it its batches."""
    original(group)
    if group is not None:
        recorder.emit(events.JoinedRanks())


@observer
def record() -> None:
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return
    # Ranks that each hold a part of one model are meant to get the same data.
    splits_model = False in _replicates or (
        True not in _replicates and len(distributed.distributed_c10d._world.pg_map) > 1
    )
    world = distributed.get_world_size()
    # With no backend named, torch takes NCCL for CUDA tensors.
    backend, cuda = str(distributed.get_backend()), sys.modules["torch"].cuda
    uses_nccl = "nccl" in backend or (backend == "undefined" and cuda.is_initialized())
    rank = distributed.get_rank()
    recorder.emit(events.Rank(rank=rank, world=world, splits_model=splits_model, uses_nccl=uses_nccl))
    if world > 1:
        touch(RANKS_FILE)
