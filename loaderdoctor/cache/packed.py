"""A list whose items forked workers can read without copying them."""

import pickle
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from loaderdoctor.cache.packing import pack


class PackedList(Sequence[Any]):
    """Holds the items as bytes in one array. Each read gives a new copy, and nothing can be changed."""

    def __init__(self, items: Iterable[Any]) -> None:
        content, ends = bytearray(), [0]
        for item in items:
            content += pack(item)
            ends.append(len(content))
        self._content, self._ends = np.frombuffer(content, np.uint8), np.array(ends)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[one] for one in place]
        return pickle.loads(self._content[self._ends[place] : self._ends[place + 1]].data)
