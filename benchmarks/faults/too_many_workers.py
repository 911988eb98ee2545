"""Data that is already in memory, behind eight workers."""

import torch
from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["short_step"]
HEALTHY = ["long_step"]


train(
    DataLoader(Items(10**6, lambda index: torch.ones(4)), batch_size=2, num_workers=8),
    0.0002 if FORM == "short_step" else 0.08,
)
