"""A value that is read back from the GPU at each step."""

import time

import torch
from common import FORM, Items
from torch.utils.data import DataLoader

SICK = ["each_step"]
HEALTHY = ["never"]
NEEDS = "gpu"


total = torch.zeros((), device="cuda")
for _ in DataLoader(Items(10**5, lambda index: time.sleep(0.01) or index)):
    torch.cuda._sleep(40_000_000)
    total += 1
    if FORM == "each_step":
        total.item()
