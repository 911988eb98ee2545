"""A lock that is copied while it is held."""

import threading
import time

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["held_lock"]
HEALTHY = ["slow_set_up"]
OPTIONS = ["--hang-timeout", "3"]


LOCK = threading.Lock()


def read(index):
    with LOCK:
        return index


if FORM == "held_lock":
    LOCK.acquire()
else:
    time.sleep(4)
train(DataLoader(Items(2000, read), num_workers=1), 0.04)
