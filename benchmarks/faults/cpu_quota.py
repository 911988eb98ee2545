"""Computing workers under a quota, as in `docker run --cpus 1`."""

import os

from common import FORM, Items, compute, train
from torch.utils.data import DataLoader

SICK = ["throttled"]
HEALTHY = ["within_it"]
NEEDS = "quota"


rounds = 200_000 if FORM == "throttled" else 200
train(
    DataLoader(Items(4000, lambda index: compute(rounds)), batch_size=4, num_workers=os.cpu_count()),
    0.003 if FORM == "throttled" else 0.05,
)
