"""A large array in a dataset whose workers are spawned."""

import numpy as np
from common import FORM, Items, train
from torch.utils.data import ConcatDataset, DataLoader, Subset

SICK = ["spawn", "nested"]
HEALTHY = ["fork"]


class Table(Items):
    def __init__(self):
        super().__init__(2000 if FORM == "fork" else 30)
        self.columns = {"features": np.ones(20_000_000)}


if __name__ == "__main__":
    data = Subset(ConcatDataset([Table()]), range(30)) if FORM == "nested" else Table()
    train(
        DataLoader(data, num_workers=1, multiprocessing_context="fork" if FORM == "fork" else "spawn"),
        epochs=2,
    )
