"""Each worker multiplies matrices on a full pool of BLAS threads."""

import os

import numpy as np
from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["busy"]
HEALTHY = ["idle"]


MATRIX = np.ones((300, 300))


def read(index):
    return float((MATRIX @ MATRIX).sum()) if FORM == "busy" else index


train(
    DataLoader(Items(40_000, read), batch_size=8, num_workers=len(os.sched_getaffinity(0))),
    0.002 if FORM == "busy" else 0.05,
)
