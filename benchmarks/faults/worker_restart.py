"""Short epochs, and workers that take a while to start."""

import time

from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["each_epoch", "rebuilt"]
HEALTHY = ["long_epoch"]


def connect(worker):
    time.sleep(0.3)


def build():
    count = 4000 if FORM == "long_epoch" else 20
    return DataLoader(
        Items(count), num_workers=1, worker_init_fn=connect, persistent_workers=FORM == "rebuilt"
    )


for _ in range(30):
    train(build(), epochs=1)
