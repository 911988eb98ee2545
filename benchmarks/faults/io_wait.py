"""Reads that block."""

import time

from common import FORM, Items, train
from torch.utils.data import DataLoader, IterableDataset

SICK = ["map_style", "stream"]
HEALTHY = ["hidden"]


def download(index):
    time.sleep(0.005)
    return index


class Remote(IterableDataset):
    def __iter__(self):
        return map(download, range(10**6))


data = Remote() if FORM == "stream" else Items(4000, download)
train(
    DataLoader(data, batch_size=4, num_workers=int(FORM != "map_style")), 0.05 if FORM == "hidden" else 0.005
)
