"""Sees whether the loop keeps tensors that came from a worker. Each holds shared memory and a descriptor."""

from __future__ import annotations

import gc
import sys
from typing import Any, NamedTuple

from ..protocol import events
from ..values.fingerprint import leaves
from ..values.kinds import is_tensor

_OLDEST = 2  # batches of a pass. Later ones may still be in the loop's variables, or in a prefetcher.


class _Storage(NamedTuple):
    pass_id: int
    reference: Any
    size: int


class KeptBatches:
    def __init__(self) -> None:
        self._storages: list[_Storage] = []
        self._batches: dict[int, int] = {}  # by pass

    def add(self, pass_id: int, batch: Any) -> None:
        number = self._batches[pass_id] = self._batches.get(pass_id, 0) + 1
        if number > _OLDEST:
            return
        weak = sys.modules["torch.multiprocessing.reductions"].StorageWeakRef
        dense = (
            one for one in leaves(batch) if is_tensor(one) and one.layout == sys.modules["torch"].strided
        )
        shared = {one.untyped_storage().data_ptr(): one.untyped_storage() for one in dense if one.is_cpu}
        self._storages += [
            _Storage(pass_id, weak(storage), storage.nbytes())
            for storage in shared.values()
            if storage.is_shared() and storage.nbytes() and number == _OLDEST
        ]

    def count(self, pass_id: int) -> events.Kept | None:
        """The very first batch does not count: a script may keep that one to show it."""
        if self._batches.get(pass_id, 0) < 2 * _OLDEST or not self._alive():
            return None
        gc.collect()
        alive = self._alive()
        own = [one for one in alive if one.pass_id == pass_id]
        by_descriptor = sys.modules["torch.multiprocessing"].get_sharing_strategy() == "file_descriptor"
        return (
            events.Kept(
                id=pass_id,
                descriptors=len(own) * by_descriptor,
                size=sum(one.size for one in own),
                outlives_pass=len(own) < len(alive),
            )
            if own
            else None
        )

    def _alive(self) -> list[_Storage]:
        return [one for one in self._storages if not one.reference.expired()]
