"""Work in the loop that is neither model nor data."""

import gc
import io
import time

import torch
from common import FORM, Items
from torch.utils.data import DataLoader

SICK = ["collects", "saves_often", "saves_each_epoch"]
HEALTHY = ["saves_little"]


class SlowDisk(io.BytesIO):
    def flush(self):
        time.sleep(0.001 if FORM == "saves_little" else 0.1)


model = torch.nn.Linear(1, 1)
litter = [[number] for number in range(300_000)]
loader = DataLoader(Items(20 if FORM == "saves_each_epoch" else 10_000))
for _ in range(100):
    for step, numbers in enumerate(loader):
        model(numbers.float()).sum().backward()
        time.sleep(0.02)
        if FORM == "collects":
            gc.collect()
        elif FORM != "saves_each_epoch" and step % 10 == 9:
            torch.save(model.state_dict(), SlowDisk())
    torch.save(model.state_dict(), SlowDisk())
