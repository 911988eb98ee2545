"""A stream that lists its files before each pass, or reads up to where an earlier run stopped."""

import time

from common import FORM, train
from torch.utils.data import DataLoader, IterableDataset

SICK = ["in_a_worker", "inline", "resumes"]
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


class Resumed(IterableDataset):
    def __iter__(self):
        records = map(time.sleep, [0.001] * 650)
        for _ in range(600):
            next(records)
        yield from (0 for _ in records)


if FORM == "resumes":
    train(DataLoader(Resumed()), epochs=1)
else:
    train(DataLoader(Files(), num_workers=int(FORM == "in_a_worker")), epochs=9)
