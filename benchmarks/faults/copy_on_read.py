"""Millions of Python objects under forked workers."""

import os
import tempfile

import numpy as np
import pandas as pd
from common import FORM, Items, train
from torch.utils.data import DataLoader, Subset

SICK = ["strings", "nested_dicts", "frame"]
HEALTHY = ["packed", "mapped_file"]


COUNT = 1_000_000


class Index:
    def __init__(self, folder):
        names = (f"clips/{number:012d}/take-{number % 977:06d}.flac" for number in range(COUNT))
        if FORM == "mapped_file":
            self.entries = np.memmap(os.path.join(folder, "entries"), "S200", "w+", shape=COUNT)
        elif FORM == "nested_dicts":
            self.entries = [{"name": name} for name in names]
        elif FORM == "frame":
            self.entries = pd.Series(list(names), dtype=object)
        else:
            self.entries = np.array(list(names), dtype="S") if FORM == "packed" else list(names)

    def __call__(self, index):
        return len(self.entries[index])


with tempfile.TemporaryDirectory() as folder:
    data = Subset(Items(COUNT, Index(folder)), range(COUNT))
    train(DataLoader(data, batch_size=64, sampler=range(0, COUNT, 7), num_workers=2), 0.04)
