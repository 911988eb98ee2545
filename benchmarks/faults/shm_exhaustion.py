"""A queue of batches that would outgrow shared memory, though not within a trial."""

import shutil
import time

import torch
from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["deep_queue"]
HEALTHY = ["short_queue"]


BYTES = 4_000_000


def read(index):
    time.sleep(0.03)
    return torch.zeros(BYTES, dtype=torch.uint8)


depth = shutil.disk_usage("/dev/shm").total // BYTES if FORM == "deep_queue" else 2
train(DataLoader(Items(10**6, read), num_workers=1, prefetch_factor=depth), 0.05)
