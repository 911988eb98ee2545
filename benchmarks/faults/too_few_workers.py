"""Reads that block, with too few workers to overlap them."""

import time

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["none", "one"]
HEALTHY = ["enough"]


def read(index):
    time.sleep(0.005)
    return index


train(
    DataLoader(Items(4000, read), batch_size=8, num_workers={"none": 0, "one": 1, "enough": 4}[FORM]),
    0.03 if FORM == "enough" else 0.01,
)
