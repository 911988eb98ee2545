"""A stream that each worker reads in full."""

import random

from common import FORM, train
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

SICK = ["unsharded", "augmented"]
HEALTHY = ["sharded", "resampled"]


class Lines(IterableDataset):
    def __iter__(self):
        info = get_worker_info() if FORM == "sharded" else None
        for number in range(info.id, 4000, info.num_workers) if info else range(4000):
            noise = random.random() if FORM == "augmented" else 0
            yield (random.randrange(50) if FORM == "resampled" else number), noise


train(DataLoader(Lines(), batch_size=16, num_workers=2), 0.04, epochs=1)
