"""A sampler that works its order out slowly."""

import random

from common import FORM, Items, compute, train
from torch.utils.data import DataLoader

SICK = ["each_epoch", "each_batch"]
HEALTHY = ["quick"]


class Buckets:
    def __len__(self):
        return 2000 if FORM == "quick" else 60

    def __iter__(self):
        compute(10_000_000 if FORM == "each_epoch" else 0)
        for _ in range(len(self)):
            compute(400_000 if FORM == "each_batch" else 0)
            yield random.sample(range(4000), 8)


train(
    DataLoader(Items(4000), batch_sampler=Buckets(), num_workers=1),
    0.04 if FORM == "quick" else 0.01,
    epochs=9,
)
