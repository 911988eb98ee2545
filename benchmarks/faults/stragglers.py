"""One sample in sixty is very slow."""

import time

from common import FORM, Items, train
from torch.utils.data import DataLoader, Subset

SICK = ["workers", "inline"]
HEALTHY = ["evenly_slow"]


def read(index):
    slow = FORM != "evenly_slow" and index % 61 == 7
    time.sleep(0.3 if slow else 0.002 if FORM == "evenly_slow" else 0.0002)
    return index


data = Subset(Items(10**5, read), range(10**5))
train(
    DataLoader(data, batch_size=8, num_workers=0 if FORM == "inline" else 2),
    0.04 if FORM == "evenly_slow" else 0.005,
)
