"""Fetches that make the collector go through a large heap."""

import collections
import gc

from common import FORM, Items, train
from torch.utils.data import (
    DataLoader,
)

SICK = ["collects", "allocates"]
HEALTHY = ["frozen"]


RECORDS = [[number] for number in range(300_000)]
RECENT = collections.deque(maxlen=4)


def read(index):
    if FORM == "allocates":
        RECENT.append([[] for _ in range(20_000)])
    elif index % 8 == 0:
        gc.collect()
    return index


if FORM == "frozen":
    gc.freeze()
train(DataLoader(Items(10**5, read), batch_size=4), 0.04 if FORM == "frozen" else 0.005)
