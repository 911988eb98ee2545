"""A stream that lists its files before each pass."""

import time

from common import FORM, train
from torch.utils.data import DataLoader, IterableDataset

SICK = ["in_a_worker", "inline"]
HEALTHY = ["lists_once"]


def list_files():
    time.sleep(0.5)
    return range(30)


class Files(IterableDataset):
    def __init__(self):
        self.names = list_files() if FORM == "lists_once" else None

    def __iter__(self):
        names = self.names or list_files()
        yield from names


train(DataLoader(Files(), num_workers=int(FORM == "in_a_worker")), epochs=9)
