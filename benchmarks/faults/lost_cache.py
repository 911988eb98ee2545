"""A cache that fills in workers which end with the epoch."""

import functools
import time

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["dictionary", "slots", "lru_cache"]
HEALTHY = ["filled_before"]


class Cached(Items):
    def __init__(self):
        super().__init__(600)
        self.seen = [None] * 600 if FORM == "slots" else {}
        if FORM == "filled_before":
            self.seen = {index: index for index in range(600)}

    def __getitem__(self, index):
        if FORM == "lru_cache":
            return remembered(index)
        if (self.seen[index] if FORM == "slots" else self.seen.get(index)) is None:
            self.seen[index] = decode(index)
        return self.seen[index]


def decode(index):
    time.sleep(0.005)
    return index


remembered = functools.cache(decode)
train(
    DataLoader(Cached(), batch_size=4, shuffle=True, num_workers=1),
    0.04 if FORM == "filled_before" else 0.003,
    epochs=9,
)
